// Package jsonrow reads the fields of tuples from JSON objects, and writes tuples as JSON.
package jsonrow

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/galestream/gale/components/internal/presence"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// Decoder picks fields from JSON objects. It is for one goroutine.
//
// A field with dots in its name reaches into nested objects, unless an object has that very key. Of a key
// that an object repeats, the last counts. Numbers are exact integers and decimals, as by value.ParseNumber.
type Decoder struct {
	fields []field
	// data is a copy of the last object, and outermost finds the fields in it.
	data      []byte
	outermost *finder
	scanner   scanner
	// texts holds the text that had escapes, end to end.
	texts    []byte
	nulls    []string
	presence *presence.Tracker
}

type field struct {
	name      string
	converter value.Converter
	// scalar is its last value. Only an array or an object is boxed, which allocates, and is then in tree.
	scalar value.Scalar
	tree   any
}

// NewDecoder returns a decoder of one or more fields, with distinct names.
func NewDecoder(fields []string) (*Decoder, error) {
	if len(fields) == 0 {
		return nil, errors.New("list the fields to take from each JSON object")
	}
	d := new(Decoder)
	for i, name := range fields {
		if name == "" {
			return nil, errors.New("a field needs a name")
		}
		if slices.Contains(fields[:i], name) {
			return nil, fmt.Errorf("the field %q is listed twice", name)
		}
		d.fields = append(d.fields, field{name: name})
	}
	d.outermost = newFinder(fields, &d.scanner)
	return d, nil
}

// SetTypes declares the types of the fields, with one converter for each, in order. Any value that is declared to
// be text, and is neither a string nor null, becomes its JSON as it was written.
func (d *Decoder) SetTypes(converters []value.Converter) {
	for i := range d.fields {
		d.fields[i].converter = converters[i]
	}
}

// SetNulls lists the strings, such as NA, that stand for null when one is the whole of a field.
func (d *Decoder) SetNulls(texts []string) { d.nulls = texts }

// Parse checks that data is one JSON object in UTF-8, after a byte order mark if any, and keeps a copy of
// its fields for AddTo. A field may not nest deeper than MaxDepth, hold a number that a decimal cannot,
// or fail to be of its declared type.
func (d *Decoder) Parse(data []byte) error {
	d.keep(bytes.TrimPrefix(data, []byte("\uFEFF")))
	if err := d.outermost.read(d.data); err != nil {
		return err
	}
	err := d.decodeFields()
	if d.presence.Due() {
		d.presence.Search(d.scanner.keys(d.data), len(d.data))
	}
	return err
}

// keptSize is the most room that outlasts the object that needed it.
const keptSize = 1 << 20

// keep copies an object, and puts the padding after it.
func (d *Decoder) keep(data []byte) {
	size := len(data) + padding
	if cap(d.data) < size || cap(d.data) > max(keptSize, 2*size) {
		d.data = make([]byte, size+size/2)
	}
	d.data = d.data[:len(data)]
	copy(d.data, data)
	*(*[padding]byte)(d.data[len(data):size]) = [padding]byte{}
}

// decodeFields returns the first error. It goes on after one, since a bad record still shows which fields exist.
func (d *Decoder) decodeFields() (first error) {
	d.texts = d.texts[:0]
	for i := range d.fields {
		f := &d.fields[i]
		raw := d.outermost.member(i)
		var err error
		if len(raw) == 0 {
			raw, err = d.outermost.descend(i)
		}
		if len(raw) > 0 {
			d.presence.Found(i)
		}
		if err == nil {
			err = d.decode(f, raw)
		}
		if err != nil && first == nil {
			first = fmt.Errorf("field %q: %w", f.name, err)
		}
	}
	return first
}

// Scalar returns the field at an index, until the next Parse. Of an array or an object it has only the kind.
func (d *Decoder) Scalar(i int) value.Scalar { return d.fields[i].scalar }

// AddTo adds a value for each field, from the last Parse, which must have succeeded. A missing field is nil.
func (d *Decoder) AddTo(row *topology.Row) *topology.Row {
	for i := range d.fields {
		switch f := &d.fields[i]; f.scalar.Kind() {
		case value.KindText:
			text, _ := f.scalar.Text()
			row.Text(text)
		case value.KindList, value.KindMap:
			row.Any(f.tree)
		default:
			row.Scalar(f.scalar)
		}
	}
	return row
}
