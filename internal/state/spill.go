package state

import (
	"cmp"
	"slices"
)

// A store that has to spill frees at least this share of its memory, so that each write to the disk is a large one.
const minEviction = 1.0 / 8

// minFetch is the bytes that a call may bring back from the disk, however small the budget.
const minFetch = 64 << 10

// charge adds to the memory that the store takes.
func (s *Store) charge(bytes int64) {
	if bytes == 0 {
		return
	}
	if b := s.Budget; b != nil {
		b.used.Add(bytes)
		if s.memory == 0 {
			b.stores.Add(1)
		} else if s.memory+bytes == 0 {
			b.stores.Add(-1)
		}
	}
	s.memory += bytes
}

// excess is how many bytes a store must free, given what it has. While the budget is not used up,
// any store may have any part of it. After that, those that have more than an equal share give way.
func (b *Budget) excess(own int64) int64 {
	used, share, limit := b.used.Load(), b.share(), b.limit
	if used <= limit || own <= share {
		return 0
	}
	return max(min(used-limit, own-share), int64(minEviction*float64(own)), 1)
}

// spill brings the store back within its budget. It comes between calls.
func (s *Store) spill() {
	b := s.Budget
	if b == nil || s.memory <= s.stuckAt || s.broken != nil {
		return
	}
	target := s.memory - b.excess(s.memory)
	if target == s.memory {
		return
	}
	if s.disk == nil {
		disk, err := b.open()
		if err != nil {
			s.broken = err
			return
		}
		s.disk = disk
	}
	// First come the tables that have been idle since the last time, and then the largest.
	priority := func(p part) int64 {
		if max(p.info().call, p.info().fetchedAt) < s.spilledAt {
			return p.info().charged + s.memory
		}
		return p.info().charged
	}
	parts := slices.SortedStableFunc(slices.Values(s.parts), func(a, b part) int { return cmp.Compare(priority(b), priority(a)) })
	for freed := true; freed && s.memory > target; {
		freed = false
		for _, p := range parts {
			if charged := p.info().charged; charged > 0 && s.memory > target {
				share := min(max(float64(s.memory-target)/float64(charged), minEviction), 1)
				freed = p.evict(share) || freed
			}
		}
	}
	s.spilledAt, s.stuckAt = s.call, 0
	// What cannot leave must not be gone through again at each call.
	if s.memory > target {
		s.stuckAt = s.memory + int64(minEviction*float64(s.memory))
	}
}

// hasFetchedEnough reports whether what the call in progress only reads is to stay on the disk from now on.
func (s *Store) hasFetchedEnough() bool { return s.fetched > max(s.Budget.limit/16, minFetch) }

// newDiskNumber returns the first of two numbers for a diskPart.
func (s *Store) newDiskNumber() uint32 {
	s.diskNumber += 2
	return s.diskNumber
}

// Close gives back the store's part of the Budget, and its disk. The store is of no more use.
func (s *Store) Close() {
	s.charge(-s.memory)
	s.Budget = nil
	if s.disk != nil {
		s.disk.Close()
		s.disk = nil
	}
}
