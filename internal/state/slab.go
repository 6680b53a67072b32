package state

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"
	"math/bits"
	"unsafe"

	"github.com/galestream/gale/internal/wire"
)

// Cell is one record in memory. Unless V has a pointer, it has none.
type Cell[V any] struct {
	Value V
	// id is the key followed by the sub-key, if those fit and there is no blob. Otherwise it has four numbers: the
	// address in the arena, and the lengths of the key and of the two together.
	id   [wire.ShortSize]byte
	time int64
	// size is that of the record as it was last stored.
	size  uint32
	flags flags
	// idLen and keyLen are the lengths of what is in id, or inArena.
	idLen, keyLen uint8
}

const inArena = math.MaxUint8

func (c *Cell[V]) word(i int) uint32       { return binary.LittleEndian.Uint32(c.id[4*i:]) }
func (c *Cell[V]) setWord(i int, n uint32) { binary.LittleEndian.PutUint32(c.id[4*i:], n) }
func (c *Cell[V]) address() address        { return address{c.word(0), c.word(1)} }

func (c *Cell[V]) setAddress(at address) {
	c.setWord(0, at.block)
	c.setWord(1, at.offset)
}

func (c *Cell[V]) short() wire.Short {
	return wire.Short{Low: binary.LittleEndian.Uint64(c.id[:]), High: binary.LittleEndian.Uint64(c.id[8:])}
}

// A slot names a cell by its chunk and its place in that. The first chunks are short, so that a small table is small.
type slot uint32

const (
	chunkBits  = 10
	firstChunk = 8
)

// slab is a hash table whose cells lie in the order in which they were added. They move, and go, only in compact.
type slab[V any] struct {
	chunks [][]Cell[V]
	// index is probed linearly. An entry is 0, or one more than a slot, with bits of the hash outside slotMask.
	index    []uint32
	slotMask uint32
	// count is the number of cells, and room that for which there is memory.
	count, room int
	arena       arena
}

func (s *slab[V]) at(i slot) *Cell[V] { return &s.chunks[i>>chunkBits][i&(1<<chunkBits-1)] }

// all yields the cells that there are when it starts, oldest first.
func (s *slab[V]) all() iter.Seq2[slot, *Cell[V]] {
	return func(yield func(slot, *Cell[V]) bool) {
		for i, left := 0, s.count; left > 0; i++ {
			chunk := s.chunks[i]
			chunk = chunk[:min(len(chunk), left)]
			left -= len(chunk)
			for j := range chunk {
				if !yield(slot(i<<chunkBits|j), &chunk[j]) {
					return
				}
			}
		}
	}
}

// idOf returns a cell's key and sub-key in one. Like all that points into the slab, it is valid until compact.
func (s *slab[V]) idOf(c *Cell[V]) []byte {
	if c.idLen != inArena {
		return c.id[:c.idLen:c.idLen]
	}
	return s.arena.from(c.address())[:c.word(3):c.word(3)]
}

func (s *slab[V]) split(c *Cell[V]) (key, sub []byte) {
	id, n := s.idOf(c), uint32(c.keyLen)
	if c.idLen == inArena {
		n = c.word(2)
	}
	return id[:n:n], id[n:]
}

func (s *slab[V]) keyOf(c *Cell[V]) []byte {
	key, _ := s.split(c)
	return key
}

// blobOf returns the bytes that a cell has besides its id and its Value.
func (s *slab[V]) blobOf(c *Cell[V]) []byte {
	if c.idLen != inArena {
		return nil
	}
	return runAt(s.arena.from(c.address()), c.word(3))[c.word(3)+blobHeader:]
}

// fill sets a cell's id, and its blob to the concatenation of two parts. It leaves what the arena had for the cell
// as it is, so copying back the cell's old id undoes it.
func (s *slab[V]) fill(c *Cell[V], key, sub, blob, more []byte) {
	n := len(key) + len(sub)
	if c.idLen == inArena {
		s.arena.garbage += len(runAt(s.arena.from(c.address()), c.word(3)))
	}
	if n <= wire.ShortSize && len(blob)+len(more) == 0 {
		var id [wire.ShortSize]byte
		copy(id[copy(id[:], key):], sub)
		c.id, c.idLen, c.keyLen = id, uint8(n), uint8(len(key))
		return
	}
	at, run := s.arena.reserve(n + blobHeader + len(blob) + len(more))
	copy(run, key)
	copy(run[len(key):], sub)
	binary.LittleEndian.PutUint32(run[n:], uint32(len(blob)+len(more)))
	copy(run[n+blobHeader:], blob)
	copy(run[n+blobHeader+len(blob):], more)
	c.idLen = inArena
	c.setAddress(at)
	c.setWord(2, uint32(len(key)))
	c.setWord(3, uint32(n))
}

// home and tag use different bits of a hash, and not the lowest, which a task's keys have in common.
func (s *slab[V]) home(hash uint64) uint32 {
	return uint32(hash/wire.KeyGroups) & uint32(len(s.index)-1)
}
func (s *slab[V]) tag(hash uint64) uint32 { return uint32(hash>>32) &^ s.slotMask }

