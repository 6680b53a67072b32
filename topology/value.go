package topology

import (
	"fmt"
	"reflect"
	"time"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology/value"
)

// Value is one field of a Tuple, valid as long as the tuple is. Emitting it copies it without decoding it.
type Value struct {
	tuple Tuple
	index int
}

func (v Value) encoded() []byte { return v.tuple.input().Values[v.index] }

func wrongType(in *host.Input, i int, want string) host.Misuse {
	return misuse(in, "field %q holds %s, not %s", in.Stream.Fields[i], wire.ToScalar(in.Values[i]).Kind(), want)
}

func payload(in *host.Input, i int) []byte {
	b, ok := wire.Payload(in.Values[i])
	if !ok {
		panic(wrongType(in, i, "text"))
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

// Float returns the float that is nearest to any number.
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

// Decimal returns any finite number, exactly. A float is read as the digits that it prints as.
func (v Value) Decimal() value.Decimal {
	d, ok := v.Scalar().Decimal()
	if !ok {
		panic(wrongType(v.tuple.input(), v.index, "a finite number"))
	}
	return d
}

// Time reads a time, ISO 8601 text or a number of milliseconds since 1970, as the zero value.TimeParser does. The result
// has the value's own offset. Any other value panics with a BadRecord.
func (v Value) Time() time.Time {
	t, err := wire.ToTime(v.encoded())
	if err != nil {
		in := v.tuple.input()
		panic(host.Misuse{Err: BadRecord(misuse(in, "field %q: %v", in.Stream.Fields[v.index], err).Err)})
	}
	return t
}

// Scalar returns the value, whatever its kind, with no allocation. Its text is a view, valid as long as the tuple is.
func (v Value) Scalar() value.Scalar { return wire.ToScalar(v.encoded()) }

// Any returns a copy as nil, bool, int64, uint64 (above the int64 range only), float64, string, []byte, time.Time,
// []any or map[string]any. A struct is returned as a map, a decimal as the nearest float64, and a duration as an int64.
func (v Value) Any() any { return wire.ToAny(v.encoded()) }

// Exact is Any with each decimal as a value.Decimal, and each duration as a time.Duration.
func (v Value) Exact() any { return wire.ToExact(v.encoded()) }

// Decode replaces what target points to with a copy of the value. Struct fields are matched by name,
// or by their msgpack or json tags. A decimal is exact in a value.Decimal, and a float anywhere else. A time.Time takes
// nil, and what Time reads.
func (v Value) Decode(target any) error {
	// The library would write into a reused target's old slices, which the caller may have kept.
	if p := reflect.ValueOf(target); p.Kind() == reflect.Pointer && !p.IsNil() {
		p.Elem().SetZero()
	}
	if err := wire.Decode(v.encoded(), target); err != nil {
		in := v.tuple.input()
		return misuse(in, "field %q holds %s, which does not decode into %T: %v", in.Stream.Fields[v.index], v.Scalar().Kind(), target, err)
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
