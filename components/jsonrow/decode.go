// Package jsonrow reads the fields of tuples from JSON objects, and writes tuples as JSON.
package jsonrow

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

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
	// slots numbers the outermost keys that the fields need, and members says where each one's value is in data.
	slots   map[string]int
	members []span
	// data is a copy of the last object, and isPlain says that no value in it has an escape.
	data    []byte
	isPlain bool
	// leads has those that have been seen, by their text. Every object's first follows origin.
	leads   map[string]*lead
	origin  lead
	scanner scanner
	// texts holds the text that had escapes, end to end.
	texts    []byte
	nulls    []string
	presence *presence.Tracker
}

type span struct{ start, end int }

type field struct {
	name string
	// routes are the ways to the field, best first.
	routes    []route
	converter value.Converter
	// scalar is its last value. Only an array or an object is boxed, which allocates, and is then in tree.
	scalar value.Scalar
	tree   any
}

// route leads to an outermost member and, if it is nested, on along a path.
type route struct {
	slot   int
	nested bool
	path   string
}

// NewDecoder returns a decoder of one or more fields, with distinct names.
func NewDecoder(fields []string) (*Decoder, error) {
	if len(fields) == 0 {
		return nil, errors.New("list the fields to take from each JSON object")
	}
	d := &Decoder{slots: map[string]int{}, leads: map[string]*lead{}}
	for i, name := range fields {
		if name == "" {
			return nil, errors.New("a field needs a name")
		}
		if slices.Contains(fields[:i], name) {
			return nil, fmt.Errorf("the field %q is listed twice", name)
		}
		f := field{name: name, routes: []route{{slot: d.slot(name)}}}
		for dot := strings.LastIndexByte(name, '.'); dot >= 0; dot = strings.LastIndexByte(name[:dot], '.') {
			f.routes = append(f.routes, route{d.slot(name[:dot]), true, name[dot+1:]})
		}
		d.fields = append(d.fields, f)
	}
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

func (d *Decoder) slot(key string) int {
	if _, ok := d.slots[key]; !ok {
		d.slots[key] = len(d.members)
		d.members = append(d.members, span{})
	}
	return d.slots[key]
}

func (d *Decoder) member(slot int) []byte { return d.data[d.members[slot].start:d.members[slot].end] }

// Parse checks that data is one JSON object in UTF-8, after a byte order mark if any, and keeps a copy of
// its fields for AddTo. A field may not nest deeper than MaxDepth, hold a number that a decimal cannot,
// or fail to be of its declared type.
func (d *Decoder) Parse(data []byte) error {
	d.keep(bytes.TrimPrefix(data, []byte("\uFEFF")))
	if !d.followLeads() {
		if err := d.findMembers(); err != nil {
			return err
		}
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

// findMembers is followLeads for any data, and says what is wrong with it.
func (d *Decoder) findMembers() error {
	clear(d.members)
	d.isPlain = false
	return d.scanner.members(d.data, func(key, member []byte) {
		if slot, ok := d.slots[string(key)]; ok {
			start := cap(d.data) - cap(member)
			d.members[slot] = span{start, start + len(member)}
		}
	})
}

// decodeFields returns the first error. It goes on after one, since a bad record still shows which fields exist.
func (d *Decoder) decodeFields() (first error) {
	d.texts = d.texts[:0]
	for i := range d.fields {
		f := &d.fields[i]
		raw := d.member(f.routes[0].slot)
		var err error
		if len(raw) == 0 {
			raw, err = d.find(f)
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

// find returns a field's JSON, which is empty if it is missing.
func (d *Decoder) find(f *field) (raw []byte, err error) {
	for _, r := range f.routes {
		raw = d.member(r.slot)
		if r.nested {
			raw, err = d.descend(raw, r.path)
		}
		if len(raw) > 0 || err != nil {
			break
		}
	}
	return raw, err
}

// descend follows a path into an object. Where several keys begin the path, it tries the longest first.
func (d *Decoder) descend(object []byte, path string) ([]byte, error) {
	if len(object) == 0 || object[0] != '{' {
		return nil, nil
	}
	for end := len(path); end >= 0; end = strings.LastIndexByte(path[:end], '.') {
		var raw []byte
		err := d.scanner.members(object, func(key, member []byte) {
			if string(key) == path[:end] {
				raw = member
			}
		})
		if err == nil && end < len(path) {
			raw, err = d.descend(raw, path[end+1:])
		}
		if raw != nil || err != nil {
			return raw, err
		}
	}
	return nil, nil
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
