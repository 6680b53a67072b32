package record

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"
)

// MaxRowLines bounds the lines of one CSV row, and with that the work that each stray quote can cause.
const MaxRowLines = 10_000

var (
	errAfterQuote = errors.New(`a quoted value has text after its closing quote, or is not closed; write a quote within quotes as ""`)
	errOpenQuote  = errors.New("a quote is opened and not closed")
)

// cells splits a row, line by line. encoding/csv cannot serve, since after a stray quote it has consumed the rows that follow.
type cells struct {
	// text is a line that has no quote, or else a copy of the row in own.
	text, own []byte
	values    []span
	// open says that the last line ended within quotes, and quoted that any value had them.
	open, quoted bool
	// opened is where the last quoted value starts.
	opened int
	// spaced says that spaces before a value are no part of it.
	spaced bool
	// isASCII says that the row is known to be ASCII with no NUL.
	isASCII bool
}

// span is where a value is in the text of its row.
type span struct{ start, end int }

func (c *cells) reset() {
	c.text, c.values = nil, c.values[:0]
	c.open, c.quoted, c.isASCII = false, false, false
}

func (c *cells) at(i int) []byte { return c.text[c.values[i].start:c.values[i].end] }

func (c *cells) blank() bool {
	for i := range c.values {
		if v := c.at(i); len(v) > 0 && (v[0] > ' ' && v[0] < utf8.RuneSelf || len(bytes.TrimSpace(v)) > 0) {
			return false
		}
	}
	return !c.quoted
}

// add takes a line without its ending. A quote that does not start a value is plain text.
func (c *cells) add(line []byte, delimiter byte) error {
	// The line is copied once, and a value moves within the copy only to close the gap that a doubled quote leaves.
	c.own = c.own[:len(c.text)]
	if c.open {
		c.own = append(c.own, '\n')
	}
	i := len(c.own)
	c.own = append(c.own, line...)
	c.text = c.own
	for text := c.text; ; i++ {
		for c.spaced && !c.open && i < len(text) && text[i] == ' ' {
			i++
		}
		if !c.open && i < len(text) && text[i] == '"' {
			i++
			c.open, c.quoted, c.opened = true, true, i
		}
		if c.open {
			i = c.closeQuote(i)
			switch {
			case c.open:
				return nil
			case i < len(text) && text[i] != delimiter:
				return errAfterQuote
			}
		} else {
			start := i
			i = indexFrom(text, i, delimiter)
			c.values = append(c.values, span{start, i})
		}
		if i == len(text) {
			return nil
		}
	}
}

// closeQuote reads on in a quoted value, and returns where its closing quote ends, if the text has one.
func (c *cells) closeQuote(i int) int {
	text, end := c.text, i
	for {
		quote := indexFrom(text, i, '"')
		if end < i {
			copy(text[end:], text[i:quote])
		}
		end += quote - i
		switch {
		case quote == len(text):
			c.text = text[:end]
			return quote
		case quote+1 == len(text) || text[quote+1] != '"':
			c.values = append(c.values, span{c.opened, end})
			c.open = false
			return quote + 1
		}
		text[end] = '"'
		end, i = end+1, quote+2
	}
}

// split takes a whole row, and reports whether its quotes are in order.
func (c *cells) split(text []byte, delimiter byte) bool {
	c.reset()
	for line := range bytes.Lines(text) {
		if c.add(chomp(line), delimiter) != nil {
			return false
		}
	}
	return !c.open
}

// nextRow reads the row whose first line, which is in r.raw, lies between from and end.
func (r *Reader) nextRow(from, end int) error {
	isData, err := r.readRow(from, end, nil)
	if !isData || r.skimming {
		return err
	}
	if !r.table.row.isASCII {
		r.problem = r.checkText(r.raw)
	}
	if r.problem == nil {
		r.problem = r.table.convert(r.raw)
	}
	return nil
}

