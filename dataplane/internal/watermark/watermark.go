// Package watermark works out how far event time has come. Times are milliseconds since 1970, and the
// clock is an input.
package watermark

import (
	"cmp"
	"iter"
	"slices"

	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/state"
	"golang.org/x/sys/cpu"
)

// Mark is what a split or an executor says of its output.
type Mark struct {
	// Time is the watermark: what comes later with an earlier time is late.
	Time int64
	// Idle says that it has nothing to read, and so does not hold time back.
	Idle bool
	// Over says that its input has ended for good.
	Over bool
}

// The marks at the start and at the end.
var (
	Start = Mark{Time: state.Never}
	End   = Mark{Time: state.Forever, Over: true}
)

// Least combines the marks of several inputs, and returns the one that is furthest behind. With all of
// them idle, time stands at the furthest ahead.
func Least[K any](marks iter.Seq2[K, Mark]) (least Mark, behind K) {
	least = End
	active := false
	for input, m := range marks {
		least.Over = least.Over && m.Over
		switch {
		case m.Time == state.Forever:
		case !m.Idle && (!active || m.Time < least.Time):
			least.Time, least.Idle, behind, active = m.Time, false, input, true
		case m.Idle && !active && (!least.Idle || m.Time > least.Time):
			least.Time, least.Idle, behind = m.Time, true, input
		}
	}
	return least, behind
}

const (
	// Confirmations is how many records in a row must reach a time for it to count. It takes futureConfirmations for one
	// that is more than skew ahead of the clock.
	Confirmations       = 3
	futureConfirmations = 1000
	skew                = 60_000
)

// Split follows the times of one split's records.
type Split struct {
	_   cpu.CacheLinePad
	lag int64
	// high is the latest time that counts. recent holds the last few times, and future how many in a
	// row have been ahead of the clock.
	high   int64
	recent [Confirmations]int64
	future int
	// stragglers counts the records in a row that were more than lag before high, and straggler is the last that ever was.
	stragglers int
	straggler  Record
	disordered bool
	// seqs has the places of the recent records, if their times come from samples.
	seqs [Confirmations]uint64
	// idleSince is 0 while it is being read. observed is when it last had a record.
	idleSince, observed int64
	restored            int64
	// inherited and inheritedLast are times from before a restore. See Inherit.
	inherited, inheritedLast int64
	_                        cpu.CacheLinePad
}

// NewSplit returns a split that holds time back until it has had records. If it has none, a time that follows
// the clock goes on from restored, which may be state.Never.
func NewSplit(lag, restored int64) *Split {
	s := &Split{lag: lag, high: state.Never, restored: restored, inherited: state.Never, inheritedLast: state.Never}
	for i := range s.recent {
		s.recent[i] = state.Never
	}
	return s
}

// Observe takes the time of the next record.
func (s *Split) Observe(t, now int64) {
	s.idleSince, s.observed = 0, now
	if !plausible(t, now, &s.future) {
		return
	}
	if t < s.high-s.lag {
		s.stragglers++
		s.straggler.Time, s.disordered = t, true
		return
	}
	s.stragglers = 0
	s.recent = [Confirmations]int64{s.recent[1], s.recent[2], t}
	s.high = max(s.high, min(s.recent[0], s.recent[1], t))
}

// plausible reports whether the next time may count. future counts the times in a row that were ahead of the clock.
func plausible(t, now int64, future *int) bool {
	if t <= now+skew {
		*future = 0
		return true
	}
	*future++
	return *future >= futureConfirmations
}

// Position returns the time that the split's records are at, which leaves out the lag. It goes back if they do, as
// after a few wrong timestamps, so that the split does not wait for a time that it has not really reached.
func (s *Split) Position() (at int64, idle bool) {
	if s.stragglers >= Confirmations {
		return s.straggler.Time, s.idleSince != 0
	}
	return s.high, s.idleSince != 0
}

// Disordered reports whether any record has been more than the lag before the time that the split had reached.
func (s *Split) Disordered() bool { return s.disordered }

// MarkActive says that there is something to read.
func (s *Split) MarkActive() { s.idleSince = 0 }

// MarkIdle says that there is nothing to read. No record is coming to confirm the last ones, so they count
// unless they are ahead of the clock.
func (s *Split) MarkIdle(now int64) {
	if s.idleSince == 0 {
		s.idleSince = now
	}
	if last := s.recent[Confirmations-1]; last <= now {
		s.high = max(s.high, last)
	}
}

// Skip says that nobody looked for records for so long, which therefore does not count as idle time.
func (s *Split) Skip(pause int64) {
	if s.idleSince != 0 {
		s.idleSince += pause
	}
}

// Mark returns the split's mark. With followClock, time goes on while it is idle.
func (s *Split) Mark(followClock bool, now int64) Mark {
	m := Mark{Time: s.high, Idle: s.idleSince != 0}
	if m.Idle {
		m.Time = max(m.Time, s.floor())
	}
	if m.Time != state.Never {
		m.Time -= s.lag
	}
	follows := m.Idle && followClock
	if follows && (s.observed == 0 || m.Time == state.Never) {
		m.Time = max(m.Time, s.restored)
	}
	if follows && m.Time != state.Never {
		m.Time += now - s.idleSince
	}
	return m
}

// MaxSaved bounds the active splits of one component in a checkpoint, which go into every Raft entry. One that is left
// out holds time back after a restore until it has had a few records or is idle, so that only delays results.
const MaxSaved = 64

// Save returns what a checkpoint keeps of a source's splits. Of those that are idle that is only the one furthest
// ahead, since no other can move the watermark. It is the same for as long as the splits are. The component has so
// many sources, which share MaxSaved, but each keeps its split that is furthest ahead.
func Save(splits iter.Seq2[string, *Split], sources int) []manifest.SplitTime {
	var active, idle []manifest.SplitTime
	for name, s := range splits {
		saved := manifest.SplitTime{Name: name, Idle: s.idleSince != 0, High: s.high, Recent: s.recent, Future: s.future}
		if floor := s.floor(); floor > s.high {
			saved.Floor = &floor
		}
		switch {
		case max(confirmed(saved), s.recent[Confirmations-1]) == state.Never && s.future == 0:
		case !saved.Idle:
			active = append(active, saved)
		case len(idle) == 0 || furthestFirst(saved, idle[0]) < 0:
			idle = append(idle[:0], saved)
		}
	}
	slices.SortFunc(active, furthestFirst)
	return append(active[:min(len(active), max(1, MaxSaved/sources))], idle...)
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
	return max(confirmed(saved), saved.Recent[Confirmations-1])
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
