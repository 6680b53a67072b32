package ack

import "math/bits"

type tree struct {
	root         Root
	xor          uint64
	failed, idle bool
}

// Acker keeps one small entry for each incomplete tree. The zero value is ready to use.
type Acker struct {
	// table uses linear probing and is at most half full.
	table []tree
	shift int
	count int
}

const minTable = 256

// Len is the number of incomplete trees.
func (a *Acker) Len() int { return a.count }

func (a *Acker) home(root Root) int { return int(uint64(root) * 0x9e3779b97f4a7c15 >> (a.shift & 63)) }

// find returns the place of root, or the empty one where it belongs.
func (a *Acker) find(root Root) int {
	i := a.home(root)
	for a.table[i].root != root && a.table[i].root != 0 {
		i = (i + 1) & (len(a.table) - 1)
	}
	return i
}

// Add folds edge ids into a tree. If that completes it, Add forgets it and, unless a tuple
// has failed, reports that it is acked.
func (a *Acker) Add(root Root, xor uint64, failed bool) (acked bool) {
	if a.count >= len(a.table)/2 {
		a.rebuild()
	}
	i := a.find(root)
	t := &a.table[i]
	if t.root == 0 {
		t.root = root
		a.count++
	}
	t.xor ^= xor
	t.failed, t.idle = t.failed || failed, false
	if t.xor != 0 {
		return false
	}
	acked = !t.failed
	a.remove(i)
	return acked
}

// remove closes the gap with later entries of the same run, so that no tombstones build up.
func (a *Acker) remove(gap int) {
	mask := len(a.table) - 1
	for i := (gap + 1) & mask; a.table[i].root != 0; i = (i + 1) & mask {
		if (i-a.home(a.table[i].root))&mask >= (i-gap)&mask {
			a.table[gap], gap = a.table[i], i
		}
	}
	a.table[gap] = tree{}
	a.count--
}

// Extend keeps a tree from being forgotten by the next Sweep.
func (a *Acker) Extend(root Root) {
	if a.count > 0 {
		a.table[a.find(root)].idle = false
	}
}

// Sweep forgets the trees that have had no message since the Sweep before. Their spouts time them out.
func (a *Acker) Sweep() {
	for i := range a.table {
		if t := &a.table[i]; t.idle {
			*t = tree{}
			a.count--
		} else {
			t.idle = t.root != 0
		}
	}
	a.rebuild()
}

func (a *Acker) rebuild() {
	old := a.table
	size := max(minTable, 1<<bits.Len(uint(3*a.count)))
	a.table, a.shift = make([]tree, size), 64-bits.TrailingZeros(uint(size))
	for _, t := range old {
		if t.root != 0 {
			a.table[a.find(t.root)] = t
		}
	}
}
