package segment

import (
	"bytes"
	"cmp"
	"maps"
	"math/bits"
	"slices"

	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
)

// groupSet is a set of key groups. nil is empty.
type groupSet [wire.KeyGroups / 64]uint64

var allGroups = state.Groups{To: wire.KeyGroups}

func (s *groupSet) has(group uint16) bool { return s != nil && s[group/64]&(1<<(group%64)) != 0 }

// within returns the parts of a range that are in the set.
func (s *groupSet) within(g state.Groups) (ranges []state.Groups) {
	for group := g.From; group < g.To; group++ {
		switch last := len(ranges) - 1; {
		case !s.has(group):
		case last >= 0 && ranges[last].To == group:
			ranges[last].To++
		default:
			ranges = append(ranges, state.Groups{From: group, To: group + 1})
		}
	}
	return ranges
}

// Share is some key groups of each of some components. A layer that starts with its Segment has only those, whatever
// else the rest of its segments hold. So several workers can build on the same segments after a rescale.
type Share map[string]*groupSet

// shareTable has a share's ranges, in the form of range tombstones.
const shareTable = "__share"

// With adds a range to a share, which may be nil.
func (s Share) With(component string, g state.Groups) Share {
	if s == nil {
		s = Share{}
	}
	set := cmp.Or(s[component], new(groupSet))
	for group := g.From; group < g.To; group++ {
		set[group/64] |= 1 << (group % 64)
	}
	s[component] = set
	return s
}

// Has reports whether a record, which is no range tombstone, is in the share.
func (s Share) Has(r *Record) bool { return s[r.Component].has(groupOf(r.rank)) }

// Within returns what two shares have in common. A nil limit is everything.
func (s Share) Within(limit Share) Share {
	if limit == nil {
		return s
	}
	common := Share{}
	for component, set := range s {
		both := *cmp.Or(limit[component], new(groupSet))
		for i := range both {
			both[i] &= set[i]
		}
		if both != (groupSet{}) {
			common[component] = &both
		}
	}
	return common
}

// Groups counts those of a component.
func (s Share) Groups(component string) (n int) {
	for _, word := range cmp.Or(s[component], new(groupSet)) {
		n += bits.OnesCount64(word)
	}
	return n
}

// Segment returns the stored form of a share that is not empty. label is as in Writer.
func (s Share) Segment(label string) (segment []byte) {
	w := Writer{Label: label, Put: func(data []byte) error {
		segment = bytes.Clone(data)
		return nil
	}}
	for _, component := range slices.Sorted(maps.Keys(s)) {
		for _, g := range s[component].within(allGroups) {
			_ = w.Add(&Record{Component: component, Table: shareTable, Record: state.Record{Drops: g}}) // Put never fails
		}
	}
	_ = w.Flush() // nor here
	return segment
}
