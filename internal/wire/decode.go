package wire

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/galestream/gale/topology/value"
)

// Every function here takes exactly one value that Size has accepted.

// Payload returns a view of a string's or a binary value's bytes.
func Payload(encoded []byte) ([]byte, bool) {
	f := &forms[encoded[0]]
	return encoded[1+f.lenBytes : len(encoded) : len(encoded)], f.kind == String || f.kind == Bytes
}

// integer returns an integer's bits, and whether they are to be read as a negative int64.
func integer(encoded []byte) (bits uint64, negative bool) {
	code := encoded[0]
	if len(encoded) == 1 {
		return uint64(int8(code)), int8(code) < 0
	}
	negative = code >= msgpcode.Int8 && int8(encoded[1]) < 0
	if len(encoded) == 9 {
		return binary.BigEndian.Uint64(encoded[1:]), negative
	}
	if negative {
		bits = math.MaxUint64
	}
	for _, c := range encoded[1:] {
		bits = bits<<8 | uint64(c)
	}
	return bits, negative
}

func float(encoded []byte) float64 {
	if encoded[0] == msgpcode.Float {
		return float64(math.Float32frombits(binary.BigEndian.Uint32(encoded[1:])))
	}
	return math.Float64frombits(binary.BigEndian.Uint64(encoded[1:]))
}

// ToInt reads any number that is exactly an int64.
func ToInt(encoded []byte) (int64, bool) {
	switch KindOf(encoded) {
	case Int:
		bits, negative := integer(encoded)
		return int64(bits), negative || bits <= math.MaxInt64
	case Float:
		f := float(encoded)
		return int64(f), f == math.Trunc(f) && f >= -(1<<63) && f < 1<<63
	case Extension:
		return ToScalar(encoded).Int()
	}
	return 0, false
}

// ToUint reads any number that is exactly a uint64.
func ToUint(encoded []byte) (uint64, bool) {
	switch KindOf(encoded) {
	case Int:
		bits, negative := integer(encoded)
		return bits, !negative
	case Float:
		f := float(encoded)
		return uint64(f), f == math.Trunc(f) && f >= 0 && f < 1<<64
	case Extension:
		return ToScalar(encoded).Uint()
	}
	return 0, false
}

// ToFloat reads any number.
func ToFloat(encoded []byte) (float64, bool) {
	switch KindOf(encoded) {
	case Int:
		bits, negative := integer(encoded)
		if negative {
			return float64(int64(bits)), true
		}
		return float64(bits), true
	case Float:
		return float(encoded), true
	case Extension:
		return ToScalar(encoded).Float()
	}
	return 0, false
}

// ToBool reads a boolean.
func ToBool(encoded []byte) (v, ok bool) {
	return encoded[0] == msgpcode.True, KindOf(encoded) == Bool
}

// ToTime reads a time, or text or a number as one, by the default rules of value.TimeParser.
func ToTime(encoded []byte) (time.Time, error) {
	if millis, ok := PlainMillis(encoded); ok {
		return time.UnixMilli(millis).UTC(), nil
	}
	return new(value.TimeParser).Parse(ToScalar(encoded))
}

// PlainMillis reads the commonest form of a time, which is described at value.IsPlainMillis.
func PlainMillis(encoded []byte) (millis int64, ok bool) {
	if len(encoded) != 9 || encoded[0] != msgpcode.Uint64 && encoded[0] != msgpcode.Int64 {
		return 0, false
	}
	n := binary.BigEndian.Uint64(encoded[1:])
	return int64(n), value.IsPlainMillis(n)
}

// ToExact returns a copy of the value in the types of value.Scalar.Any, or as []any or map[string]any of those. Map keys
// that are not strings are printed, and an extension that the library does not know is returned as its bytes.
func ToExact(encoded []byte) any { return toGo(encoded, value.Scalar.Any) }

// ToAny is ToExact with a decimal as a float64, and a duration as an int64.
func ToAny(encoded []byte) any { return toGo(encoded, inexact) }

func inexact(s value.Scalar) (v any) {
	switch s.Kind() {
	case value.KindDecimal:
		v, _ = s.Float()
	case value.KindDuration:
		v, _ = s.Int()
	default:
		v = s.Any()
	}
	return v
}

func toGo(encoded []byte, leaf func(value.Scalar) any) any {
	scalar := ToScalar(encoded)
	if scalar.Kind() < value.KindList {
		return leaf(scalar)
	}
	kind, size, n := Header(encoded)
	body := encoded[size:]
	switch kind {
	case Array:
		list := make([]any, n)
		for i := range list {
			encoded, body = Cut(body)
			list[i] = toGo(encoded, leaf)
		}
		return list
	case Map:
		entries := make(map[string]any, n)
		for range n {
			var key []byte
			key, body = Cut(body)
			encoded, body = Cut(body)
			entries[fmt.Sprint(toGo(key, leaf))] = toGo(encoded, leaf)
		}
		return entries
	}
	var decoded any
	if Decode(encoded, &decoded) != nil {
		return append([]byte{}, body...)
	}
	return decoded
}
