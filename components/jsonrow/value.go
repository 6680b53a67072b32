package jsonrow

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// MaxDepth is how many arrays and objects a field's value may nest.
const MaxDepth = 64

var (
	errTooDeep   = fmt.Errorf("it nests more than %d arrays and objects", MaxDepth)
	errSurrogate = errors.New(`it holds a \u escape that is half of a surrogate pair`)
)

// decoded is the value of a field. Only an array or an object is boxed, which allocates.
type decoded struct {
	scalar value.Scalar
	tree   any
}

func (v *decoded) addTo(row *topology.Row) {
	if v.tree != nil {
		row.Any(v.tree)
	} else {
		row.Scalar(v.scalar)
	}
}

// decode reads valid JSON, or nothing, as a declared type.
func (d *Decoder) decode(raw []byte, c value.Converter) (v decoded, err error) {
	switch {
	case len(raw) == 0 || raw[0] == 'n':
		return v, nil
	case raw[0] == '"':
		v.scalar, err = d.text(raw)
		if d.isNull(v.scalar) {
			return decoded{}, nil
		}
	case d.isNull(value.OfText(raw)):
		return v, nil
	case c.Type == value.TypeText:
		v.scalar = d.keep(raw)
	case raw[0] == 't' || raw[0] == 'f':
		v.scalar = value.OfBool(raw[0] == 't')
	case raw[0] != '{' && raw[0] != '[':
		v.scalar, err = declaredNumber(raw, c.Type)
	default:
		v, err = d.container(raw, c.Type)
	}
	if err == nil && c.Type != "" {
		v.scalar, err = c.Convert(v.scalar)
	}
	return v, err
}

// container decodes an array or an object. If it has a declared type, which it cannot fit, its kind is enough.
func (d *Decoder) container(raw []byte, declared value.Type) (v decoded, err error) {
	v.scalar = value.OfKind(value.KindList)
	if raw[0] == '{' {
		v.scalar = value.OfKind(value.KindMap)
	}
	if declared == "" {
		d.scanner.start(raw)
		v.tree, err = d.tree()
	}
	return v, adviseText(err)
}

func (d *Decoder) isNull(s value.Scalar) bool {
	for _, null := range d.nulls {
		if text, ok := s.Text(); ok && string(text) == null {
			return true
		}
	}
	return false
}

// keep returns a copy of text that lasts until the next Parse.
func (d *Decoder) keep(text []byte) value.Scalar {
	start := len(d.texts)
	d.texts = append(d.texts, text...)
	return value.OfText(d.texts[start:])
}

// text is keep for a JSON string.
func (d *Decoder) text(quoted []byte) (_ value.Scalar, err error) {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return d.keep(quoted[1 : len(quoted)-1]), nil
	}
	start := len(d.texts)
	d.texts, err = jsontext.AppendUnquote(d.texts, quoted)
	if err != nil {
		return value.Scalar{}, errSurrogate
	}
	return value.OfText(d.texts[start:]), nil
}

// declaredNumber leaves a float that no decimal holds as text, for its converter to round.
func declaredNumber(raw []byte, declared value.Type) (value.Scalar, error) {
	n, err := value.ParseNumber(raw)
	switch {
	case err == nil:
		return n, nil
	case declared == value.TypeFloat:
		return value.OfText(raw), nil
	case errors.Is(err, value.ErrDigits):
		return n, fmt.Errorf("%w; in types, declare the field float to round it, or text to keep it", numberError(raw, err))
	}
	return n, adviseText(numberError(raw, err))
}

func numberError(raw []byte, cause error) error {
	return fmt.Errorf("cannot read the number %.60s: %w", raw, cause)
}

// adviseText adds the remedy to an error about a number that no decimal holds.
func adviseText(err error) error {
	if errors.Is(err, value.ErrDigits) || errors.Is(err, value.ErrRange) {
		return fmt.Errorf("%w; in types, declare the field text to keep its JSON", err)
	}
	return err
}

// leaf decodes a value within an array or an object that is itself neither.
func (d *Decoder) leaf(raw []byte) (any, error) {
	switch raw[0] {
	case 'n':
		return nil, nil
	case 't', 'f':
		return raw[0] == 't', nil
	case '"':
		text, err := d.text(raw)
		return text.Any(), err
	}
	n, err := value.ParseNumber(raw)
	if err != nil {
		return nil, numberError(raw, err)
	}
	return n.Any(), nil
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
		return d.leaf(raw)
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

// ParseValue decodes any one JSON value by the rules of Decoder, into the types of topology.Value.Exact.
func ParseValue(data []byte) (any, error) {
	if err := checkUTF8(data); err != nil {
		return nil, err
	}
	var d Decoder
	d.scanner.start(data)
	tree, err := d.tree()
	if err != nil {
		return nil, err
	}
	return tree, d.scanner.end(data)
}
