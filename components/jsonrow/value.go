package jsonrow

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/galestream/gale/topology/value"
)

// MaxDepth is how many arrays and objects a field's value may nest.
const MaxDepth = 64

var (
	errTooDeep   = fmt.Errorf("it nests more than %d arrays and objects", MaxDepth)
	errSurrogate = errors.New(`it holds a \u escape that is half of a surrogate pair`)
)

// decode gives a field its value, from valid JSON or from nothing.
func (d *Decoder) decode(f *field, raw []byte) (err error) {
	var s value.Scalar
	declared := f.converter.Type
	switch {
	case len(raw) == 0 || raw[0] == 'n':
	case raw[0] == '"':
		text := raw[1 : len(raw)-1]
		if !d.outermost.isPlain {
			text, err = d.unquote(raw)
		}
		if err == nil && !d.isNull(text) {
			s = value.OfText(text)
		}
	case d.isNull(raw):
	case declared == value.TypeText:
		s = value.OfText(raw)
	case raw[0] == 't' || raw[0] == 'f':
		s = value.OfBool(raw[0] == 't')
	case raw[0] != '{' && raw[0] != '[':
		s, err = value.ParseNumber(raw)
		if err != nil {
			s, err = unfitNumber(raw, declared, err)
		}
	default:
		s, f.tree, err = d.container(raw, declared)
	}
	if err == nil && declared != "" {
		s, err = f.converter.Convert(s)
	}
	f.scalar = s
	return err
}

// container decodes an array or an object. If it has a declared type, which it cannot fit, its kind is enough.
func (d *Decoder) container(raw []byte, declared value.Type) (kind value.Scalar, tree any, err error) {
	kind = value.OfKind(value.KindList)
	if raw[0] == '{' {
		kind = value.OfKind(value.KindMap)
	}
	if declared == "" {
		d.scanner.start(raw)
		tree, err = d.tree()
	}
	return kind, tree, adviseText(err)
}

func (d *Decoder) isNull(text []byte) bool {
	for _, null := range d.nulls {
		if string(text) == null {
			return true
		}
	}
	return false
}

// unquote returns the text of a JSON string, which lasts as long as the string, or until the next Parse.
func (d *Decoder) unquote(quoted []byte) (_ []byte, err error) {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1], nil
	}
	start := len(d.texts)
	d.texts, err = jsontext.AppendUnquote(d.texts, quoted)
	if err != nil {
		return nil, errSurrogate
	}
	return d.texts[start:], nil
}

// unfitNumber takes a number that no decimal holds. It leaves a float as text, for its converter to round.
func unfitNumber(raw []byte, declared value.Type, cause error) (value.Scalar, error) {
	switch {
	case declared == value.TypeFloat:
		return value.OfText(raw), nil
	case errors.Is(cause, value.ErrDigits):
		return value.Scalar{}, fmt.Errorf("%w; in types, declare the field float to round it, or text to keep it", numberError(raw, cause))
	}
	return value.Scalar{}, adviseText(numberError(raw, cause))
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
		text, err := d.unquote(raw)
		return string(text), err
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
