package postgres

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// baseType is how values are written for one of the server's types. With the zero baseType they are plain text.
type baseType struct {
	// write returns the text of a value that is not nil. It never returns nil without an error.
	write func(value.Scalar) ([]byte, error)
	// byValue says that the server knows equal values that print differently, such as 1.5 and 1.50, to be equal.
	byValue bool
	// temporal says that the server's settings could change the meaning of text, so that it must all go through write.
	temporal bool
	// ranged says that write is for the bounds of a range.
	ranged bool
	// whole says that it is an integer.
	whole bool
	// document says that any value is written as JSON.
	document bool
	// money says that the server would read a number's point by its locale.
	money bool
}

var baseTypes = map[string]baseType{
	"bytea":          {write: byteaText},
	"json":           {write: documentText, document: true},
	"jsonb":          {write: documentText, document: true, byValue: true},
	"int2":           {write: integerText, whole: true},
	"int4":           {write: integerText, whole: true},
	"int8":           {write: integerText, whole: true},
	"oid":            {write: integerText},
	"int4range":      {write: integerText, ranged: true},
	"int8range":      {write: integerText, ranged: true},
	"bool":           {write: boolText},
	"numeric":        {byValue: true},
	"money":          {money: true},
	"timestamp":      {write: timestampText, temporal: true},
	"timestamptz":    {write: timestampText, temporal: true},
	"date":           {write: dateText, temporal: true},
	"time":           {write: clockText, temporal: true},
	"timetz":         {write: clockText, temporal: true},
	"interval":       {write: intervalText, temporal: true, byValue: true},
	"tsrange":        {write: timestampText, temporal: true, ranged: true},
	"tstzrange":      {write: timestampText, temporal: true, ranged: true},
	"daterange":      {write: dateText, temporal: true, ranged: true},
	"tsmultirange":   {write: timestampText, temporal: true, ranged: true},
	"tstzmultirange": {write: timestampText, temporal: true, ranged: true},
	"datemultirange": {write: dateText, temporal: true, ranged: true},
}

// unpacker reads one record after another.
type unpacker struct {
	fields []string
	tuples *topology.Unpacker
	packed []byte
}

// unpack returns a tuple that is valid until the next call.
func (u *unpacker) unpack(r record) (topology.Tuple, error) {
	if u.tuples == nil || !slices.Equal(u.fields, r.fields) {
		u.fields, u.tuples = r.fields, topology.NewUnpacker(r.fields)
	}
	u.packed = append(u.packed[:0], r.packed...)
	tuple, err := u.tuples.Unpack(u.packed)
	if err != nil {
		return tuple, errStoredFormat
	}
	return tuple, nil
}

