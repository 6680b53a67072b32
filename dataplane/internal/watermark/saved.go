package watermark

import (
	"cmp"
	"iter"
	"slices"

	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/state"
)

// maxSaved bounds the active splits of one component in a checkpoint, which go into every Raft entry. One that is left
// out holds time back after a restore until it has had a few records or is idle, so that only delays results.
const maxSaved = 64

// Save returns what a checkpoint keeps of a source's splits. Of those that are idle that is only the one furthest
// ahead, since no other can move the watermark. It is the same for as long as the splits are. The component has so
// many sources, which share maxSaved, but each keeps its split that is furthest ahead.
func Save(splits iter.Seq2[string, *Split], sources int) []manifest.SplitTime {
	var active, idle []manifest.SplitTime
	for name, s := range splits {
		saved := manifest.SplitTime{Name: name, Idle: s.idleSince != 0, High: s.high, Recent: s.recent, Future: s.future}
		if floor := s.floor(); floor > s.high {
			saved.Floor = &floor
		}
		switch {
		case max(confirmed(saved), s.recent[confirmations-1]) == state.Never && s.future == 0:
		case !saved.Idle:
			active = append(active, saved)
		case len(idle) == 0 || furthestFirst(saved, idle[0]) < 0:
			idle = append(idle[:0], saved)
		}
	}
	slices.SortFunc(active, furthestFirst)
	return append(active[:min(len(active), max(1, maxSaved/sources))], idle...)
}

func furthestFirst(a, b manifest.SplitTime) int {
	return cmp.Or(cmp.Compare(latest(b), latest(a)), cmp.Compare(a.Name, b.Name))
}

// confirmed returns the time that a saved split has reached whatever comes next.
func confirmed(saved manifest.SplitTime) int64 {
	if saved.Floor != nil {
		return max(saved.High, *saved.Floor)
	}
	return saved.High
}

// latest returns the time that a saved split has reached if nothing else comes, once the clock has passed it.
func latest(saved manifest.SplitTime) int64 {
	if saved.Idle {
		return confirmed(saved)
	}
	return max(confirmed(saved), saved.Recent[confirmations-1])
}

// Resume carries on from a saved split. It is not idle, since records may have come while nothing was reading.
func (s *Split) Resume(saved manifest.SplitTime) {
	s.high, s.recent, s.future = saved.High, saved.Recent, saved.Future
	s.inherited = max(s.inherited, confirmed(saved))
}

// Inherit takes over from a saved split that may have read other records than this one will. So its time counts
// only while this one is idle, and its last record only until this one has any.
func (s *Split) Inherit(saved manifest.SplitTime, now int64) {
	s.inherited = max(s.inherited, confirmed(saved))
	if last := latest(saved); last <= now {
		s.inheritedLast = max(s.inheritedLast, last)
	}
}

// floor returns the least time that the split has reached if it is idle.
func (s *Split) floor() int64 {
	if s.observed == 0 {
		return max(s.inherited, s.inheritedLast)
	}
	return s.inherited
}
