package ack

import "math/bits"

type tree struct {
	root         Root
	xor          uint64
	failed, idle bool
}

// Acker keeps one small entry for each incomplete tree. The zero value is ready to use.
type Acker struct {
	// bySlot is indexed by a root's spout and whether it is shared, and then by its slot. A tree whose place there is
	// taken by an earlier one is in table. placed and count are the numbers in each.
	bySlot [][]tree
	placed int
	// detached is by shared tree.
	detached map[Root]*members
	// table uses linear probing and is at most half full.
	table []tree
	shift int
	count int
}

const minTable = 256

// Len is the number of incomplete trees.
func (a *Acker) Len() int { return a.placed + a.count }

func (a *Acker) home(root Root) int { return int(uint64(root) * 0x9e3779b97f4a7c15 >> (a.shift & 63)) }

// find returns the place of root, or the empty one where it belongs.
func (a *Acker) find(root Root) int {
	i := a.home(root)
	for a.table[i].root != root && a.table[i].root != 0 {
		i = (i + 1) & (len(a.table) - 1)
	}
	return i
}

// add folds edge ids into a tree. If that completes it, add forgets it and, unless a tuple
// has failed, reports that it is acked.
func (a *Acker) add(root Root, xor uint64, failed bool) (acked bool) {
	t := a.place(root)
	if t == nil {
		return a.addToTable(root, xor, failed)
	}
	if t.root == 0 {
		t.root = root
		a.placed++
	}
	if t.add(xor, failed) {
		acked, *t = !t.failed, tree{}
		a.placed--
	}
	return acked
}

func (t *tree) add(xor uint64, failed bool) (complete bool) {
	t.xor ^= xor
	t.failed, t.idle = t.failed || failed, false
	return t.xor == 0
}

// place returns where a tree is or can go in bySlot, or nil if it belongs in table.
func (a *Acker) place(root Root) *tree {
	spout, slot := 2*root.Spout(), root.slot()
	if root.Shared() {
		spout, slot = spout+1, slot>>memberBits
	}
	if spout >= len(a.bySlot) {
		a.bySlot = append(a.bySlot, make([][]tree, spout+1-len(a.bySlot))...)
	}
	if slots := a.bySlot[spout]; slot >= len(slots) {
		a.bySlot[spout] = append(slots, make([]tree, slot+1-len(slots))...)
	}
	t := &a.bySlot[spout][slot]
	if t.root == root || t.root == 0 && (a.count == 0 || a.table[a.find(root)].root == 0) {
		return t
	}
	return nil
}

func (a *Acker) addToTable(root Root, xor uint64, failed bool) (acked bool) {
	if a.count >= len(a.table)/2 {
		a.rebuild()
	}
	i := a.find(root)
	t := &a.table[i]
	if t.root == 0 {
		t.root = root
		a.count++
	}
	if t.add(xor, failed) {
		acked = !t.failed
		a.remove(i)
	}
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

// Extend keeps a record's trees from being forgotten by the next Sweep.
func (a *Acker) Extend(root Root) {
	shared := (root | sharedFlag).Tree()
	if m := a.detached[shared]; m != nil {
		m.idle = false
	}
	a.entry(root.Own()).idle = false
	a.entry(shared).idle = false
}

// entry returns a tree, or an empty entry if there is none.
func (a *Acker) entry(root Root) *tree {
	if t := a.place(root); t != nil {
		return t
	}
	if a.count == 0 {
		return new(tree)
	}
	return &a.table[a.find(root)]
}

// Sweep forgets the trees that have had no message since the Sweep before. Their spouts time them out.
func (a *Acker) Sweep() {
	for tree, m := range a.detached {
		// Without this its tree could be acked for all its members, so it goes only after that has.
		if m.idle && a.entry(tree).root == 0 {
			delete(a.detached, tree)
		}
		m.idle = true
	}
	for _, slots := range a.bySlot {
		a.placed -= sweep(slots)
	}
	a.count -= sweep(a.table)
	a.rebuild()
}

func sweep(trees []tree) (forgotten int) {
	for i := range trees {
		if t := &trees[i]; t.idle {
			*t = tree{}
			forgotten++
		} else {
			t.idle = t.root != 0
		}
	}
	return forgotten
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
