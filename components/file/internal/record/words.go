package record

import (
	"encoding/binary"
	"math/bits"
)

// The functions here look at eight bytes at a time. Over a short way that is quicker than package bytes.

// The lowest and the highest bit of each of eight bytes.
const (
	lowBits  = 0x0101010101010101
	highBits = 0x80 * lowBits
)

// zeros has the high bit of each byte that is 0.
func zeros(word uint64) uint64 { return ^(word&^highBits + 0x7f*lowBits | word) & highBits }

// indexFrom returns the first index from i on that has a byte, or else the length.
func indexFrom(text []byte, i int, c byte) int {
	for ; i+8 <= len(text); i += 8 {
		if found := zeros(binary.LittleEndian.Uint64(text[i:]) ^ uint64(c)*lowBits); found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(text) && text[i] != c {
		i++
	}
	return i
}

// splitUnquoted is a shortcut of add, for the first line of a row. If it reports true, that is the whole row, and no add
// may follow.
func (c *cells) splitUnquoted(line []byte, delimiter byte) bool {
	if len(line) < 8 || c.spaced {
		return false
	}
	values, start, odd := c.values, 0, uint64(0)
	for i := 0; i < len(line); i += 8 {
		// The last word overlaps the one before.
		from := min(i, len(line)-8)
		word := binary.LittleEndian.Uint64(line[from:])
		if zeros(word^'"'*lowBits) != 0 {
			return false
		}
		odd |= word | (word - lowBits)
		for found := zeros(word^uint64(delimiter)*lowBits) >> (8 * (i - from) & 63); found != 0; found &= found - 1 {
			end := i + bits.TrailingZeros64(found)/8
			values = append(values, span{start, end})
			start = end + 1
		}
	}
	c.text, c.isASCII = line, odd&highBits == 0
	values = append(values, span{start, len(line)})
	c.values = values
	return true
}
