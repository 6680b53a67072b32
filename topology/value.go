package topology

import (
	"fmt"
	"reflect"
	"time"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/wire"
)

// Value is one field of a Tuple, valid as long as the tuple is. Emitting it copies it without decoding it.
type Value struct {
	tuple Tuple
	index int
}

func (v Value) encoded() []byte { return v.tuple.input().Values[v.index] }

func wrongType(in *host.Input, i int, want string) host.Misuse {
	return misuse(in, "field %q holds %s, not %s", in.Stream.Fields[i], wire.KindOf(in.Values[i]), want)
}

func payload(in *host.Input, i int) []byte {
	b, ok := wire.Payload(in.Values[i])
	if !ok {
		panic(wrongType(in, i, "a string"))
	}
	return b
}

// IsNil reports whether the value is nil.
func (v Value) IsNil() bool { return wire.KindOf(v.encoded()) == wire.Nil }

// String returns a copy of text or binary data.
func (v Value) String() string { return string(v.Bytes()) }

// Bytes returns a view of text or binary data, valid as long as the tuple is. Do not modify it.
func (v Value) Bytes() []byte { return payload(v.tuple.input(), v.index) }

// Int returns a whole number.
func (v Value) Int() int64 {
	n, ok := wire.ToInt(v.encoded())
	if !ok {
		panic(wrongType(v.tuple.input(), v.index, "an integer that fits int64"))
	}
	return n
}

// Uint returns a whole number that is not negative.
func (v Value) Uint() uint64 {
	n, ok := wire.ToUint(v.encoded())
	if !ok {
		panic(wrongType(v.tuple.input(), v.index, "an integer that fits uint64"))
	}
	return n
}

// Float returns any number.
func (v Value) Float() float64 {
	f, ok := wire.ToFloat(v.encoded())
	if !ok {
		panic(wrongType(v.tuple.input(), v.index, "a number"))
	}
	return f
}

// Bool returns a boolean.
func (v Value) Bool() bool {
	b, ok := wire.ToBool(v.encoded())
	if !ok {
		panic(wrongType(v.tuple.input(), v.index, "a boolean"))
	}
	return b
}

// Time reads a time.Time, a number of milliseconds since 1970, or RFC 3339 text. The result is in UTC, to the millisecond.
func (v Value) Time() time.Time {
	ms, ok := wire.ToMillis(v.encoded())
	if !ok {
		panic(wrongType(v.tuple.input(), v.index, "a time, milliseconds since 1970, or text such as 2030-01-31T12:00:00Z"))
	}
	return time.UnixMilli(ms).UTC()
}

// Any returns a copy as nil, bool, int64, uint64 (above the int64 range only), float64, string,
// []byte, time.Time, []any or map[string]any. A struct is returned as a map.
func (v Value) Any() any { return wire.ToAny(v.encoded()) }

// Decode replaces what target points to with a copy of the value. Struct fields are matched by name,
// or by their msgpack or json tags.
func (v Value) Decode(target any) error {
	// The library would write into a reused target's old slices, which the caller may have kept.
	if p := reflect.ValueOf(target); p.Kind() == reflect.Pointer && !p.IsNil() {
		p.Elem().SetZero()
	}
	if err := wire.Decode(v.encoded(), target); err != nil {
		in := v.tuple.input()
		return misuse(in, "field %q holds %s, which does not decode into %T: %v", in.Stream.Fields[v.index], wire.KindOf(v.encoded()), target, err)
	}
	return nil
}

// AppendKey appends the value in a form that can be used as a map key, alone or followed by other values. Two values
// give the same bytes exactly when the fields grouping treats them as the same key.
func (v Value) AppendKey(dst []byte) []byte { return wire.AppendKey(dst, v.encoded()) }

// MarshalMsgpack lets a Value be emitted inside a slice, map or struct.
func (v Value) MarshalMsgpack() ([]byte, error) { return v.encoded(), nil }

// Format prints the value, whatever its type.
func (v Value) Format(f fmt.State, verb rune) {
	_, _ = fmt.Fprintf(f, fmt.FormatString(f, verb), v.Any())
}
