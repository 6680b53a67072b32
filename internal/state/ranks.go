package state

import (
	"bytes"
	"slices"

	"github.com/galestream/gale/internal/wire"
)

// A rank orders the cells of all panes alike: it has a key's group, more bits of its hash, and then the cell's slot.
// So the panes of a window merge with no lookups.
type rank uint64

const groupShift = 52

func rankOf(key []byte, i slot) rank {
	hash := Hash(key)
	return rank(hash<<groupShift | hash>>44<<32 | uint64(i))
}

func (r rank) slot() slot    { return slot(r) }
func (r rank) hash() uint32  { return uint32(r >> 32) }
func (r rank) group() uint16 { return uint16(r >> groupShift) }

// rankIndex has the ranks of a table's cells, in order. Of those from the slot end on, it lacks the ones that have been
// fetched from the disk. If there are others it is stale.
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
	// ranked returns the ranks of the cells in some key groups, in order. Cells with one hash are in order of key.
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
		index.ranks = t.sorted(index.ranks)
		t.settleLater()
	}
	byGroup := func(r rank, group uint16) int { return int(r.group()) - int(group) }
	from, _ := slices.BinarySearchFunc(index.ranks, groups.From, byGroup)
	to, _ := slices.BinarySearchFunc(index.ranks, groups.To, byGroup)
	ranks := index.ranks[from:to:to]
	t.store.mustRead(t.name, t.scanDisk(t.disk.group(groups.From), t.disk.group(groups.To), false, func(r Record) bool {
		c, i := t.find(t.idFor(r.Key, r.Sub))
		if c == nil {
			_, i = t.admit(r)
		}
		if i >= index.end {
			ranks = append(ranks, rankOf(r.Key, i))
		}
		return true
	}))
	if len(ranks) > to-from {
		ranks = t.sorted(ranks)
	}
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

// sorted may reuse its argument.
func (t *Cells[V]) sorted(ranks []rank) []rank {
	if len(ranks) < 2*wire.KeyGroups {
		slices.Sort(ranks)
	} else {
		ranks = sortedByGroup(ranks)
	}
	for from, to := 0, 1; from < len(ranks); from, to = to, to+1 {
		for to < len(ranks) && ranks[to].hash() == ranks[from].hash() {
			to++
		}
		if to-from > 1 {
			slices.SortStableFunc(ranks[from:to], func(a, b rank) int { return bytes.Compare(t.keyOf(t.at(a.slot())), t.keyOf(t.at(b.slot()))) })
		}
	}
	return ranks
}

// sortedByGroup deals the ranks out by group first, which leaves only short runs to sort.
func sortedByGroup(ranks []rank) []rank {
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
	from := 0
	for _, to := range ends {
		slices.Sort(sorted[from:to])
		from = to
	}
	return sorted
}
