package join

import (
	"slices"

	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// side has the rows of one input, by key and pane.
//
// A stored row has the values that the side gives to a result, in that order. So the right's has no key. The left's
// starts with its own, since 1.50 matches 1.5, but with nil for each text or integer, which a match can stand in for.
type side struct {
	rows *topology.PaneList[[]byte]
	// key and others are the positions in an input of the key's fields, and of the rest.
	key, others []int
	// ownKey is key on the left, and empty on the right.
	ownKey   []int
	unpacker *topology.Unpacker

	positions []int
	packed    []byte
}

func newSide(rows *topology.PaneList[[]byte], p *plan, which int) *side {
	indexes := p.inputs[which].Indexes
	s := &side{rows: rows, key: indexes[:p.keys]}
	if which == left {
		s.ownKey, s.others, s.unpacker = s.key, indexes[p.keys:p.rights], topology.NewUnpacker(p.fields[:p.rights])
	} else {
		s.others, s.unpacker = indexes[p.rights:], topology.NewUnpacker(p.fields[p.rights:])
	}
	s.positions = slices.Concat(s.ownKey, s.others)
	s.packed = []byte{}
	return s
}

func isPlain(v topology.Value) bool {
	kind := v.Scalar().Kind()
	return kind == value.KindText || kind == value.KindInt
}

// add stores an input under a key, and returns how many rows that now has in the pane.
func (s *side) add(key, in topology.Tuple, pane int64) int {
	for i, position := range s.ownKey {
		s.positions[i] = position
		if isPlain(in.At(position)) {
			s.positions[i] = -1
		}
	}
	s.packed = in.AppendPacked(s.packed[:0], s.positions...)
	return s.rows.Append(key, pane, s.packed)
}

// unpack returns a stored row, which is valid until the next.
func (s *side) unpack(packed []byte) topology.Tuple {
	row, err := s.unpacker.Unpack(packed)
	if err != nil {
		panic(err) // the list is named after these fields
	}
	return row
}

// addKey adds the key of a stored left row to a result. match has an equal key at some positions.
func addKey(result *topology.Row, stored, match topology.Tuple, positions []int) {
	for i, position := range positions {
		switch own, other := stored.At(i), match.At(position); {
		case !own.IsNil():
			result.Value(own)
		case isPlain(other):
			result.Value(other)
		default:
			result.Key(string(other.AppendKey(nil)))
		}
	}
}
