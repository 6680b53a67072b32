package wire

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
	"github.com/zeebo/xxh3"

	"github.com/galestream/gale/topology/value"
)

// KeyGroups is the number of groups that keys hash into. Tasks own ranges of groups. Together with
// AppendKey and HashKey it is a stored format, and cannot change.
const KeyGroups = 1 << 12

// AppendKey appends the canonical form of one checked value, which is itself a valid value. Equal
// values get equal bytes: every header is the shortest, a whole number is an integer whatever type
// carried it, and maps are sorted.
func AppendKey(dst, encoded []byte) []byte {
	kind, size, n := Header(encoded)
	body := encoded[size:]
	switch kind {
	case String:
		return AppendString(dst, body)
	case Bytes:
		return AppendBytes(dst, body)
	case Int, Float:
		if v, ok := ToInt(encoded); ok {
			return AppendInt(dst, v)
		}
		if v, ok := ToUint(encoded); ok {
			return AppendUint(dst, v)
		}
		if v := float(encoded); !math.IsNaN(v) {
			return AppendFloat(dst, v)
		}
		return AppendFloat(dst, math.NaN())
	case Extension:
		return appendExtensionKey(dst, encoded)
	case Array:
		dst = AppendArrayHeader(dst, n)
		for range n {
			encoded, body = Cut(body)
			dst = AppendKey(dst, encoded)
		}
		return dst
	case Map:
		pairs := make([][]byte, n)
		for i := range pairs {
			for range 2 {
				encoded, body = Cut(body)
				pairs[i] = AppendKey(pairs[i], encoded)
			}
		}
		slices.SortFunc(pairs, bytes.Compare)
		dst = binary.BigEndian.AppendUint32(append(dst, msgpcode.Map32), uint32(n))
		return append(dst, slices.Concat(pairs...)...)
	}
	return append(dst, encoded...)
}

// appendExtensionKey writes a time as its instant. A decimal is written as the float that prints as it, if there is
// one, so that it is the same key as that float.
func appendExtensionKey(dst, encoded []byte) []byte {
	scalar := ToScalar(encoded)
	if t, ok := scalar.Time(); ok {
		return AppendTime(dst, t.UTC())
	}
	d, ok := scalar.Decimal()
	if !ok {
		return append(dst, encoded...)
	}
	// A fraction of up to 15 digits always has such a float, which is much quicker to make than to print.
	if _, hi, lo, exponent := d.Parts(); hi == 0 && lo < 1e15 && exponent < 0 && exponent > -300 {
		if f := d.Float(); f != math.Trunc(f) {
			return AppendFloat(dst, f)
		}
	}
	if whole, ok := appendWhole(dst, scalar); ok {
		return whole
	}
	f := d.Float()
	if order, _ := value.Compare(scalar, value.OfFloat(f)); order == 0 {
		return AppendFloat(dst, f)
	}
	return AppendDecimal(dst, d.Trim())
}

// IsShortString reports whether a value is a string of under 32 bytes in canonical form, which lets the
// commonest keys skip AppendKey.
func IsShortString(encoded []byte) bool { return encoded[0]&0xe0 == msgpcode.FixedStrLow }

// HashKey hashes a key: the canonical forms of its fields, one after another.
func HashKey(key []byte) uint64 {
	if len(key) <= ShortSize {
		return ShortOf(key).Hash()
	}
	return xxh3.Hash(key)
}

// Owner returns which of n tasks owns the key group of a hash.
func Owner(hash uint64, n int) int { return int(hash % KeyGroups * uint64(n) / KeyGroups) }
