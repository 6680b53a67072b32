package state

import (
	"bytes"
	"slices"

	"github.com/galestream/gale/internal/wire"
)

// A rank has a cell's key group, more bits of its key's hash, and then its slot. The hash is the same in all panes, so
// the panes of a window merge with no lookups.
type rank uint64

const groupShift = 52

func rankOf(key []byte, i slot) rank {
	hash := Hash(key)
	return rank(hash<<groupShift | hash>>44<<32 | uint64(i))
}

func (r rank) slot() slot    { return slot(r) }
func (r rank) hash() uint32  { return uint32(r >> 32) }
func (r rank) group() uint16 { return uint16(r >> groupShift) }

// firstHash is the least hash of a rank in a key group.
func firstHash(group uint16) uint32 { return uint32(group) << (groupShift - 32) }

// rankIndex has the ranks of a table's cells, by key group. Of those from the slot end on, it lacks the ones that have
// been fetched from the disk. If there are others it is stale.
type rankIndex struct {
	ranks []rank
	end   slot
	stale bool
	// read keeps the compiler from leaving out the reads of warm.
	read flags
}

// source is a pane of any type, as a closing window reads it.
type source interface {
	info() *partInfo
	// ranked returns the ranks of the cells in some key groups. Of what a key has on the disk, it may have only one cell.
	ranked(Groups) []rank
	// keyAt returns a cell's key, and whether it is live.
	keyAt(slot) ([]byte, bool)
	spellingAt(slot) []byte
}

func (t *Cells[V]) keyAt(i slot) ([]byte, bool) {
	c := t.at(i)
	return t.keyOf(c), c.flags&live != 0
}

func (t *Cells[V]) spellingAt(i slot) []byte { return t.spellingOf(t.at(i)) }

func (t *Cells[V]) ranked(groups Groups) []rank {
	index := &t.ranks
	if index.stale {
		*index = rankIndex{ranks: make([]rank, 0, t.count), end: t.end()}
		for i, c := range t.all() {
			index.ranks = append(index.ranks, rankOf(t.keyOf(c), i))
		}
		index.ranks = sortedByGroup(index.ranks)
		t.settleLater()
	}
	byGroup := func(r rank, group uint16) int { return int(r.group()) - int(group) }
	from, _ := slices.BinarySearchFunc(index.ranks, groups.From, byGroup)
	to, _ := slices.BinarySearchFunc(index.ranks, groups.To, byGroup)
	ranks := index.ranks[from:to:to]
	var found *Cell[V]
	t.store.mustRead(t.name, t.scanDisk(t.disk.group(groups.From), t.disk.group(groups.To), false, func(r diskRecord) bool {
		if found != nil && bytes.Equal(t.keyOf(found), r.Key) {
			return true
		}
		c, i := t.find(t.idFor(r.Key, r.Sub))
		if c == nil {
			c, i = t.admit(r)
		}
		if c.flags&live != 0 {
			found = c
		}
		if i >= index.end {
			ranks = append(ranks, rankOf(r.Key, i))
		}
		return true
	}))
	t.warm(ranks)
	return ranks
}

// warm brings cells into the processor's cache. A loop that does nothing else waits for many at once, and the merge
// would wait for each in turn.
func (t *Cells[V]) warm(ranks []rank) {
	var read flags
	for _, r := range ranks {
		read |= t.at(r.slot()).flags
	}
	t.ranks.read = read
}

// sortedByGroup may reuse its argument.
func sortedByGroup(ranks []rank) []rank {
	if len(ranks) < wire.KeyGroups/8 {
		slices.Sort(ranks)
		return ranks
	}
	ends := make([]int, wire.KeyGroups+1)
	for _, r := range ranks {
		ends[r.group()+1]++
	}
	for g := range wire.KeyGroups {
		ends[g+1] += ends[g]
	}
	sorted := make([]rank, len(ranks))
	for _, r := range ranks {
		sorted[ends[r.group()]] = r
		ends[r.group()]++
	}
	return sorted
}
