package file

import (
	"context"
	"errors"
	"time"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/topology"
)

// writer encodes tuples as lines, and appends them to one segment after another. Its publisher makes them visible.
type writer struct {
	folder    *folder
	publisher publisher
	encoder   jsonrow.Encoder
	// segment is nil from the end of one file until there is a line for the next.
	segment *segment
	// written counts the bytes of the current batch that are in a journal, so that a retry does not repeat them.
	written int
}

// publisher decides when lines are durable and visible: on a timer, or with checkpoints.
type publisher interface {
	// newSegment starts the next file.
	newSegment() (*segment, error)
	// appendLines adds lines to the writer's segment.
	appendLines(lines []byte) error
	// endSegment completes the writer's segment, and leaves the writer without one unless it fails.
	endSegment() error
}

// Encode appends a tuple's line, newline included.
func (w *writer) Encode(lines []byte, in topology.Tuple) ([]byte, int, error) {
	extended, err := w.encoder.AppendObject(lines, in)
	if err != nil {
		return nil, 0, err
	}
	extended = append(extended, '\n')
	return extended, len(extended) - len(lines), nil
}

// Write takes every error for an outage, since a file refuses no line.
func (w *writer) Write(_ context.Context, batch *sink.Batch[byte]) error {
	for w.written < len(batch.Records) {
		n, err := w.writeSome(batch.Records[w.written:])
		if errors.Is(err, errTaken) {
			n, err = w.writeSome(batch.Records[w.written:])
		}
		if err != nil {
			return w.folder.outage(err)
		}
		w.written += n
	}
	w.written = 0
	return nil
}

// writeSome writes as many of the lines as one file has room for, and returns their size.
func (w *writer) writeSome(lines []byte) (n int, err error) {
	if s := w.segment; s != nil && (s.sealing || w.folder.rolling.fit(s.size, lines) == 0) {
		if err := w.publisher.endSegment(); err != nil {
			return 0, err
		}
	}
	if w.segment == nil {
		w.segment, err = w.publisher.newSegment()
		if err != nil {
			return 0, err
		}
	}
	n = w.folder.rolling.fit(w.segment.size, lines)
	return n, w.publisher.appendLines(lines[:n])
}

// timeLeft is how long the segment, which must not be nil, may still grow.
func (w *writer) timeLeft() time.Duration {
	return w.folder.rolling.timeLeft(w.segment, w.folder.task.Now())
}
