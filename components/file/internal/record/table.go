package record

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/galestream/gale/topology"
)

// kind indexes typeNames.
type kind int

const (
	text kind = iota
	integer
	float
	boolean
)

var typeNames = []string{"string", "int", "float", "bool"}

// valueOverhead is the most that a value takes in a tuple beyond its text.
const valueOverhead = 9

// table turns the rows of a CSV file into the values of fields.
type table struct {
	delimiter               byte
	hasHeader, decimalComma bool
	fields                  []field

	// nulls are the texts that mean null.
	nulls []string

	// header is the one in force, or nil while the first is looked for.
	header *header
	row    cells
}

// field is one field, and its value in the last row.
type field struct {
	name string
	kind kind

	empty, truth bool
	// An integer is in unsigned if it is too large for signed.
	signed   int64
	unsigned uint64
	number   float64
}

// convert checks the row that was split from raw, and keeps its values for addTo.
func (t *table) convert(raw []byte) error {
	if n := len(t.row.ends); n != t.header.width {
		hint, _ := t.otherDelimiter(raw)
		return fmt.Errorf("the row should have %d values, and has %d%s", t.header.width, n, hint)
	}
	size := 0
	for i := range t.fields {
		f := &t.fields[i]
		cell := t.row.at(t.header.columns[i])
		size += len(cell) + valueOverhead
		if size > MaxSize {
			return errLong
		}
		f.empty = slices.ContainsFunc(t.nulls, func(null string) bool { return null == string(bytes.TrimSpace(cell)) })
		if f.kind == text || f.empty {
			continue
		}
		if err := f.parse(bytes.TrimSpace(cell), t.decimalComma); err != nil {
			return fmt.Errorf("%s is %.60q, %w", f.name, cell, err)
		}
	}
	return nil
}

func (f *field) parse(cell []byte, decimalComma bool) (err error) {
	f.empty = len(cell) == 0
	if f.empty {
		return nil
	}
	switch f.kind {
	case integer:
		f.unsigned = 0
		f.signed, err = strconv.ParseInt(string(cell), 10, 64)
		if err != nil {
			f.unsigned, err = strconv.ParseUint(string(cell), 10, 64)
		}
		if err != nil {
			return errors.New("which is not a whole number of up to 64 bits, in digits alone")
		}
	case float:
		f.number, err = parseFloat(string(cell), decimalComma)
	default:
		f.truth, err = strconv.ParseBool(string(cell))
		if err != nil {
			return errors.New("which is not true, false, 1 or 0")
		}
	}
	return err
}

func parseFloat(cell string, decimalComma bool) (float64, error) {
	switch {
	case decimalComma && strings.Contains(cell, "."):
		return 0, errors.New("which has a dot although decimal_comma is set; write numbers with no thousands separator")
	case decimalComma:
		cell = strings.Replace(cell, ",", ".", 1)
	case strings.Contains(cell, ","):
		return 0, errors.New("which has a comma; set decimal_comma: true if that marks the fraction, and write numbers with no thousands separator")
	}
	// The library also takes NaN, infinities and hexadecimal.
	number, err := strconv.ParseFloat(cell, 64)
	if err != nil || strings.Trim(cell, "0123456789+-.eE") != "" {
		return 0, errors.New("which is not a number")
	}
	return number, nil
}

func (t *table) addTo(row *topology.Row) *topology.Row {
	for i := range t.fields {
		switch f := &t.fields[i]; {
		case f.empty:
			row.Any(nil)
		case f.kind == text:
			row.Text(t.row.at(t.header.columns[i]))
		case f.kind == float:
			row.Float(f.number)
		case f.kind == boolean:
			row.Bool(f.truth)
		case f.unsigned > 0:
			row.Uint(f.unsigned)
		default:
			row.Int(f.signed)
		}
	}
	return row
}
