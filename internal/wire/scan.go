package wire

import (
	"errors"
	"fmt"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// MaxDepth is how deeply the arrays and maps of one value may nest.
const MaxDepth = 64

// Reasons for which bytes are not a value.
var (
	ErrMalformed = errors.New("malformed or truncated msgpack")
	ErrTooDeep   = fmt.Errorf("the value nests more than %d levels deep, or refers to itself", MaxDepth)
)

// Kind is the type of an encoded value.
type Kind uint8

// The kinds of value.
const (
	Invalid Kind = iota
	Nil
	Bool
	Int
	Float
	String
	Bytes
	Array
	Map
	Extension
)

func (k Kind) String() string {
	return [...]string{"nothing", "nil", "a boolean", "an integer", "a float", "a string", "bytes", "a list", "a map", "an extension"}[k]
}

// form describes what follows one first byte.
type form struct {
	kind     Kind
	lenBytes uint8 // width of a length that follows the code
	fixed    uint8 // payload bytes, or children, beyond that length
}

var forms = func() (f [256]form) {
	for c := range 256 {
		switch code := byte(c); {
		case msgpcode.IsFixedNum(code):
			f[c] = form{kind: Int}
		case msgpcode.IsFixedMap(code):
			f[c] = form{kind: Map, fixed: code & msgpcode.FixedMapMask}
		case msgpcode.IsFixedArray(code):
			f[c] = form{kind: Array, fixed: code & msgpcode.FixedArrayMask}
		case msgpcode.IsFixedString(code):
			f[c] = form{kind: String, fixed: code & msgpcode.FixedStrMask}
		}
	}
	for i := range byte(3) {
		f[msgpcode.Str8+i] = form{kind: String, lenBytes: 1 << i}
		f[msgpcode.Bin8+i] = form{kind: Bytes, lenBytes: 1 << i}
		f[msgpcode.Ext8+i] = form{kind: Extension, lenBytes: 1 << i, fixed: 1}
	}
	for i := range byte(2) {
		f[msgpcode.False+i] = form{kind: Bool}
		f[msgpcode.Float+i] = form{kind: Float, fixed: 4 << i}
		f[msgpcode.Array16+i] = form{kind: Array, lenBytes: 2 << i}
		f[msgpcode.Map16+i] = form{kind: Map, lenBytes: 2 << i}
	}
	for i := range byte(4) {
		f[msgpcode.Uint8+i] = form{kind: Int, fixed: 1 << i}
		f[msgpcode.Int8+i] = form{kind: Int, fixed: 1 << i}
	}
	for i := range byte(5) {
		f[msgpcode.FixExt1+i] = form{kind: Extension, fixed: 1 + 1<<i}
	}
	f[msgpcode.Nil] = form{kind: Nil}
	return f
}()

var fixedSizes = func() (sizes [256]uint8) {
	for code, f := range forms {
		if f.kind != Invalid && f.kind != Array && f.kind != Map && f.lenBytes == 0 {
			sizes[code] = 1 + f.fixed
		}
	}
	return sizes
}()

// FixedSize returns the size of a value whose first byte gives it, and else 0.
func FixedSize(first byte) int { return int(fixedSizes[first]) }

// KindOf returns the kind of the value that starts b.
func KindOf(b []byte) Kind {
	if len(b) == 0 {
		return Invalid
	}
	return forms[b[0]].kind
}

// Header reads the header that starts b. It returns the header's size and the number of payload
// bytes, elements or pairs that follow, which is never more than the bytes that are left.
func Header(b []byte) (kind Kind, size, n int) {
	if len(b) == 0 {
		return Invalid, 0, 0
	}
	f := &forms[b[0]]
	size = 1 + int(f.lenBytes)
	if size > len(b) {
		return Invalid, 0, 0
	}
	var length uint64
	for _, c := range b[1:size] {
		length = length<<8 | uint64(c)
	}
	length += uint64(f.fixed)
	if length > uint64(len(b)-size) {
		return Invalid, 0, 0
	}
	return f.kind, size, int(length)
}

// Size checks the value that starts b and returns its size in bytes. What passes is safe to hand to
// the msgpack library, which trusts declared lengths and recurses without limit.
func Size(b []byte) (int, error) {
	if len(b) > 0 {
		if n := FixedSize(b[0]); n > 0 && n <= len(b) {
			return n, nil
		}
	}
	return sizeAt(b, 0)
}

func sizeAt(b []byte, depth int) (int, error) {
	kind, size, n := Header(b)
	switch kind {
	case Invalid:
		return 0, ErrMalformed
	case Map:
		n *= 2
	case Array:
	default:
		return size + n, nil
	}
	if depth == MaxDepth {
		return 0, ErrTooDeep
	}
	for range n {
		child, err := sizeAt(b[size:], depth+1)
		if err != nil {
			return 0, err
		}
		size += child
	}
	return size, nil
}

// Cut splits the first value off b, which must hold values that were checked or made by this package.
func Cut(b []byte) (value, rest []byte) {
	n, _ := Size(b)
	return b[:n], b[n:]
}

// At returns one of the values in b, which must be as Cut needs them, and those after it.
func At(b []byte, index int) (value, rest []byte) {
	for ; ; index-- {
		n := FixedSize(b[0])
		if n == 0 {
			n, _ = sizeAt(b, 0)
		}
		if index == 0 {
			return b[:n], b[n:]
		}
		b = b[n:]
	}
}

// Split cuts b into its n values, which must be as Cut needs them.
func Split(b []byte, n int) [][]byte {
	values := make([][]byte, n)
	for i := range values {
		values[i], b = Cut(b)
	}
	return values
}

// Holds reports whether b is exactly n valid values.
func Holds(b []byte, n int) bool {
	for range n {
		size, err := Size(b)
		if err != nil {
			return false
		}
		b = b[size:]
	}
	return len(b) == 0
}
