package eventtime

import "time"

// A split may be read and yet give its bolt no time, as when a filter drops all its records. It must not hold time
// back for ever, but nor may it be ignored while its records are only slow to get there. So once it has been silent
// for the idle time, its spout starts a round. The split counts as idle if the bolt catches up with that round and has
// still found no time in it.

const (
	// Silence is measured on a clock that runs while the task waits for input. So that a long stretch of dropped records
	// in a backfill does not make the rest late, it stops while the spout says that it has a backlog. It runs
	// backlogSlowdown times slower while the spout is only busy, which may be for ever.
	backlogSlowdown = 100
	// leastGaps is how many gaps between records it takes to add up to the idle time. One outage is not enough.
	leastGaps = 4
)

// silence follows the records of a split since its last sample.
type silence struct {
	// begun says that there has been one, and readAt is when the latest was read.
	begun          bool
	readAt, lasted time.Duration
	// round is the one that is to confirm it, or 0.
	round     uint64
	confirmed bool
}

// read takes a record.
func (s *silence) read(clock, idle time.Duration) {
	if s.begun {
		s.lasted += min(clock-s.readAt, idle/leastGaps)
	}
	s.begun, s.readAt = true, clock
}

// checkSilence makes splits idle, given the round that the bolt has caught up with. It reports whether the next round
// is to start. One that gets no answer is followed by more, in case the answer was lost.
func (s *splits) checkSilence(passed, next uint64, now time.Time) (startNext bool) {
	for p := range s.all {
		switch q := &p.silence; {
		case q.confirmed:
		case q.round != 0 && q.round <= passed:
			q.confirmed = true
			p.MarkIdle(now.UnixMilli())
		case q.lasted >= s.idleAfter():
			q.lasted, startNext = 0, true
			if q.round == 0 {
				q.round = next
			}
		}
	}
	return startNext
}
