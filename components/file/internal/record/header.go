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

// ReadHeader reads a text from its start to the end of its header, if the format has one. The header is the first row
// that names every field. It returns io.EOF if the text has no row.
func (r *Reader) ReadHeader() error {
	t := r.table
	if t == nil || !t.hasHeader {
		return nil
	}
	t.seeking = true
	defer func() { t.seeking = false }()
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
			named, err = t.findColumns(&t.row)
			if err == nil {
				t.width = len(t.row.ends)
				t.header = append(t.header[:0], r.raw...)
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

// findColumns finds the fields' columns in a header, and returns how many of the fields it names.
func (t *table) findColumns(header *cells) (named int, err error) {
	for i := range t.fields {
		f := &t.fields[i]
		columns := header.find(func(name string) bool { return name == f.name })
		if len(columns) == 0 {
			columns = header.find(func(name string) bool { return strings.EqualFold(name, f.name) })
		}
		switch {
		case len(columns) == 1:
			f.column = columns[0]
			named++
		case err != nil:
		case len(columns) == 0:
			err = fmt.Errorf("it has no column %q, only %s", f.name, header.list())
		default:
			err = fmt.Errorf("it has %d columns called %q", len(columns), f.name)
		}
	}
	return named, err
}

func (c *cells) find(wanted func(name string) bool) (columns []int) {
	for i := range c.ends {
		if wanted(string(bytes.TrimSpace(c.at(i)))) {
			columns = append(columns, i)
		}
	}
	return columns
}

func (c *cells) list() string {
	const most = 20
	var names []string
	for i := range min(len(c.ends), most) {
		names = append(names, fmt.Sprintf("%.60q", c.at(i)))
	}
	if len(c.ends) > most {
		names = append(names, "…")
	}
	return strings.Join(names, ", ")
}

// hint suggests why a line is not the header, and returns how many fields it would then name.
func (t *table) hint(line []byte) (hint string, named int) {
	switch {
	case bytes.IndexByte(line, 0) >= 0 || !utf8.Valid(line):
		return "; the text is not UTF-8, nor UTF-16 with a byte order mark, so convert the file, as with `iconv`", 0
	case hasCR(line):
		return "; " + errCR.Error(), 0
	}
	if hint, row := t.otherDelimiter(line); hint != "" {
		named, _ = t.findColumns(row)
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
		if row := new(cells); row.add(line, other.delimiter) == nil && len(row.ends) > max(1, len(best.ends)) {
			best, hint = row, fmt.Sprintf("; it looks separated by %s, so set delimiter: %s", other.name, other.setting)
		}
	}
	return hint, best
}
