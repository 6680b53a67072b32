package record

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// MaxTitleRows is how many rows that are not blank may come before the header.
const MaxTitleRows = 10

// header says where the fields are in the rows that follow it. It never changes.
type header struct {
	// columns has the column of each field, and width is the number of values in a row.
	columns []int
	width   int
	raw     []byte
	names   names
	// spaced says that a space follows each of its delimiters, and so those of its rows.
	spaced bool
	// later says that it has replaced another.
	later bool
}

func (t *table) isSpaced(line []byte) bool {
	n := bytes.Count(line, []byte{t.delimiter})
	return n > 0 && n == bytes.Count(line, []byte{t.delimiter, ' '})
}

// readHeader reads a text from its start to the end of its header, which is the first row that names every field.
// It returns io.EOF if the text has no row.
func (r *Reader) readHeader() error {
	t := r.table
	var closest error
	best := -1
	for rows := 0; rows <= MaxTitleRows; {
		if err := r.Next(); errors.Is(err, io.EOF) && closest != nil {
			break
		} else if err != nil {
			return err
		}
		if r.blank {
			continue
		}
		rows++
		named, err := 0, r.problem
		if err == nil && hasCR(t.row.text) {
			// Its last name would swallow the rows.
			err = errors.New("it runs on into other rows")
		}
		if err == nil {
			t.header, named, err = t.newHeader(&t.row, r.raw)
			if err == nil {
				return nil
			}
		}
		// Report the row that comes closest to being the header.
		hint, namedWithHint := t.hint(r.raw)
		named = max(named, namedWithHint)
		if named > best {
			best, closest = named, fmt.Errorf("line %d is not the header that was expected: %w%s", r.line, err, hint)
		}
	}
	return closest
}

// newHeader finds the fields' columns in a row. Even with an error, it returns how many of the fields the row names.
func (t *table) newHeader(row *cells, raw []byte) (h *header, named int, err error) {
	h = &header{width: len(row.values), raw: bytes.Clone(raw), names: namesOf(row), spaced: t.isSpaced(raw)}
	for _, f := range t.fields {
		columns := row.find(func(name string) bool { return name == f.name })
		if len(columns) == 0 {
			columns = row.find(func(name string) bool { return strings.EqualFold(name, f.name) })
		}
		switch {
		case len(columns) == 1:
			h.columns = append(h.columns, columns[0])
		case err != nil:
		case len(columns) == 0:
			err = fmt.Errorf("it has no column %q, only %s", f.name, row.list())
		default:
			err = fmt.Errorf("it has %d columns called %q", len(columns), f.name)
		}
	}
	if err != nil {
		return nil, len(h.columns), err
	}
	return h, len(h.columns), nil
}

func (c *cells) find(wanted func(name string) bool) (columns []int) {
	for i := range c.values {
		if wanted(string(bytes.TrimSpace(c.at(i)))) {
			columns = append(columns, i)
		}
	}
	return columns
}

func (c *cells) list() string {
	const most = 20
	var names []string
	for i := range min(len(c.values), most) {
		names = append(names, fmt.Sprintf("%.60q", c.at(i)))
	}
	if len(c.values) > most {
		names = append(names, "…")
	}
	return strings.Join(names, ", ")
}

// hint suggests why a line is not the header, and returns how many fields it would then name.
func (t *table) hint(line []byte) (hint string, named int) {
	switch {
	case bytes.IndexByte(line, 0) >= 0 || !utf8.Valid(line):
		return "; " + errNotUTF8.Error(), 0
	case hasCR(line):
		return "; " + errCR.Error(), 0
	}
	if hint, row := t.otherDelimiter(line); hint != "" {
		_, named, _ = t.newHeader(row, line)
		return hint, named
	}
	return "; correct fields, or set header: false if the file has none", 0
}

// otherDelimiter suggests the usual delimiter that cuts a line into the most values, if that is not the one in use.
func (t *table) otherDelimiter(line []byte) (hint string, best *cells) {
	best = new(cells)
	if best.add(line, t.delimiter) != nil {
		best.reset()
	}
	for _, other := range []struct {
		delimiter     byte
		name, setting string
	}{{',', "commas", `","`}, {';', "semicolons", `";"`}, {'\t', "tabs", "tab"}, {'|', "bars", `"|"`}} {
		if row := new(cells); row.add(line, other.delimiter) == nil && len(row.values) > max(1, len(best.values)) {
			best, hint = row, fmt.Sprintf("; it looks separated by %s, so set delimiter: %s", other.name, other.setting)
		}
	}
	return hint, best
}
