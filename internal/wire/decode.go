package wire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// Every function here takes exactly one value that Size has accepted.

// Payload returns a view of a string's or a binary value's bytes.
func Payload(value []byte) ([]byte, bool) {
	f := forms[value[0]]
	return value[1+f.lenBytes : len(value) : len(value)], f.kind == String || f.kind == Bytes
}

// integer returns an integer's bits, and whether they are to be read as a negative int64.
func integer(value []byte) (bits uint64, negative bool) {
	code := value[0]
	if len(value) == 1 {
		return uint64(int8(code)), int8(code) < 0
	}
	negative = code >= msgpcode.Int8 && int8(value[1]) < 0
	if negative {
		bits = math.MaxUint64
	}
	for _, c := range value[1:] {
		bits = bits<<8 | uint64(c)
	}
	return bits, negative
}

func float(value []byte) float64 {
	if value[0] == msgpcode.Float {
		return float64(math.Float32frombits(binary.BigEndian.Uint32(value[1:])))
	}
	return math.Float64frombits(binary.BigEndian.Uint64(value[1:]))
}

// ToInt reads any number that is exactly an int64.
func ToInt(value []byte) (int64, bool) {
	switch KindOf(value) {
	case Int:
		bits, negative := integer(value)
		return int64(bits), negative || bits <= math.MaxInt64
	case Float:
		f := float(value)
		return int64(f), f == math.Trunc(f) && f >= -(1<<63) && f < 1<<63
	}
	return 0, false
}

// ToUint reads any number that is exactly a uint64.
func ToUint(value []byte) (uint64, bool) {
	switch KindOf(value) {
	case Int:
		bits, negative := integer(value)
		return bits, !negative
	case Float:
		f := float(value)
		return uint64(f), f == math.Trunc(f) && f >= 0 && f < 1<<64
	}
	return 0, false
}

// ToFloat reads any number.
func ToFloat(value []byte) (float64, bool) {
	switch KindOf(value) {
	case Int:
		bits, negative := integer(value)
		if negative {
			return float64(int64(bits)), true
		}
		return float64(bits), true
	case Float:
		return float(value), true
	}
	return 0, false
}

// ToBool reads a boolean.
func ToBool(value []byte) (v, ok bool) {
	return value[0] == msgpcode.True, KindOf(value) == Bool
}

// maxMillis is the end of the year 9999.
const maxMillis = 253402300800000

// ToMillis reads a time, a number of milliseconds since 1970, or RFC 3339 text, as milliseconds.
func ToMillis(value []byte) (ms int64, ok bool) {
	var t time.Time
	switch KindOf(value) {
	case Int, Float:
		f, _ := ToFloat(value)
		return int64(math.Floor(f)), math.Abs(f) < maxMillis
	case String:
		text, _ := Payload(value)
		ok = t.UnmarshalText(text) == nil
	case Extension:
		t, ok = ToAny(value).(time.Time)
	}
	return t.UnixMilli(), ok && max(t.Unix(), -t.Unix()) < maxMillis/1000
}

// ToAny returns a copy of the value as nil, bool, int64, uint64 (above the int64 range only), float64,
// string, []byte, time.Time (in UTC), []any or map[string]any. Map keys that are not strings are
// printed, and an extension that the library does not know is returned as its bytes.
func ToAny(value []byte) any {
	kind, size, n := Header(value)
	body := value[size:]
	switch kind {
	case Bool:
		return value[0] == msgpcode.True
	case Int:
		bits, negative := integer(value)
		if negative || bits <= math.MaxInt64 {
			return int64(bits)
		}
		return bits
	case Float:
		return float(value)
	case String:
		return string(body)
	case Bytes:
		return append([]byte{}, body...)
	case Array:
		list := make([]any, n)
		for i := range list {
			value, body = Cut(body)
			list[i] = ToAny(value)
		}
		return list
	case Map:
		entries := make(map[string]any, n)
		for range n {
			var key []byte
			key, body = Cut(body)
			value, body = Cut(body)
			entries[fmt.Sprint(ToAny(key))] = ToAny(value)
		}
		return entries
	case Extension:
		var decoded any
		if Decode(value, &decoded) != nil {
			return append([]byte{}, body...)
		}
		if t, ok := decoded.(time.Time); ok {
			return t.UTC()
		}
		return decoded
	}
	return nil
}

// Decode fills what target points to, by the library's rules.
func Decode(value []byte, target any) error {
	dec := msgpack.GetDecoder()
	defer msgpack.PutDecoder(dec)
	dec.Reset(bytes.NewReader(value))
	dec.SetCustomStructTag("json")
	return dec.Decode(target)
}
