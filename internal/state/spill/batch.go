package spill

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
)

// batch holds entries until they are sorted.
type batch struct {
	data    []byte
	entries []entry
	// shared is the length of the prefix that all the keys have.
	shared int
}

// entry is a key and then its value, in a batch's data.
type entry struct {
	// head is the first bytes of the key after the shared prefix, which decide most comparisons.
	head           uint64
	at, value, end uint32
}

const entrySize = 24

func (b *batch) size() int { return len(b.data) + entrySize*len(b.entries) }

func (b *batch) reset() { b.data, b.entries = b.data[:0], b.entries[:0] }

func (b *batch) add(key, value []byte) {
	if len(b.entries) == 0 {
		b.shared = len(key)
	}
	at := len(b.data)
	b.data = append(append(b.data, key...), value...)
	b.entries = append(b.entries, entry{at: uint32(at), value: uint32(at + len(key)), end: uint32(len(b.data))})
	for !bytes.HasPrefix(key, b.data[:b.shared]) {
		b.shared--
	}
}

func (b *batch) key(e entry) []byte { return b.data[e.at:e.value] }

// sorted yields the entries in the order of their keys.
func (b *batch) sorted(yield func(key, value []byte) bool) {
	for i, e := range b.entries {
		var head [8]byte
		copy(head[:], b.key(e)[b.shared:])
		b.entries[i].head = binary.BigEndian.Uint64(head[:])
	}
	slices.SortFunc(b.entries, func(x, y entry) int {
		if x.head != y.head {
			return cmp.Compare(x.head, y.head)
		}
		return bytes.Compare(b.key(x), b.key(y))
	})
	for _, e := range b.entries {
		if !yield(b.key(e), b.data[e.value:e.end]) {
			return
		}
	}
}
