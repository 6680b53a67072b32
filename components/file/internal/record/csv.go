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
	// text holds the values end to end, and ends has where each stops.
	text []byte
	ends []int
	// open says that the last line ended within quotes, and quoted that any value had them.
	open, quoted bool
}

func (c *cells) reset() { *c = cells{text: c.text[:0], ends: c.ends[:0]} }

func (c *cells) at(i int) []byte {
	if i == 0 {
		return c.text[:c.ends[0]]
	}
	return c.text[c.ends[i-1]:c.ends[i]]
}

func (c *cells) blank() bool { return !c.quoted && len(bytes.TrimSpace(c.text)) == 0 }

// add takes a line without its ending. A quote that does not start a value is plain text.
func (c *cells) add(line []byte, delimiter byte) error {
	if c.open {
		c.text = append(c.text, '\n')
	}
	for {
		if !c.open && len(line) > 0 && line[0] == '"' {
			line, c.open, c.quoted = line[1:], true, true
		}
		stop := delimiter
		if c.open {
			stop = '"'
		}
		i := bytes.IndexByte(line, stop)
		if i < 0 {
			c.text = append(c.text, line...)
			if !c.open {
				c.ends = append(c.ends, len(c.text))
			}
			return nil
		}
		c.text = append(c.text, line[:i]...)
		line = line[i+1:]
		switch {
		case !c.open:
			c.ends = append(c.ends, len(c.text))
		case len(line) > 0 && line[0] == '"':
			c.text = append(c.text, '"')
			line = line[1:]
		case len(line) > 0 && line[0] != delimiter:
			return errAfterQuote
		default:
			// What is left of the value is empty, and ends as any other does.
			c.open = false
		}
	}
}

// nextRow reads the row whose first line, which is in r.raw, lies between from and end.
func (r *Reader) nextRow(from, end int) error {
	t := r.table
	if err := r.splitRow(from, end); err != nil {
		return err
	}
	switch {
	case r.problem != nil:
	case t.row.blank():
		r.blank = true
	case t.seeking:
	case !utf8.Valid(r.raw):
		r.problem = errNotUTF8
	case t.width > 1 && bytes.Equal(bytes.TrimPrefix(r.raw, bom), t.header):
		r.blank = true // Files that are joined end to end repeat it.
	default:
		r.problem = t.convert(r.raw)
	}
	return nil
}

// splitRow consumes a row. If its quotes are broken it consumes only the first line, since the others may well be rows.
func (r *Reader) splitRow(from, firstEnd int) error {
	b, t := &r.text, r.table
	t.row.reset()
	r.problem = t.row.add(r.raw, t.delimiter)
	end := firstEnd
	for lines := 1; r.problem == nil && t.row.open; lines++ {
		next, err := b.lineEnd(end)
		switch atEnd := errors.Is(err, io.EOF); {
		case lines == MaxRowLines || next-from > MaxSize:
			r.problem = fmt.Errorf("%w within %d lines or %d bytes", errOpenQuote, MaxRowLines, MaxSize)
		case err != nil && !atEnd:
			return err
		case atEnd && r.Growing && (!r.StopWaiting || !t.startsWithRow(b.ahead()[firstEnd:end])):
			return io.EOF
		case atEnd && (r.Growing || next == end):
			r.problem = errOpenQuote
		case t.row.add(chomp(b.ahead()[end:next]), t.delimiter) != nil:
			r.problem = errOpenQuote
		}
		end = next
	}
	if r.problem != nil {
		end = firstEnd
	}
	row := b.ahead()[from:end]
	r.raw = chomp(row)
	b.consume(end, bytes.Count(row, []byte("\n")))
	return nil
}

// startsWithRow reports whether the first of some lines could be a row by itself.
func (t *table) startsWithRow(lines []byte) bool {
	first, _, whole := bytes.Cut(lines, []byte("\n"))
	var row cells
	return whole && row.add(chomp(first), t.delimiter) == nil && !row.open && len(row.ends) == t.width
}
