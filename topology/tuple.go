package topology

import (
	"fmt"
	"strings"
	"time"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology/value"
)

// Tuple is one record: a value for each field that its stream declares. It is valid until Execute
// returns; Hold and Clone make copies that last.
//
// Asking for a field that is missing, or as the wrong type, panics with an error that names it. Inside
// Execute that fails the tuple, as a returned error would.
type Tuple tuple

// The runner converts its own handles to these at no cost, and their insides stay out of the API.
type (
	tuple  host.Tuple
	output host.Output
	row    host.Row
)

func (t Tuple) input() *host.Input { return host.Tuple(t).Input() }

// Source is the id of the component that emitted the tuple.
func (t Tuple) Source() string { return t.input().Stream.Component }

// SourceTask is the id of the task that emitted the tuple.
func (t Tuple) SourceTask() int { return t.input().Task }

// Stream is the name of the stream that the tuple came on.
func (t Tuple) Stream() string { return t.input().Stream.Name }

// Fields lists the names of the tuple's fields. Do not modify it.
func (t Tuple) Fields() []string { return t.input().Stream.Fields }

// At returns the value of the field at a position, from 0.
func (t Tuple) At(i int) Value {
	if in := t.input(); i < 0 || i >= len(in.Values) {
		panic(misuse(in, "asked for value %d, but the fields are %q", i, in.Stream.Fields))
	}
	return Value{t, i}
}

// Field returns the value of a field.
func (t Tuple) Field(name string) Value { return Value{t, fieldIndex(t.input(), name)} }

func fieldIndex(in *host.Input, name string) int {
	for i, field := range in.Stream.Fields {
		if field == name {
			return i
		}
	}
	panic(misuse(in, "asked for field %q, but the fields are %q", name, in.Stream.Fields))
}

// String returns a copy of a text field.
func (t Tuple) String(field string) string { return string(t.Bytes(field)) }

// Bytes returns a view of a text or binary field, valid as long as the tuple is. Do not modify it.
func (t Tuple) Bytes(field string) []byte {
	in := t.input()
	for i, name := range in.Stream.Fields {
		if value := in.Values[i]; name == field && wire.IsShortString(value) {
			return value[1:len(value):len(value)]
		}
	}
	return payload(in, fieldIndex(in, field))
}

// Int returns a field that holds a whole number.
func (t Tuple) Int(field string) int64 { return t.Field(field).Int() }

// Float returns a field that holds a number.
func (t Tuple) Float(field string) float64 { return t.Field(field).Float() }

// Decimal returns a field that holds a number, exactly.
func (t Tuple) Decimal(field string) value.Decimal { return t.Field(field).Decimal() }

// Bool returns a field that holds a boolean.
func (t Tuple) Bool(field string) bool { return t.Field(field).Bool() }

// Time returns a field that holds a time; see Value.Time.
func (t Tuple) Time(field string) time.Time { return t.Field(field).Time() }

// Decode fills the struct, slice or map that target points to from a field.
func (t Tuple) Decode(field string, target any) error { return t.Field(field).Decode(target) }

// Values returns a copy of every value, as Value.Any gives them.
func (t Tuple) Values() []any {
	in := t.input()
	values := make([]any, len(in.Values))
	for i, v := range in.Values {
		values[i] = wire.ToAny(v)
	}
	return values
}

// Format prints the tuple as its fields and values.
func (t Tuple) Format(f fmt.State, _ rune) {
	parts := make([]string, len(t.Fields()))
	for i := range parts {
		v := t.At(i).Exact()
		if s, ok := v.(string); ok {
			v = fmt.Sprintf("%q", s)
		}
		parts[i] = fmt.Sprintf("%s=%v", t.Fields()[i], v)
	}
	_, _ = fmt.Fprintf(f, "{%s}", strings.Join(parts, " "))
}

// Clone returns a copy that stays valid. It does not affect acking.
func (t Tuple) Clone() Tuple {
	in := t.input().Clone()
	return Tuple(in.Tuple())
}

func misuse(in *host.Input, format string, args ...any) host.Misuse {
	return host.Misuse{Err: fmt.Errorf("%s, reading from %s: %s", in.Receiver, in.Stream.Component, fmt.Sprintf(format, args...))}
}