// find returns the cell with an id, or nil.
func (s *slab[V]) find(id []byte) (*Cell[V], slot) {
	if len(s.index) == 0 {
		return nil, 0
	}
	var short wire.Short
	var hash uint64
	if len(id) <= wire.ShortSize {
		short = wire.ShortOf(id)
		hash = short.Hash()
	} else {
		hash = wire.HashKey(id)
	}
	tag := s.tag(hash)
	for place := s.home(hash); s.index[place] != 0; place = (place + 1) & uint32(len(s.index)-1) {
		if entry := s.index[place] ^ tag; entry <= s.slotMask {
			c := s.at(slot(entry - 1))
			if c.idLen != inArena && int(c.idLen) == len(id) && c.short() == short || c.idLen == inArena && bytes.Equal(s.idOf(c), id) {
				return c, slot(entry - 1)
			}
		}
	}
	return nil, 0
}

// push adds a cell whose id no other has. It cannot be found until link or reindex is called.
func (s *slab[V]) push(key, sub, blob []byte) (*Cell[V], slot) {
	if s.count == s.room {
		size := firstChunk << min(len(s.chunks), chunkBits-bits.Len(firstChunk-1))
		s.chunks = append(s.chunks, make([]Cell[V], 0, size))
		s.room += size
	}
	last := len(s.chunks) - 1
	place := len(s.chunks[last])
	s.chunks[last] = s.chunks[last][:place+1]
	s.count++
	c := &s.chunks[last][place]
	s.fill(c, key, sub, blob, nil)
	return c, slot(last<<chunkBits | place)
}

// indexSize keeps a small index sparse, so that the processor predicts a lookup's branches, and a large one compact.
func indexSize(cells int) int {
	const small = 1 << 16
	if cells == 0 {
		return 0
	}
	return 1 << bits.Len(uint(max(min(4*cells, small-1), cells+cells/3, 4*firstChunk)))
}

// link makes the cell that was last pushed findable.
func (s *slab[V]) link(c *Cell[V], i slot) {
	if indexSize(s.count) > len(s.index) {
		s.reindex()
	} else {
		s.insert(c, i)
	}
}

func (s *slab[V]) insert(c *Cell[V], i slot) {
	var hash uint64
	if c.idLen != inArena {
		hash = c.short().Hash()
	} else {
		hash = wire.HashKey(s.idOf(c))
	}
	place := s.home(hash)
	for s.index[place] != 0 {
		place = (place + 1) & uint32(len(s.index)-1)
	}
	s.index[place] = s.tag(hash) | uint32(i+1)
}

func (s *slab[V]) reindex() {
	if size := indexSize(s.count); size == len(s.index) {
		clear(s.index)
	} else {
		s.index = make([]uint32, size)
	}
	// The short chunks leave gaps among the slots.
	s.slotMask = uint32(max(2*len(s.index), 16<<chunkBits) - 1)
	for i, c := range s.all() {
		s.insert(c, i)
	}
}

// compact drops the cells that have the flag, and frees the memory. The others keep their order, but not their slots.
func (s *slab[V]) compact(drop flags) {
	chunk, place, kept := 0, 0, 0
	for _, c := range s.all() {
		if c.flags&drop != 0 {
			continue
		}
		if place == len(s.chunks[chunk]) {
			chunk, place = chunk+1, 0
		}
		s.chunks[chunk][place] = *c
		place++
		kept++
	}
	if kept < s.count {
		clear(s.chunks[chunk][place:])
		s.chunks[chunk] = s.chunks[chunk][:place]
		s.room = kept - place + cap(s.chunks[chunk])
		clear(s.chunks[chunk+1:])
		s.chunks, s.count = s.chunks[:chunk+1], kept
		if kept == 0 {
			s.chunks, s.room = nil, 0
		}
		s.reindex()
	}
	s.arena.sweep(func(move func(at address, idLen uint32) address) {
		for _, c := range s.all() {
			if c.idLen == inArena {
				c.setAddress(move(c.address(), c.word(3)))
			}
		}
	})
}

// memory is the bytes that it takes, without what its values point to.
func (s *slab[V]) memory() int {
	return s.room*int(unsafe.Sizeof(Cell[V]{})) + 4*max(len(s.index), indexSize(s.count)) + s.arena.size
}

// end is after the slot of every cell, and not after that of any that is yet to be added.
func (s *slab[V]) end() slot {
	last := len(s.chunks) - 1
	if last < 0 {
		return 0
	}
	return slot(last<<chunkBits + len(s.chunks[last]))
}

// nth returns the slot of a cell by its place among all.
func (s *slab[V]) nth(n int) slot {
	chunk := 0
	for ; cap(s.chunks[chunk]) < 1<<chunkBits && n >= len(s.chunks[chunk]); chunk++ {
		n -= len(s.chunks[chunk])
	}
	return slot(chunk<<chunkBits + n)
}