// readRow consumes a row, and puts it in force if it is a header. In a replay, the row does not cross the limit.
func (r *Reader) readRow(from, firstEnd int, limit *Place) (isData bool, err error) {
	b, t := &r.text, r.table
	end, err := r.splitRow(from, firstEnd, limit)
	if err != nil {
		return false, err
	}
	if limit != nil {
		// Its last line may have been read before it had an ending.
		end = int(min(int64(end), limit.Offset-b.place.Offset))
	}
	r.raw = chomp(b.ahead()[from:end])
	seeking := t.header == nil
	if !seeking && (r.problem != nil || len(t.row.values) > t.header.width) {
		if at := t.gluedHeader(r.raw); at > 0 {
			end, r.raw, r.problem = from+at, r.raw[:at], nil
			t.row.split(r.raw, t.delimiter)
		}
	}
	r.blank = r.problem == nil && t.row.blank()
	if t.hasHeader && !seeking && r.problem == nil && !r.blank {
		r.blank, r.problem = t.header.isRepeat(&t.row, r.raw, bytes.HasSuffix(b.ahead()[:from], bom))
		switch {
		case r.blank:
			err = t.changeHeader(r.raw)
		case errors.Is(r.problem, errMoved):
			err = errMoved
		}
	}
	if err != nil {
		return false, err
	}
	if end == firstEnd && b.ahead()[end-1] == '\n' {
		b.consume(end, 1)
	} else {
		b.consumeText(end)
	}
	return !seeking && r.problem == nil && !r.blank, nil
}

// splitRow returns where a row ends. If its quotes are broken that is with its first line, since the others may well be
// rows.
func (r *Reader) splitRow(from, firstEnd int, limit *Place) (end int, err error) {
	b, t := &r.text, r.table
	t.row.reset()
	t.row.spaced = t.header == nil && t.isSpaced(r.raw) || t.header != nil && t.header.spaced
	r.problem = nil
	if t.row.splitUnquoted(r.raw, t.delimiter) {
		return firstEnd, nil
	}
	r.problem = t.row.add(r.raw, t.delimiter)
	end = firstEnd
	for lines := 1; r.problem == nil && t.row.open; lines++ {
		next, err := b.lineEnd(end)
		switch atEnd := errors.Is(err, io.EOF); {
		case lines == MaxRowLines || next-from > MaxSize:
			r.problem = fmt.Errorf("%w within %d lines or %d bytes", errOpenQuote, MaxRowLines, MaxSize)
		case err != nil && !atEnd:
			return 0, err
		case limit != nil && (b.place.Line+int64(lines) >= limit.Line || b.place.Offset+int64(end) >= limit.Offset):
			r.problem = errOpenQuote
		case atEnd && r.Growing && (!r.StopWaiting || !t.startsWithRow(b.ahead()[firstEnd:end])):
			return 0, io.EOF
		case atEnd && (r.Growing || next == end):
			r.problem = errOpenQuote
		case t.row.add(chomp(b.ahead()[end:next]), t.delimiter) != nil:
			r.problem = errOpenQuote
			if t.gluedHeader(chomp(b.ahead()[from:next])) > 0 {
				return next, nil
			}
		// Lines that each close a quote and open another would all be read to the limit.
		case t.row.open && lines > 1 && t.header != nil && len(t.row.values) > 2*t.header.width:
			r.problem = errOpenQuote
		}
		end = next
	}
	if r.problem == nil && end > firstEnd && t.swallowsRows(b.ahead()[from:firstEnd], b.ahead()[firstEnd:end]) {
		r.problem = errOpenQuote
	}
	if r.problem != nil {
		return firstEnd, nil
	}
	return end, nil
}

// swallowsRows reports whether the last row, which has several lines, comes of two stray quotes: it has the wrong
// number of values, while each of its lines has the right one.
func (t *table) swallowsRows(first, others []byte) bool {
	if t.header == nil || len(t.row.values) == t.header.width {
		return false
	}
	row := cells{spaced: t.row.spaced}
	_ = row.add(chomp(first), t.delimiter) // it has been split before
	// The quote that is open may have been meant to hold any of the delimiters after it.
	if len(row.values)+1+bytes.Count(row.text[row.opened:], []byte{t.delimiter}) < t.header.width {
		return false
	}
	for line := range bytes.Lines(others) {
		if !row.split(line, t.delimiter) || !row.blank() && len(row.values) != t.header.width {
			return false
		}
	}
	return true
}

// startsWithRow reports whether the first of some lines could be a row by itself.
func (t *table) startsWithRow(lines []byte) bool {
	first, _, whole := bytes.Cut(lines, newline)
	row := cells{spaced: t.row.spaced}
	return whole && row.split(first, t.delimiter) && (t.header == nil || len(row.values) == t.header.width)
}
