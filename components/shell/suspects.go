package shell

import "hash/maphash"

// maxSuspects bounds suspects, among which are those that were replayed to other tasks.
const maxSuspects = 1 << 16

// suspects remembers, by their values, the tuples that a child had when it failed. When one comes again
// the next child gets it by itself, so that a tuple that kills every child takes no others with it.
type suspects struct {
	seed   maphash.Seed
	hashes map[uint64]bool
}

func (s *suspects) add(in *input) {
	if s.hashes == nil || len(s.hashes) >= maxSuspects {
		s.hashes = map[uint64]bool{}
	}
	values, _ := appendValues(nil, in.Tuple) // it was encoded once before
	s.hashes[maphash.Bytes(s.seed, values)] = true
}

// find returns the hash of a suspect's values, and 0 for any others.
func (s *suspects) find(values []byte) uint64 {
	if len(s.hashes) > 0 {
		if hash := maphash.Bytes(s.seed, values); s.hashes[hash] {
			return hash
		}
	}
	return 0
}

func (s *suspects) clear(in *input) { delete(s.hashes, in.suspect) }
