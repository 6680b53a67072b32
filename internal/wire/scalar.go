package wire

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/galestream/gale/topology/value"
)

// The extension types, which are a stored format. They are negative, as msgpack leaves the others to programs.
const (
	// A time is msgpack's timestamp. One with an offset has 16 bytes: the 12-byte form, then the offset in seconds.
	extTime int8 = -1
	// A decimal has 8 bytes if it can: an exponent of 8 bits, a sign bit, and 55 bits of coefficient. Otherwise it has
	// 19: an exponent of 16 bits, a sign byte, and 128 bits of coefficient.
	extDecimal int8 = -100
	// A duration is its nanoseconds, in 8 bytes.
	extDuration int8 = -101
)

const (
	signBit         = 1 << 55
	longDecimalSize = 19
)

func appendExt(dst []byte, code byte, ext int8) []byte { return append(dst, code, byte(ext)) }

// AppendDecimal appends a decimal.
func AppendDecimal(dst []byte, d value.Decimal) []byte {
	negative, hi, lo, exponent := d.Parts()
	var sign uint64
	if negative {
		sign = 1
	}
	if hi == 0 && lo < signBit && int(int8(exponent)) == exponent {
		return binary.BigEndian.AppendUint64(appendExt(dst, msgpcode.FixExt8, extDecimal), uint64(exponent)<<56|sign*signBit|lo)
	}
	dst = appendExt(append(dst, msgpcode.Ext8), longDecimalSize, extDecimal)
	dst = append(binary.BigEndian.AppendUint16(dst, uint16(exponent)), byte(sign))
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, hi), lo)
}

func decimalOf(body []byte) (value.Decimal, error) {
	switch len(body) {
	case 8:
		bits := binary.BigEndian.Uint64(body)
		return value.DecimalOfParts(bits&signBit != 0, 0, bits%signBit, int(int8(body[0])))
	case longDecimalSize:
		return value.DecimalOfParts(body[2] != 0, binary.BigEndian.Uint64(body[3:]), binary.BigEndian.Uint64(body[11:]), int(int16(binary.BigEndian.Uint16(body))))
	}
	return value.Decimal{}, ErrMalformed
}

// AppendDuration appends a duration.
func AppendDuration(dst []byte, d time.Duration) []byte {
	return binary.BigEndian.AppendUint64(appendExt(dst, msgpcode.FixExt8, extDuration), uint64(d))
}

// AppendTime appends a time with its value.Offset. One with none is written as the msgpack library writes it.
func AppendTime(dst []byte, t time.Time) []byte {
	seconds, nanos, offset := uint64(t.Unix()), uint64(t.Nanosecond()), value.Offset(t)
	switch {
	case offset != 0:
		dst = binary.BigEndian.AppendUint32(appendExt(dst, msgpcode.FixExt16, extTime), uint32(nanos))
		return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(dst, seconds), uint32(offset))
	case seconds >= 1<<34:
		dst = binary.BigEndian.AppendUint32(appendExt(append(dst, msgpcode.Ext8), 12, extTime), uint32(nanos))
		return binary.BigEndian.AppendUint64(dst, seconds)
	case nanos == 0 && seconds <= math.MaxUint32:
		return binary.BigEndian.AppendUint32(appendExt(dst, msgpcode.FixExt4, extTime), uint32(seconds))
	}
	return binary.BigEndian.AppendUint64(appendExt(dst, msgpcode.FixExt8, extTime), nanos<<34|seconds)
}

func timeOf(body []byte) (_ time.Time, ok bool) {
	var seconds, nanos uint64
	var offset int32
	switch len(body) {
	case 4:
		seconds = uint64(binary.BigEndian.Uint32(body))
	case 8:
		bits := binary.BigEndian.Uint64(body)
		seconds, nanos = bits%(1<<34), bits>>34
	case 16:
		offset = int32(binary.BigEndian.Uint32(body[12:]))
		fallthrough
	case 12:
		seconds, nanos = binary.BigEndian.Uint64(body[4:]), uint64(binary.BigEndian.Uint32(body))
	default:
		return time.Time{}, false
	}
	return time.Unix(int64(seconds), int64(nanos)).In(value.FixedZone(int(offset))), true
}

// ToScalar reads one value that Size has accepted. Text and bytes are a view of it.
func ToScalar(encoded []byte) value.Scalar {
	f := &forms[encoded[0]]
	body := encoded[1+f.lenBytes : len(encoded) : len(encoded)]
	switch f.kind {
	case Bool:
		return value.OfBool(encoded[0] == msgpcode.True)
	case Int:
		bits, negative := integer(encoded)
		if negative {
			return value.OfInt(int64(bits))
		}
		return value.OfUint(bits)
	case Float:
		return value.OfFloat(float(encoded))
	case String:
		return value.OfText(body)
	case Bytes:
		return value.OfBytes(body)
	case Array:
		return value.OfKind(value.KindList)
	case Map:
		return value.OfKind(value.KindMap)
	case Extension:
		return extensionOf(int8(body[0]), body[1:])
	}
	return value.Scalar{}
}

func extensionOf(ext int8, body []byte) value.Scalar {
	switch ext {
	case extDecimal:
		if d, err := decimalOf(body); err == nil {
			return value.OfDecimal(d)
		}
	case extTime:
		if t, ok := timeOf(body); ok {
			return value.OfTime(t)
		}
	case extDuration:
		if len(body) == 8 {
			return value.OfDuration(time.Duration(binary.BigEndian.Uint64(body)))
		}
	}
	return value.OfKind(value.KindOther)
}

// AppendScalar appends a value. One that stands for a list, a map or an extension has no contents, and gives nil.
func AppendScalar(dst []byte, s value.Scalar) []byte {
	text, _ := s.Text()
	switch s.Kind() {
	case value.KindText:
		return AppendString(dst, text)
	case value.KindBytes:
		return AppendBytes(dst, text)
	case value.KindBool:
		b, _ := s.Bool()
		return AppendBool(dst, b)
	case value.KindInt:
		dst, _ = appendWhole(dst, s)
		return dst
	case value.KindDecimal:
		d, _ := s.Decimal()
		return AppendDecimal(dst, d)
	case value.KindFloat:
		f, _ := s.Float()
		return AppendFloat(dst, f)
	case value.KindDuration:
		n, _ := s.Int()
		return AppendDuration(dst, time.Duration(n))
	case value.KindTime:
		t, _ := s.Time()
		return AppendTime(dst, t)
	}
	return AppendNil(dst)
}

// appendWhole appends a number as an integer, if it is one of 64 bits.
func appendWhole(dst []byte, number value.Scalar) (_ []byte, ok bool) {
	if n, ok := number.Int(); ok {
		return AppendInt(dst, n), true
	}
	if n, ok := number.Uint(); ok {
		return AppendUint(dst, n), true
	}
	return dst, false
}
