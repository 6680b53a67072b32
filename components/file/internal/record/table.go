package record

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// usualNulls are what programs write for a missing value, in lower case. They only prompt a hint.
var usualNulls = []string{"na", "n/a", "#n/a", "nan", "null", "none", `\n`, "-"}

// table turns the rows of a CSV file into the values of fields.
type table struct {
	delimiter byte
	hasHeader bool
	fields    []field
	// nulls are the texts that mean null.
	nulls []string

	// header is the one in force, or nil while the first is looked for.
	header *header
	row    cells
}

// field is one field, and its value in the last row.
type field struct {
	name      string
	converter value.Converter
	// asWritten says that the value is the text in the row, which is quicker to emit from there.
	asWritten bool
	value     value.Scalar
}

// convert checks the row that was split from raw, and keeps its values for addTo.
func (t *table) convert(raw []byte) (err error) {
	if n := len(t.row.values); n != t.header.width {
		hint, _ := t.otherDelimiter(raw)
		return fmt.Errorf("the row should have %d values, and has %d%s", t.header.width, n, hint)
	}
	for i := range t.fields {
		f, cell := &t.fields[i], t.row.at(t.header.columns[i])
		f.asWritten = false
		switch {
		case t.isNull(cell):
			f.value = value.Scalar{}
		case f.converter.Type == "":
			f.asWritten = true
		default:
			f.value, err = f.converter.Convert(value.OfText(cell))
		}
		if err != nil {
			return fmt.Errorf("field %q: %w%s", f.name, err, nullHint(cell))
		}
	}
	return nil
}

func (t *table) isNull(cell []byte) bool {
	for _, null := range t.nulls {
		if null == string(cell) || null == string(bytes.TrimSpace(cell)) {
			return true
		}
	}
	return false
}

func nullHint(cell []byte) string {
	if slices.Contains(usualNulls, strings.ToLower(string(bytes.TrimSpace(cell)))) {
		return "; if it means null, list it in nulls"
	}
	return ""
}

func (t *table) addTo(row *topology.Row) *topology.Row {
	for i := range t.fields {
		if f := &t.fields[i]; f.asWritten {
			row.Text(t.row.at(t.header.columns[i]))
		} else {
			row.Scalar(f.value)
		}
	}
	return row
}
