package jsonrow

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/galestream/gale/topology"
)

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
