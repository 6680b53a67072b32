package record

import (
	"errors"
	"io"
)

// Context is what the text before an offset says about the records after it: the CSV header in force, or the JSON
// arrays and objects that are open.
type Context struct {
	Offset  int64
	header  *header
	nesting nesting
}

// HasFirstHeader reports whether no other CSV header has replaced the one that Begin finds.
func (c Context) HasFirstHeader() bool { return c.header != nil && !c.header.later }

// NeedsContext reports whether a text can be entered midway only with its context there. Replay finds that.
func (r *Reader) NeedsContext() bool { return r.document != nil || r.table != nil && r.table.hasHeader }

// Context returns the context at Place.
func (r *Reader) Context() Context {
	c := Context{Offset: r.text.place.Offset}
	switch {
	case r.document != nil:
		c.nesting = r.document.nesting
	case r.table != nil:
		c.header = r.table.header
	}
	return c
}

// SetContext puts a context in force.
func (r *Reader) SetContext(c Context) {
	switch {
	case r.document != nil:
		r.document.nesting = c.nesting
	case r.NeedsContext():
		r.table.header = c.header
	}
}

// Replay moves past a line or a record that has been read before, and keeps the context up to date. It does not go
// beyond the offset or the line of a limit, except through the punctuation of JSON.
func (r *Reader) Replay(limit Place) error {
	switch {
	case r.document != nil:
		return r.replayValue(limit.Offset)
	case r.NeedsContext():
		return r.replayRow(limit)
	}
	return r.SkipLine()
}

func (r *Reader) replayRow(limit Place) error {
	b := &r.text
	end, err := b.lineEnd(0)
	switch left := limit.Offset - b.place.Offset; {
	case int64(end) > left:
		b.consume(int(left), 0)
		return nil
	case errors.Is(err, errNoEnd):
		return b.skipLine()
	case err != nil && (end == 0 || !errors.Is(err, io.EOF)):
		return err
	}
	from := r.textStart(b.ahead()[:end])
	r.raw = chomp(b.ahead()[from:end])
	_, err = r.readRow(from, end, &limit)
	return err
}

// SkipLine moves past the next line feed, or returns io.EOF.
func (r *Reader) SkipLine() error { return r.text.skipLine() }

// SkipTowards moves some way towards a place, and reports whether it is there. The context does not change.
func (r *Reader) SkipTowards(to Place) (arrived bool, err error) {
	b := &r.text
	b.consume(int(max(0, min(int64(len(b.ahead())), to.Offset-b.place.Offset))), 0)
	if b.place.Offset >= to.Offset {
		b.place.Line = to.Line
		return true, nil
	}
	if !b.fill() {
		return false, b.err
	}
	return false, nil
}
