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
	// slots numbers the outermost keys that the fields need, and members holds their JSON during Parse. It is a hash
	// table by bucketOf, which turns most other keys away far sooner than a map would.
	slots   [buckets][]slot
	members [][]byte
	scanner scanner
	// texts holds the fields that are text, end to end.
	texts    []byte
	nulls    []string
	presence *presence.Tracker
}

type slot struct {
	key    string
	number int
}

const buckets = 128

func bucketOf(key []byte) uint {
	if len(key) == 0 {
		return 0
	}
	return (uint(len(key))*29 + uint(key[0])*11 + uint(key[len(key)-1])) % buckets
}

type field struct {
	name string
	// routes are the ways to the field, best first.
	routes    []route
	converter value.Converter
	decoded   decoded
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
	d := new(Decoder)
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
	bucket := &d.slots[bucketOf([]byte(key))]
	if i := slices.IndexFunc(*bucket, func(s slot) bool { return s.key == key }); i >= 0 {
		return (*bucket)[i].number
	}
	*bucket = append(*bucket, slot{key, len(d.members)})
	d.members = append(d.members, nil)
	return len(d.members) - 1
}

// Parse checks that data is one JSON object in UTF-8, after a byte order mark if any, and keeps a copy of
// its fields for AddTo. A field may not nest deeper than MaxDepth, hold a number that a decimal cannot,
// or fail to be of its declared type.
func (d *Decoder) Parse(data []byte) error {
	defer clear(d.members)
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	err := d.scanner.members(data, func(key, member []byte) {
		for _, s := range d.slots[bucketOf(key)] {
			if s.key == string(key) {
				d.members[s.number] = member
			}
		}
	})
	if err != nil {
		return err
	}
	err = d.decodeFields()
	if d.presence.Due() {
		d.presence.Search(d.scanner.keys(data), len(data))
	}
	return err
}

// decodeFields returns the first error. It goes on after one, since a bad record still shows which fields exist.
func (d *Decoder) decodeFields() (first error) {
	d.texts = d.texts[:0]
	for i := range d.fields {
		f := &d.fields[i]
		raw, err := d.find(f)
		if raw != nil {
			d.presence.Found(i)
		}
		if err == nil {
			f.decoded, err = d.decode(raw, f.converter)
		}
		if err != nil && first == nil {
			first = fmt.Errorf("field %q: %w", f.name, err)
		}
	}
	return first
}

// find returns a field's JSON, or nil if it is missing.
func (d *Decoder) find(f *field) (raw []byte, err error) {
	for _, r := range f.routes {
		raw = d.members[r.slot]
		if r.nested {
			raw, err = d.descend(raw, r.path)
		}
		if raw != nil || err != nil {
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
func (d *Decoder) Scalar(i int) value.Scalar { return d.fields[i].decoded.scalar }

// AddTo adds a value for each field, from the last Parse, which must have succeeded. A missing field is nil.
func (d *Decoder) AddTo(row *topology.Row) *topology.Row {
	for i := range d.fields {
		d.fields[i].decoded.addTo(row)
	}
	return row
}
