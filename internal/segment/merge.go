package segment

import (
	"bytes"
	"cmp"
	"math"
)

// Merge merges layers, oldest first. Of the records in one place, it gives the newest, unless a range tombstone in a newer
// layer deletes that. It passes the tombstones on, for the sake of still older layers.
func Merge(layers ...Source) Source {
	switch len(layers) {
	case 0:
		return func() (*Record, error) { return nil, nil }
	case 1:
		return layers[0]
	}
	m := &merger{inputs: make([]input, len(layers)), ranks: make([]uint64, len(layers)), losers: make([]int, len(layers)), winner: -1}
	for i, layer := range layers {
		m.inputs[i].next = layer
	}
	return m.next
}

// merger is a tournament between the layers' next records, kept as a tree of losers.
type merger struct {
	inputs []input
	// ranks decides most matches. It has the highest rank for an input that is past the current table.
	ranks []uint64
	// losers has an input for each node from 1 on. The children of node n are 2n and 2n+1, and the leaves follow the nodes.
	losers []int
	// winner is the input that was last taken from, or -1.
	winner     int
	table      place
	tombstones tombstones
}

type input struct {
	next Source
	head *Record
	// replaced says that a newer layer has a record in the same place as head.
	replaced bool
}

func (m *merger) next() (*Record, error) {
	for {
		if err := m.advance(); err != nil {
			return nil, err
		}
		in := &m.inputs[m.winner]
		r := in.head
		if r == nil {
			return nil, nil
		}
		if m.ranks[m.winner] == math.MaxUint64 && r.place() != m.table {
			m.table, m.tombstones = r.place(), tombstones{}
			for i := range m.inputs {
				m.ranks[i] = m.rankOf(m.inputs[i].head)
			}
		}
		switch {
		case in.replaced:
		case !r.Drops.Empty():
			m.tombstones.add(&r.Record, m.winner)
			return r, nil
		case !m.tombstones.deletes(r, m.winner):
			return r, nil
		}
	}
}

func (m *merger) rankOf(r *Record) uint64 {
	if r == nil || r.Table != m.table.table || r.Component != m.table.component {
		return math.MaxUint64
	}
	return r.rank
}

func (m *merger) pull(i int) (err error) {
	in := &m.inputs[i]
	in.head, err = in.next()
	in.replaced = false
	m.ranks[i] = m.rankOf(in.head)
	return err
}

// advance replaces the winner's record, and finds the next winner.
func (m *merger) advance() error {
	winner := m.winner
	if winner < 0 {
		return m.start()
	}
	if err := m.pull(winner); err != nil {
		return err
	}
	ranks, losers := m.ranks, m.losers
	rank := ranks[winner]
	for node := (winner + len(ranks)) >> 1; node > 0; node >>= 1 {
		other := losers[node]
		otherRank := ranks[other]
		if otherRank == rank {
			winner, losers[node] = m.match(winner, other)
			continue
		}
		// Ranks are random, so a branch here would be mispredicted half the time.
		var swap int
		if otherRank < rank {
			swap = -1
		}
		swap &= winner ^ other
		winner, losers[node], rank = winner^swap, other^swap, min(rank, otherRank)
	}
	m.winner = winner
	return nil
}

func (m *merger) start() error {
	for i := range m.inputs {
		if err := m.pull(i); err != nil {
			return err
		}
	}
	m.winner = m.play(1)
	return nil
}

// play returns the winner under a node.
func (m *merger) play(node int) (winner int) {
	if node >= len(m.inputs) {
		return node - len(m.inputs)
	}
	winner, m.losers[node] = m.match(m.play(2*node), m.play(2*node+1))
	return winner
}

// match compares two inputs in full. Of two records in one place the older wins, and is marked as replaced. None is missed,
// since the winner of a tournament has always met the runner-up.
func (m *merger) match(i, j int) (winner, loser int) {
	older, newer := min(i, j), max(i, j)
	a, b := m.inputs[older].head, m.inputs[newer].head
	if b == nil {
		return older, newer
	} else if a == nil {
		return newer, older
	}
	order := compare(a, b)
	if order > 0 {
		return newer, older
	} else if order == 0 {
		m.inputs[older].replaced = true
	}
	return older, newer
}

func compare(a, b *Record) int {
	switch {
	case a.place() != b.place():
		return a.place().compare(b.place())
	case a.rank != b.rank:
		return cmp.Compare(a.rank, b.rank)
	case a.Drops != b.Drops:
		// This puts range tombstones before records.
		return cmp.Or(cmp.Compare(b.Drops.To, a.Drops.To), cmp.Compare(a.Drops.From, b.Drops.From), bytes.Compare(a.Sub, b.Sub))
	}
	return compareKeys(&a.Record, &b.Record)
}

// Filter gives the records that keep is true of.
func (s Source) Filter(keep func(*Record) bool) Source {
	return func() (*Record, error) {
		for {
			if r, err := s(); r == nil || keep(r) {
				return r, err
			}
		}
	}
}

// Each calls use for every record, until there is an error.
func (s Source) Each(use func(*Record) error) error {
	for {
		r, err := s()
		if r == nil {
			return err
		}
		if err := use(r); err != nil {
			return err
		}
	}
}
