package wire

import (
	"encoding/binary"
	"math/bits"
)

// ShortSize is the most bytes that a Short holds.
const ShortSize = 16

// Short is a few bytes, padded with zeros. In this form they are copied, compared and hashed with no branch on their
// length. For words and ids the processor would often mispredict such a branch.
type Short struct{ Low, High uint64 }

var shortMasks = func() (masks [ShortSize + 1]Short) {
	for n := range masks {
		masks[n] = Short{1<<(8*n) - 1, 1<<(8*max(n-8, 0)) - 1}
	}
	return masks
}()

// FirstOf returns the first n bytes of a window.
func FirstOf(window *[ShortSize]byte, n int) Short {
	mask := &shortMasks[n]
	return Short{binary.LittleEndian.Uint64(window[:]) & mask.Low, binary.LittleEndian.Uint64(window[8:]) & mask.High}
}

// ShortOf takes at most ShortSize bytes. It may read on into their capacity, which nothing may be writing to.
func ShortOf(b []byte) Short {
	if cap(b) >= ShortSize {
		return FirstOf((*[ShortSize]byte)(b[:ShortSize]), len(b))
	}
	var padded [ShortSize]byte
	return FirstOf(&padded, copy(padded[:], b))
}

// Append is append. It copies a short value as two words if both slices have the capacity, and so may overwrite the
// spare capacity of dst. That takes no call, and no branch on the length.
func Append(dst, value []byte) []byte {
	n := len(dst)
	if len(value) > ShortSize || cap(value) < ShortSize || cap(dst)-n < ShortSize {
		return append(dst, value...)
	}
	window := [ShortSize]byte(value[:ShortSize])
	*(*[ShortSize]byte)(dst[n : n+ShortSize]) = window
	return dst[:n+len(value)]
}

// Put writes the bytes and their padding.
func (s Short) Put(window *[ShortSize]byte) {
	binary.LittleEndian.PutUint64(window[:], s.Low)
	binary.LittleEndian.PutUint64(window[8:], s.High)
}

// Hash is HashKey of the bytes: two rounds of wyhash's multiply and fold.
func (s Short) Hash() uint64 {
	high, low := bits.Mul64(s.Low^0x2d358dccaa6c78a5, s.High^0x8bb84b93962eacc9)
	high, low = bits.Mul64(low^0x4b33a62ed433d4a3, high^0x4d5a2da51de1aa47)
	return high ^ low
}
