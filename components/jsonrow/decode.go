// Package jsonrow reads the fields of tuples from JSON objects, and writes tuples as JSON.
package jsonrow

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/galestream/gale/topology"
)

// Decoder picks fields from JSON objects. It is for one goroutine.
//
// A field with dots in its name reaches into nested objects, unless an object has that very key. Of a key
// that an object repeats, the last counts. Numbers without a fraction or an exponent are exact integers.
type Decoder struct {
	fields []field
	// slots numbers the outermost keys that the fields need, and members holds their JSON during Parse.
	slots   map[string]int
	members [][]byte
	scanner scanner
	// texts holds the fields that are text, end to end.
	texts []byte
}

type field struct {
	name string
	// routes are the ways to the field, best first.
	routes []route
	value  scalar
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
	d := &Decoder{slots: map[string]int{}}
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
	d.members = make([][]byte, len(d.slots))
	return d, nil
}

func (d *Decoder) slot(key string) int {
	if _, ok := d.slots[key]; !ok {
		d.slots[key] = len(d.slots)
	}
	return d.slots[key]
}

// Parse checks that data is one JSON object in UTF-8, after a byte order mark if any, and keeps a copy of
// its fields for AddTo. A field may not nest deeper than MaxDepth, nor hold a number that 64 bits cannot.
func (d *Decoder) Parse(data []byte) error {
	defer clear(d.members)
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	err := d.scanner.members(data, func(key, value []byte) {
		if slot, ok := d.slots[string(key)]; ok {
			d.members[slot] = value
		}
	})
	if err != nil {
		return err
	}
	d.texts = d.texts[:0]
	for i := range d.fields {
		f := &d.fields[i]
		raw, err := d.find(f)
		if err == nil {
			f.value, err = d.convert(raw)
		}
		if err != nil {
			return fmt.Errorf("field %q: %w", f.name, err)
		}
	}
	return nil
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
		err := d.scanner.members(object, func(key, value []byte) {
			if string(key) == path[:end] {
				raw = value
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

// AddTo adds a value for each field, from the last Parse, which must have succeeded. A missing field is nil.
func (d *Decoder) AddTo(row *topology.Row) *topology.Row {
	for i := range d.fields {
		d.fields[i].value.addTo(row)
	}
	return row
}

// MaxDepth is how many arrays and objects a field's value may nest.
const MaxDepth = 64

var (
	errTooDeep   = fmt.Errorf("it nests more than %d arrays and objects", MaxDepth)
	errSurrogate = errors.New(`it holds a \u escape that is half of a surrogate pair`)
)

// scalar is a decoded value. The common kinds are not boxed, which would allocate.
type scalar struct {
	kind    kind
	text    []byte
	integer int64
	float   float64
	boxed   any
}

type kind uint8

const (
	boxedKind kind = iota
	textKind
	integerKind
	floatKind
)

func (s *scalar) addTo(row *topology.Row) {
	switch s.kind {
	case textKind:
		row.Text(s.text)
	case integerKind:
		row.Int(s.integer)
	case floatKind:
		row.Float(s.float)
	default:
		row.Any(s.boxed)
	}
}

func (s *scalar) box() any {
	switch s.kind {
	case textKind:
		return string(s.text)
	case integerKind:
		return s.integer
	case floatKind:
		return s.float
	default:
		return s.boxed
	}
}

// convert decodes valid JSON, or nothing.
func (d *Decoder) convert(raw []byte) (scalar, error) {
	if len(raw) == 0 {
		return scalar{}, nil
	}
	if raw[0] != '{' && raw[0] != '[' {
		return d.leaf(raw)
	}
	d.scanner.start(raw)
	tree, err := d.tree()
	return scalar{boxed: tree}, err
}

func (d *Decoder) leaf(raw []byte) (scalar, error) {
	switch raw[0] {
	case 'n':
		return scalar{}, nil
	case 't', 'f':
		return scalar{boxed: raw[0] == 't'}, nil
	case '"':
		start := len(d.texts)
		var err error
		if bytes.IndexByte(raw, '\\') < 0 {
			d.texts = append(d.texts, raw[1:len(raw)-1]...)
		} else {
			d.texts, err = jsontext.AppendUnquote(d.texts, raw)
		}
		if err != nil {
			return scalar{}, errSurrogate
		}
		return scalar{kind: textKind, text: d.texts[start:]}, nil
	}
	return number(raw)
}

func number(raw []byte) (scalar, error) {
	if bytes.ContainsAny(raw, ".eE") {
		f, err := strconv.ParseFloat(string(raw), 64)
		if err != nil {
			return scalar{}, fmt.Errorf("the number %.40s is beyond the range of a 64-bit float", raw)
		}
		return scalar{kind: floatKind, float: f}, nil
	}
	if n, err := strconv.ParseInt(string(raw), 10, 64); err == nil {
		return scalar{kind: integerKind, integer: n}, nil
	}
	if n, err := strconv.ParseUint(string(raw), 10, 64); err == nil {
		return scalar{boxed: n}, nil
	}
	return scalar{}, fmt.Errorf("the whole number %.40s does not fit in 64 bits; send it as a string", raw)
}

// tree decodes the scanner's next value.
func (d *Decoder) tree() (any, error) {
	s := &d.scanner
	opening := s.PeekKind()
	if opening != '{' && opening != '[' {
		raw, err := s.ReadValue()
		if err != nil {
			return nil, explain(err)
		}
		leaf, err := d.leaf(raw)
		return leaf.box(), err
	}
	if s.StackDepth() == MaxDepth {
		return nil, errTooDeep
	}
	if _, err := s.ReadToken(); err != nil {
		return nil, explain(err)
	}
	items := []any{} // of an object, keys and values by turns
	for next := s.PeekKind(); next != '}' && next != ']'; next = s.PeekKind() {
		item, err := d.tree()
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	if _, err := s.ReadToken(); err != nil {
		return nil, explain(err)
	}
	if opening == '[' {
		return items, nil
	}
	object := make(map[string]any, len(items)/2)
	for i := 0; i < len(items); i += 2 {
		object[items[i].(string)] = items[i+1]
	}
	return object, nil
}

// ParseValue decodes any one JSON value by the rules of Decoder, into the types of topology.Value.Any.
func ParseValue(data []byte) (any, error) {
	if err := checkUTF8(data); err != nil {
		return nil, err
	}
	var d Decoder
	d.scanner.start(data)
	value, err := d.tree()
	if err != nil {
		return nil, err
	}
	return value, d.scanner.end(data)
}
