package state

import "encoding/binary"

// An arena's blocks grow from the first size to the second. A longer run of bytes has a block to itself.
const (
	minBlock = 256
	maxBlock = 256 << 10
)

// arena holds runs of bytes in a few large blocks, so that the collector has next to nothing to follow. A run never
// changes, and moves only in sweep.
type arena struct {
	blocks [][]byte
	// tail is the block that is being filled, and vacant lists the places in blocks that are free.
	tail   uint32
	vacant []uint32
	// size is that of the blocks. garbage is the bytes that have been given up since the last sweep.
	size, garbage int
}

// address is where a run starts.
type address struct{ block, offset uint32 }

func (a *arena) from(at address) []byte { return a.blocks[at.block][at.offset:] }

// A run is a cell's id, the length of its blob in so many bytes, and the blob.
const blobHeader = 4

// runAt returns the run that some bytes start with.
func runAt(from []byte, idLen uint32) []byte {
	end := idLen + blobHeader + binary.LittleEndian.Uint32(from[idLen:])
	return from[:end:end]
}

// reserve returns a new run of n bytes, to be filled in.
func (a *arena) reserve(n int) (address, []byte) {
	block := a.tail
	switch {
	case n > maxBlock/8:
		block = a.addBlock(n)
	case len(a.blocks) == 0 || cap(a.blocks[block])-len(a.blocks[block]) < n:
		block = a.addBlock(max(n, min(max(a.size/2, minBlock), maxBlock)))
		a.tail = block
	}
	offset := len(a.blocks[block])
	a.blocks[block] = a.blocks[block][:offset+n]
	return address{block, uint32(offset)}, a.blocks[block][offset:]
}

func (a *arena) addBlock(size int) uint32 {
	if len(a.vacant) == 0 {
		a.vacant = append(a.vacant, uint32(len(a.blocks)))
		a.blocks = append(a.blocks, nil)
	}
	block := a.vacant[len(a.vacant)-1]
	a.vacant = a.vacant[:len(a.vacant)-1]
	a.blocks[block] = make([]byte, 0, size)
	a.size += size
	return block
}

// sweep frees the blocks that are more than a quarter garbage. runs must pass each run that is in use to its
// argument, and keep the address that it gets back.
func (a *arena) sweep(runs func(func(at address, idLen uint32) address)) {
	a.garbage = 0
	if a.size == 0 {
		return
	}
	used := make([]int, len(a.blocks))
	runs(func(at address, idLen uint32) address {
		used[at.block] += len(runAt(a.from(at), idLen))
		return at
	})
	sparse := make([][]byte, len(a.blocks))
	for i, block := range a.blocks {
		if 4*used[i] < 3*len(block) {
			sparse[i], a.blocks[i] = block, nil
			a.size -= cap(block)
		}
	}
	runs(func(at address, idLen uint32) address {
		if sparse[at.block] == nil {
			return at
		}
		old := runAt(sparse[at.block][at.offset:], idLen)
		moved, run := a.reserve(len(old))
		copy(run, old)
		return moved
	})
	for i, block := range sparse {
		if block != nil {
			a.vacant = append(a.vacant, uint32(i))
		}
	}
}
