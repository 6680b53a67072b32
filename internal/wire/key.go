package wire

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
	"github.com/zeebo/xxh3"
)

// KeyGroups is the number of groups that keys hash into. Tasks own ranges of groups. Together with
// AppendKey and HashKey it is a stored format, and cannot change.
const KeyGroups = 1 << 12

// AppendKey appends the canonical form of one checked value, which is itself a valid value. Equal
// values get equal bytes: every header is the shortest, a whole number is an integer whatever type
// carried it, and maps are sorted.
func AppendKey(dst, value []byte) []byte {
	kind, size, n := Header(value)
	body := value[size:]
	switch kind {
	case String:
		return AppendString(dst, body)
	case Bytes:
		return AppendBytes(dst, body)
	case Int, Float:
		if v, ok := ToInt(value); ok {
			return AppendInt(dst, v)
		}
		if v, ok := ToUint(value); ok {
			return AppendUint(dst, v)
		}
		if v := float(value); !math.IsNaN(v) {
			return AppendFloat(dst, v)
		}
		return AppendFloat(dst, math.NaN())
	case Array:
		dst = AppendArrayHeader(dst, n)
		for range n {
			value, body = Cut(body)
			dst = AppendKey(dst, value)
		}
		return dst
	case Map:
		pairs := make([][]byte, n)
		for i := range pairs {
			for range 2 {
				value, body = Cut(body)
				pairs[i] = AppendKey(pairs[i], value)
			}
		}
		slices.SortFunc(pairs, bytes.Compare)
		dst = binary.BigEndian.AppendUint32(append(dst, msgpcode.Map32), uint32(n))
		return append(dst, slices.Concat(pairs...)...)
	}
	return append(dst, value...)
}

// IsShortString reports whether value is a string of under 32 bytes in canonical form, which lets the
// commonest keys skip AppendKey.
func IsShortString(value []byte) bool { return value[0]&0xe0 == msgpcode.FixedStrLow }

// HashKey hashes a key: the canonical forms of its fields, one after another.
func HashKey(key []byte) uint64 {
	if len(key) <= ShortSize {
		return ShortOf(key).Hash()
	}
	return xxh3.Hash(key)
}

// Owner returns which of n tasks owns the key group of a hash.
func Owner(hash uint64, n int) int { return int(hash % KeyGroups * uint64(n) / KeyGroups) }
