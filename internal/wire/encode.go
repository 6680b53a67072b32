// Package wire reads and writes the msgpack values that tuples are made of.
//
// Scalars are handled here without reflection or allocation, and the msgpack library handles structs and typed
// collections. Spouts and bolts do not need this package: they use the accessors in package topology.
package wire

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/galestream/gale/topology/value"
)

// AppendNil appends a nil.
func AppendNil(dst []byte) []byte { return append(dst, msgpcode.Nil) }

// AppendBool appends a boolean.
func AppendBool(dst []byte, v bool) []byte {
	if v {
		return append(dst, msgpcode.True)
	}
	return append(dst, msgpcode.False)
}

// AppendInt appends an integer in its shortest form.
func AppendInt(dst []byte, v int64) []byte {
	switch {
	case v >= 0:
		return AppendUint(dst, uint64(v))
	case v >= -32:
		return append(dst, byte(v))
	case v >= math.MinInt8:
		return append(dst, msgpcode.Int8, byte(v))
	case v >= math.MinInt16:
		return binary.BigEndian.AppendUint16(append(dst, msgpcode.Int16), uint16(v))
	case v >= math.MinInt32:
		return binary.BigEndian.AppendUint32(append(dst, msgpcode.Int32), uint32(v))
	}
	return binary.BigEndian.AppendUint64(append(dst, msgpcode.Int64), uint64(v))
}

// AppendUint appends an integer in its shortest form.
func AppendUint(dst []byte, v uint64) []byte {
	switch {
	case v <= math.MaxInt8:
		return append(dst, byte(v))
	case v <= math.MaxUint8:
		return append(dst, msgpcode.Uint8, byte(v))
	case v <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(dst, msgpcode.Uint16), uint16(v))
	case v <= math.MaxUint32:
		return binary.BigEndian.AppendUint32(append(dst, msgpcode.Uint32), uint32(v))
	}
	return binary.BigEndian.AppendUint64(append(dst, msgpcode.Uint64), v)
}

// AppendFloat appends a 64-bit floating-point number.
func AppendFloat(dst []byte, v float64) []byte {
	return binary.BigEndian.AppendUint64(append(dst, msgpcode.Double), math.Float64bits(v))
}

// AppendString appends text.
func AppendString[T string | []byte](dst []byte, v T) []byte {
	if len(v) < 32 {
		return append(append(dst, msgpcode.FixedStrLow|byte(len(v))), v...)
	}
	return append(appendLength(dst, msgpcode.Str8, len(v)), v...)
}

// AppendBytes appends binary data.
func AppendBytes(dst, v []byte) []byte {
	return append(appendLength(dst, msgpcode.Bin8, len(v)), v...)
}

// appendLength writes the header of a type whose 8, 16 and 32-bit forms have consecutive codes.
func appendLength(dst []byte, code8 byte, n int) []byte {
	switch {
	case n <= math.MaxUint8:
		return append(dst, code8, byte(n))
	case n <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(dst, code8+1), uint16(n))
	}
	return binary.BigEndian.AppendUint32(append(dst, code8+2), uint32(n))
}

// AppendArrayHeader announces an array of n values.
func AppendArrayHeader(dst []byte, n int) []byte {
	if n < 16 {
		return append(dst, msgpcode.FixedArrayLow|byte(n))
	}
	return binary.BigEndian.AppendUint32(append(dst, msgpcode.Array32), uint32(n))
}

func appendMapHeader(dst []byte, n int) []byte {
	if n < 16 {
		return append(dst, msgpcode.FixedMapLow|byte(n))
	}
	return binary.BigEndian.AppendUint32(append(dst, msgpcode.Map32), uint32(n))
}

// AppendAny appends any value that the msgpack library can encode. After an error it returns dst unchanged.
func AppendAny(dst []byte, v any) ([]byte, error) {
	buf, err := appendAt(dst, v, 0)
	if kind := KindOf(buf[len(dst):]); err == nil && (kind == Array || kind == Map) {
		_, err = Size(buf[len(dst):])
	}
	if err != nil {
		return dst, err
	}
	return buf, nil
}

func appendAt(dst []byte, item any, depth int) ([]byte, error) {
	if depth > MaxDepth {
		return dst, ErrTooDeep
	}
	switch v := item.(type) {
	case string:
		return AppendString(dst, v), nil
	case int:
		return AppendInt(dst, int64(v)), nil
	case int64:
		return AppendInt(dst, v), nil
	case float64:
		return AppendFloat(dst, v), nil
	case []byte:
		return AppendBytes(dst, v), nil
	case bool:
		return AppendBool(dst, v), nil
	case nil:
		return AppendNil(dst), nil
	case int8:
		return AppendInt(dst, int64(v)), nil
	case int16:
		return AppendInt(dst, int64(v)), nil
	case int32:
		return AppendInt(dst, int64(v)), nil
	case uint:
		return AppendUint(dst, uint64(v)), nil
	case uint8:
		return AppendUint(dst, uint64(v)), nil
	case uint16:
		return AppendUint(dst, uint64(v)), nil
	case uint32:
		return AppendUint(dst, uint64(v)), nil
	case uint64:
		return AppendUint(dst, v), nil
	case float32:
		return binary.BigEndian.AppendUint32(append(dst, msgpcode.Float), math.Float32bits(v)), nil
	case value.Decimal:
		return AppendDecimal(dst, v), nil
	case value.Scalar:
		return AppendScalar(dst, v), nil
	case time.Time:
		return AppendTime(dst, v), nil
	case time.Duration:
		return AppendDuration(dst, v), nil
	case []any:
		return appendList(dst, v, depth)
	case map[string]any:
		return appendMap(dst, v, depth)
	}
	return appendByReflection(dst, item)
}

func appendList(dst []byte, list []any, depth int) (_ []byte, err error) {
	if list == nil {
		return AppendNil(dst), nil
	}
	dst = AppendArrayHeader(dst, len(list))
	for i := 0; i < len(list) && err == nil; i++ {
		dst, err = appendAt(dst, list[i], depth+1)
	}
	return dst, err
}

func appendMap(dst []byte, entries map[string]any, depth int) (_ []byte, err error) {
	if entries == nil {
		return AppendNil(dst), nil
	}
	dst = appendMapHeader(dst, len(entries))
	for key, item := range entries {
		dst, err = appendAt(AppendString(dst, key), item, depth+1)
		if err != nil {
			break
		}
	}
	return dst, err
}
