package file

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/topology"
)

const (
	// Execute blocks while this much waits behind the batch that is being written.
	maxWaitingBytes  = 4 << 20
	maxWaitingTuples = 1 << 15

	publishEvery = time.Second
	firstRetry   = 50 * time.Millisecond
	slowestRetry = 2 * time.Second
	// diskPatience is how long Finish and Close wait for a disk that does not answer.
	diskPatience = 30 * time.Second
)

var errClosed = topology.Transient(errors.New("the file bolt is closing"))

// batch is lines, and the tuples to ack once they are on disk.
type batch struct {
	lines []byte
	held  []*topology.Held
	// written counts the bytes of lines that are durable, since they may go to several files.
	written int
}

// writer does a task's disk work in a goroutine. Whatever arrives during one fsync shares the next.
type writer struct {
	task   topology.Task
	folder *folder
	ctx    context.Context
	stop   context.CancelFunc

	mu      sync.Mutex
	waiting batch

	work, room chan struct{} // nudges: waiting has gained a line, and has been emptied
	finishes   chan chan error
	stopped    chan error

	// The goroutine owns the rest.
	writing   batch
	segment   *segment
	published time.Time
}

func startWriter(task topology.Task, f *folder) *writer {
	w := &writer{
		task: task, folder: f,
		work: make(chan struct{}, 1), room: make(chan struct{}, 1),
		finishes: make(chan chan error), stopped: make(chan error, 1),
	}
	w.ctx, w.stop = context.WithCancel(task.Context())
	task.Go(func() error {
		defer close(w.stopped)
		w.run()
		w.stopped <- w.lastWrite()
		return nil
	})
	return w
}

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// add queues a tuple's line, and takes over its acking.
func (w *writer) add(line []byte, in topology.Tuple) error {
	for w.ctx.Err() == nil {
		if w.tryAdd(line, in) {
			nudge(w.work)
			return nil
		}
		select {
		case <-w.room:
		case <-w.ctx.Done():
		}
	}
	return errClosed
}

func (w *writer) tryAdd(line []byte, in topology.Tuple) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.waiting.lines) >= maxWaitingBytes || len(w.waiting.held) >= maxWaitingTuples {
		return false
	}
	w.waiting.lines, w.waiting.held = append(w.waiting.lines, line...), append(w.waiting.held, in.Hold())
	return true
}

// finish returns nil once every line is durable and visible.
func (w *writer) finish() error {
	reply := make(chan error, 1)
	select {
	case w.finishes <- reply:
		return w.await(reply)
	case <-w.ctx.Done():
		return errClosed
	case <-time.After(diskPatience):
		return w.diskIsSilent()
	}
}

func (w *writer) close() error {
	w.stop()
	return w.await(w.stopped)
}

func (w *writer) await(result <-chan error) error {
	select {
	case err := <-result:
		return err
	case <-time.After(diskPatience):
		return w.diskIsSilent()
	}
}

func (w *writer) diskIsSilent() error {
	return topology.Transient(fmt.Errorf("a write to %s has not returned after %v", w.folder.dir, diskPatience))
}

// run retries a failed write for as long as it takes, because an untracked tuple is never replayed.
func (w *writer) run() {
	var timer <-chan time.Time
	var pause time.Duration
	for work := w.work; ; {
		var err error
		select {
		case <-w.ctx.Done():
			return
		case reply := <-w.finishes:
			err = w.folder.explain(w.writeAll())
			reply <- err
		case <-work:
			err = w.folder.explain(w.step())
		case <-timer:
			err = w.folder.explain(w.step())
		}
		if err != nil {
			w.task.Report(err)
			w.extendHeld()
			pause = min(max(2*pause, firstRetry), slowestRetry)
			work, timer = nil, time.After(pause)
			continue
		}
		work, timer, pause = w.work, nil, 0
		if w.segment.hasNews() {
			timer = time.After(publishEvery - time.Since(w.published))
		} else if w.segment != nil {
			timer = time.After(w.timeLeft())
		}
	}
}

// extendHeld keeps an outage from timing tuples out, which would have them written twice.
func (w *writer) extendHeld() {
	w.mu.Lock()
	held := slices.Concat(w.writing.held, w.waiting.held)
	w.mu.Unlock()
	for _, h := range held {
		h.Extend()
	}
}

func (w *writer) timeLeft() time.Duration { return w.folder.rolling.timeLeft(w.segment, w.task.Now()) }

// step commits one batch, and publishes or rolls if it is time.
func (w *writer) step() error {
	if err := w.commit(); err != nil {
		return err
	}
	if w.segment != nil && w.timeLeft() <= 0 {
		return w.seal()
	}
	if !w.segment.hasNews() || time.Since(w.published) < publishEvery {
		return nil
	}
	w.published = time.Now()
	// Sealing shows the lines too, and does so even on a full disk.
	if w.segment.sealing || w.folder.rolling.isFull(w.segment) || w.segment.publish() != nil {
		return w.seal()
	}
	return nil
}

// writeAll commits the batch that failed before, if any, and the one that waits, and seals the file.
func (w *writer) writeAll() error {
	for range 2 {
		if err := w.commit(); err != nil {
			return err
		}
	}
	return w.seal()
}

// lastWrite fails the tuples that it cannot write.
func (w *writer) lastWrite() error {
	err := w.folder.explain(w.writeAll())
	if w.segment != nil {
		w.segment.journal.Close()
	}
	w.mu.Lock()
	unwritten := slices.Concat(w.writing.held, w.waiting.held)
	w.mu.Unlock()
	for _, h := range unwritten {
		h.Fail(errors.Join(errClosed, err))
	}
	return err
}

// commit makes one batch durable, and acks it.
func (w *writer) commit() error {
	if len(w.writing.held) == 0 {
		w.mu.Lock()
		w.writing, w.waiting = w.waiting, w.writing
		w.mu.Unlock()
		nudge(w.room)
	}
	if len(w.writing.held) == 0 {
		return nil
	}
	for b := &w.writing; b.written < len(b.lines); {
		n, err := w.append(b.lines[b.written:])
		if errors.Is(err, errTaken) {
			n, err = w.append(b.lines[b.written:])
		}
		if err != nil {
			return err
		}
		b.written += n
	}
	for _, h := range w.writing.held {
		h.Ack()
	}
	clear(w.writing.held)
	w.writing = batch{lines: w.writing.lines[:0], held: w.writing.held[:0]}
	return nil
}

// append writes as many of the lines as one file has room for, and returns their size. It ends the segment after a
// failure, so that its earlier lines show and a retry starts afresh.
func (w *writer) append(lines []byte) (n int, err error) {
	rolling := w.folder.rolling
	if s := w.segment; s != nil && (s.sealing || rolling.fit(s.size, lines) == 0 || w.timeLeft() <= 0) {
		if err := w.seal(); err != nil {
			return 0, err
		}
	}
	if w.segment == nil {
		w.segment, err = w.folder.newSegment(w.folder.run, "", journalExt)
		if err != nil {
			return 0, err
		}
	}
	n = rolling.fit(w.segment.size, lines)
	if err := w.segment.append(lines[:n]); err != nil {
		return 0, errors.Join(err, w.seal())
	}
	return n, nil
}

func (w *writer) seal() error {
	if w.segment == nil {
		return nil
	}
	if err := w.segment.seal(); err != nil {
		return err
	}
	w.segment = nil
	return nil
}