// valuesOf returns the parameters for a record. An error is the record's fault, unless it is fatal.
func (t *table) valuesOf(r record) (values [][]byte, err error) {
	tuple, err := t.records.unpack(r)
	if err != nil {
		return nil, err
	}
	values = make([][]byte, len(t.fields))
	texts := make([]byte, 0, len(r.packed)+4*len(values))
	for i := range values {
		values[i], err = t.value(&texts, tuple, i)
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}

// value returns the parameter for one column. A batch that an earlier version of the topology left may lack a field.
// The commonest values are appended to texts, which must not be nil, to save allocations.
func (t *table) value(texts *[]byte, tuple topology.Tuple, column int) ([]byte, error) {
	field := t.fields[column]
	at := slices.Index(tuple.Fields(), field)
	if at < 0 {
		return nil, fmt.Errorf("the record has no field %q", field)
	}
	v, c := tuple.At(at), &t.types[column]
	if s := v.Scalar(); c.takesAsItIs(s) {
		start := len(*texts)
		*texts = s.Append(*texts)
		return slices.Clip((*texts)[start:]), nil
	}
	if !c.byValue && !c.temporal && slices.Contains(t.key, column) {
		v = sink.Key(v)
	}
	text, err := c.text(v)
	if err != nil {
		return nil, fmt.Errorf("field %q, for the column %q of type %s: %w", field, t.columns[column], c.name, err)
	}
	return text, nil
}

// takesAsItIs reports whether the column's text for a value is the value's own, in a key too.
func (c *columnType) takesAsItIs(s value.Scalar) bool {
	switch kind := s.Kind(); {
	case c.array || c.ranged:
		return false
	case c.whole:
		_, fits := s.Int()
		return kind == value.KindInt && fits
	default:
		return c.write == nil && (kind == value.KindText || kind == value.KindInt || kind == value.KindDecimal && c.byValue)
	}
}

// text returns what the server is to read as the column's type, or nil for NULL.
func (c columnType) text(v topology.Value) ([]byte, error) {
	switch s := v.Scalar(); {
	case s.Kind() == value.KindNil:
		return nil, nil
	case s.Kind() == value.KindList && c.array:
		return c.appendArray(nil, v.Exact().([]any))
	case s.Kind() >= value.KindList:
		return c.anyText(v.Exact())
	case c.array && c.temporal:
		return rewriteLiteral(s, arrayElement, c.scalarText)
	case c.array:
		return plainText(s), nil
	default:
		return c.scalarText(s)
	}
}

// anyText takes a list or a map as its JSON.
func (b baseType) anyText(v any) ([]byte, error) {
	if s, ok := value.Of(v); ok {
		return b.scalarText(s)
	}
	text, err := jsonrow.AppendAny(nil, v)
	if err != nil || b.document {
		return text, err
	}
	return b.scalarText(value.OfText(text))
}

func (b baseType) scalarText(s value.Scalar) ([]byte, error) {
	switch {
	case b.write == nil:
		return plainText(s), nil
	case b.ranged:
		return rewriteLiteral(s, rangeBound, b.write)
	}
	return b.write(s)
}

func (b baseType) appendArray(text []byte, list []any) (_ []byte, err error) {
	text = append(text, '{')
	for i, v := range list {
		if i > 0 {
			text = append(text, ',')
		}
		if inner, isList := v.([]any); isList && !b.document {
			text, err = b.appendArray(text, inner)
		} else if v == nil {
			text = append(text, "NULL"...)
		} else {
			var element []byte
			element, err = b.anyText(v)
			text = appendQuoted(text, element)
		}
		if err != nil {
			return nil, err
		}
	}
	return append(text, '}'), nil
}

func plainText(s value.Scalar) []byte {
	if s.Kind() == value.KindFloat {
		switch f, _ := s.Float(); {
		case math.IsInf(f, 1):
			return []byte("Infinity")
		case math.IsInf(f, -1):
			return []byte("-Infinity")
		}
	}
	return s.Append([]byte{})
}

func byteaText(s value.Scalar) ([]byte, error) {
	return hex.AppendEncode([]byte(`\x`), plainText(s)), nil
}

func documentText(s value.Scalar) ([]byte, error) {
	if text, _ := s.Text(); s.Kind() == value.KindText && isDocument(text) {
		return plainText(s), nil
	}
	return jsonrow.AppendAny(nil, s.Any())
}

func isDocument(text []byte) bool {
	text = bytes.TrimLeft(text, " \t\r\n")
	return len(text) > 0 && (text[0] == '{' || text[0] == '[') && json.Valid(text)
}

// integerText writes 1.0 as 1. What is no number is left for the server, which knows other spellings and never rounds.
func integerText(s value.Scalar) ([]byte, error) {
	number, ok := s.Number()
	if !ok {
		return plainText(s), nil
	}
	if _, ok := number.Int(); !ok {
		return nil, fmt.Errorf("%s is not a whole number of up to 64 bits; round it, or make the column numeric", s)
	}
	whole, err := value.Converter{Type: value.TypeInt}.Convert(s)
	return plainText(whole), err
}

// boolText writes the number 1.0 as 1, which the server takes for true.
func boolText(s value.Scalar) ([]byte, error) { return plainText(asInteger(s)), nil }

// asInteger returns a whole number as an integer, and any other value as it is.
func asInteger(s value.Scalar) value.Scalar {
	if n, ok := s.Int(); ok {
		return value.OfInt(n)
	}
	return s
}

// onlyNumbers matches a number, and an array of them as appendArray writes it.
var onlyNumbers = regexp.MustCompile(`^(?:` + numberPattern + `|\{(?:[{},]|NULL|"` + numberPattern + `")*)$`)

const numberPattern = `[+-]?\d*\.?\d+(?:e[+-]?\d+)?`

// cast returns the SQL that follows a parameter, if the server is not to read its text as the column's type.
func (c columnType) cast(text []byte) string {
	switch {
	case !c.money || !onlyNumbers.Match(text):
		return ""
	case c.array:
		return "::numeric[]"
	}
	return "::numeric"
}

// fromText returns SQL that gives a text expression the value that it would have in the column.
func (c columnType) fromText(sql string) string {
	if c.money {
		return fmt.Sprintf("case when %[1]s ~ $re$%[2]s$re$ then %[1]s%[3]s::%[4]s else %[1]s::%[4]s end", sql, onlyNumbers, c.cast([]byte("0")), c.name)
	}
	return sql + "::" + c.name
}
