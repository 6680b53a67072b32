// Package watermark works out how far event time has come. Times are milliseconds since 1970, and the
// clock is an input.
package watermark

import (
	"iter"

	"github.com/galestream/gale/internal/state"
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

// Furthest returns the latest time among some marks, short of the end of time, or state.Never.
func Furthest[K any](marks iter.Seq2[K, Mark]) int64 {
	furthest := state.Never
	for _, m := range marks {
		if m.Time != state.Forever {
			furthest = max(furthest, m.Time)
		}
	}
	return furthest
}

const (
	// A time counts once the next records confirm it: so many in a row for one in the past, and for one
	// more than skew ahead of the clock.
	confirmations       = 3
	futureConfirmations = 1000
	skew                = 60_000
)

// Split follows the times of one split's records.
type Split struct {
	lag int64
	// high is the latest time that counts. recent holds the last few times, and future how many in a
	// row have been ahead of the clock.
	high   int64
	recent [confirmations]int64
	future int
	// idleSince is 0 while it is being read. observed is when it last had a record.
	idleSince, observed int64
	restored            int64
	// inherited and inheritedLast are times from before a restore. See Inherit.
	inherited, inheritedLast int64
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
	if t <= now+skew {
		s.future = 0
	} else {
		s.future++
		if s.future < futureConfirmations {
			return
		}
	}
	if t < s.high-s.lag {
		return
	}
	s.recent = [confirmations]int64{s.recent[1], s.recent[2], t}
	s.high = max(s.high, min(s.recent[0], s.recent[1], t))
}

// Wake says that there is something to read.
func (s *Split) Wake() { s.idleSince = 0 }

// Rest says that there is nothing to read. No record is coming to confirm the last ones, so they count
// unless they are ahead of the clock.
func (s *Split) Rest(now int64) {
	if s.idleSince == 0 {
		s.idleSince = now
	}
	if last := s.recent[confirmations-1]; last <= now {
		s.high = max(s.high, last)
	}
}

// Observed returns when it last had a record.
func (s *Split) Observed() int64 { return s.observed }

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
