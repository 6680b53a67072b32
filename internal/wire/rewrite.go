package wire

import (
	"bytes"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/galestream/gale/topology/value"
)

// Format is the version of values. The first has no decimals, durations or offsets, and code that knows only that
// version takes them for bytes.
const Format = 2

// rewrite appends some checked values, and lets leaf write each that is no list or map, at any depth.
func rewrite(dst, values []byte, leaf func(dst, encoded []byte) []byte) []byte {
	for len(values) > 0 {
		kind, size, n := Header(values)
		if kind == Array || kind == Map {
			dst = append(dst, values[:size]...)
		} else {
			size += n
			dst = leaf(dst, values[:size])
		}
		values = values[size:]
	}
	return dst
}

// AppendFirstFormat appends some checked values with each decimal as the nearest float, each duration as an integer,
// and each time in UTC.
func AppendFirstFormat(dst, values []byte) []byte {
	return rewrite(dst, values, func(dst, encoded []byte) []byte {
		switch scalar := ToScalar(encoded); scalar.Kind() {
		case value.KindDecimal:
			f, _ := scalar.Float()
			return AppendFloat(dst, f)
		case value.KindDuration:
			n, _ := scalar.Int()
			return AppendInt(dst, n)
		case value.KindTime:
			t, _ := scalar.Time()
			return AppendTime(dst, t.UTC())
		}
		return append(dst, encoded...)
	})
}

// AppendFromKey appends a value that AppendKey has written. That does not tell a float from the decimal which prints
// as it, so both become the decimal, unless the float prints with an exponent.
func AppendFromKey(dst, key []byte) []byte {
	return rewrite(dst, key, func(dst, encoded []byte) []byte {
		if KindOf(encoded) != Float {
			return append(dst, encoded...)
		}
		f := float(encoded)
		if d, finite := value.DecimalOfFloat(f); finite && math.Abs(f) >= 1e-6 && math.Abs(f) < 1e21 {
			return AppendDecimal(dst, d)
		}
		return AppendFloat(dst, f)
	})
}

// secondFormatHeaders start the values that the first format lacks.
var secondFormatHeaders = [][]byte{
	appendExt(nil, msgpcode.FixExt8, extDecimal), appendExt([]byte{msgpcode.Ext8}, longDecimalSize, extDecimal),
	appendExt(nil, msgpcode.FixExt8, extDuration), appendExt(nil, msgpcode.FixExt16, extTime),
}

// FormatOf returns the lowest Format that has some values, which need not be checked. It looks inside lists and maps,
// and inside strings and bytes that are values themselves, as a packed tuple is.
func FormatOf(values []byte) int {
	const shortest = 2 + 8 // of the values that the first format lacks
	if len(values) < shortest {
		return 1
	}
	mayNeedSecond := slices.ContainsFunc(secondFormatHeaders, func(header []byte) bool { return bytes.Contains(values, header) })
	if mayNeedSecond && needsSecondFormat(values, 0) {
		return 2
	}
	return 1
}

func needsSecondFormat(values []byte, depth int) (needs bool) {
	for len(values) > 0 {
		kind, size, n := Header(values)
		switch body := values[size : size+n]; kind {
		case Invalid:
			return false
		case Array, Map:
			n = 0
		case Extension:
			needs = needs || slices.ContainsFunc(secondFormatHeaders, func(header []byte) bool { return bytes.HasPrefix(values, header) })
		case String, Bytes:
			// The header of a decimal is also a Hebrew letter.
			isText := utf8.Valid(body) && bytes.IndexByte(body, 0) < 0
			needs = needs || !isText && depth < MaxDepth && needsSecondFormat(body, depth+1)
		}
		values = values[size+n:]
	}
	return needs
}
