package record

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

var (
	errLongRecord = fmt.Errorf("the record is longer than %d bytes, which is the limit; check that record_start matches the first line of each", MaxSize)
	errNoStart    = errors.New("no line of the file matches record_start")
)

// nextLines reads the record that starts at from, and runs up to the next line that matches recordStart.
func (r *Reader) nextLines(from int) error {
	b := &r.text
	lacksStart := false
	for end, isFirst := 0, true; ; isFirst = false {
		next, err := b.lineEndWithin(end, end+lookahead)
		line := b.ahead()[end:next]
		line = chomp(line[r.textStart(line):])
		atEnd, isStart := errors.Is(err, io.EOF), r.recordStart.Match(line)
		switch {
		case err != nil && !atEnd && !errors.Is(err, errNoEnd):
			return err
		case isFirst && !isStart && len(bytes.TrimSpace(line)) == 0:
			r.blank = true
			b.consumeText(next)
			return nil
		case isFirst:
			lacksStart = !isStart && b.place.Offset == 0
		case atEnd && r.Growing && (!r.Quiet || next > end && !isStart):
			return io.EOF
		case next == end && lacksStart:
			r.takeLines(from, end)
			r.problem = errNoStart
			return nil
		case next == end || isStart:
			r.takeLines(from, end)
			return nil
		}
		end = next
		if len(chomp(b.ahead()[from:end])) > MaxSize {
			r.keepSample(from)
		}
		if r.overlong {
			b.consumeText(end)
			from, end = 0, 0
		}
		if errors.Is(err, errNoEnd) {
			_ = b.skipLine() // the search for the next line meets any error again
		}
	}
}

// takeLines consumes a record, and puts LF between its lines.
func (r *Reader) takeLines(from, end int) {
	if r.overlong {
		r.problem, r.overlong = errLongRecord, false
		return
	}
	r.raw = chomp(r.text.ahead()[from:end])
	r.text.consumeText(end)
	if hasCR(r.raw) {
		r.joined = r.joined[:0]
		for part := range bytes.SplitSeq(r.raw, []byte("\r\n")) {
			r.joined = append(append(r.joined, part...), '\n')
		}
		r.raw = r.joined[:len(r.joined)-1]
	}
	r.problem = r.checkText(r.raw)
}

// keepSample notes that the record which starts at from is too long, unless that is known.
func (r *Reader) keepSample(from int) {
	if !r.overlong {
		r.raw, r.overlong = r.text.sample(from), true
	}
}
