package ack

import (
	"math/bits"
	"time"
)

// Failure says why a tree failed.
type Failure struct {
	// Component and Task failed the tuple. Both are zero for a timeout.
	Component string
	Task      int
	Error     string
	// Transient and BadRecord say that the bolt marked its error so. Mistake says that the bolt misread the tuple,
	// which no outage causes.
	Transient, BadRecord, Mistake bool
	// Successes counts the tuples that the task has acked. MostlyFailing says that it has failed over three quarters
	// of its last 32.
	Successes     uint64
	MostlyFailing bool
}

// Health is a bolt task's recent history, from which spouts tell whether a failure is the tuple's fault or the
// bolt's. The zero value is ready to use.
type Health struct {
	successes uint64
	// recent has a bit for each of the last outcomes, set for a failure.
	recent uint32
}

// Fail records a failure, given the task's total of successes so far, and describes the task in f.
func (h *Health) Fail(successes uint64, f *Failure) {
	successes = max(successes, h.successes)
	h.recent = h.recent<<(successes-h.successes)<<1 | 1
	h.successes = successes
	known := min(32, bits.Len32(h.recent)+int(min(successes, 32)))
	f.Successes, f.MostlyFailing = successes, 4*bits.OnesCount32(h.recent) > 3*known
}

const (
	// certainOutage is how many records must fail together for it to count as an outage, however long it lasts.
	certainOutage = 20
	// minGrace is how long the failures of fewer count as an outage. They may be bad records that came together.
	minGrace = 90 * time.Second
)

// componentFailures is what a spout knows about one component's failures.
type componentFailures struct {
	// successes has the count that each task gave with its last failure.
	successes map[int]uint64
	// streak numbers the runs of failures. A new one begins whenever the component is seen to work.
	streak uint32
	// failing counts the records that first failed in this streak and have not succeeded since.
	failing int
	outage  bool
	changed time.Time
}

// classifier tells a bad record from an outage. A record is at fault when the component that fails it works
// for other records. The component is at fault when several records fail, and it has worked for almost none since.
type classifier struct {
	components map[string]*componentFailures
	// timeoutGrace takes the place of minGrace for timeouts.
	timeoutGrace time.Duration
}

// cause is whose fault a failure is.
type cause int

const (
	// componentDown is so surely the component's fault that the spout should slow down.
	componentDown cause = iota
	likelyOutage
	// likelyBadRecord says that the record is the only one to fail, but the component has not been seen to work since.
	likelyBadRecord
	badRecord
)

// fail records a failure, counts it as an attempt if it is the record's fault, and says whether that was the last.
func (c *classifier) fail(r *Record, f Failure, maxAttempts int, inputOver bool, now time.Time) (why cause, dead bool) {
	r.Last, why = &f, badRecord
	if !f.BadRecord && (!r.Replayed || f.Transient) {
		why = c.classify(r, f, now)
	}
	if why < likelyBadRecord || f.Transient && !f.BadRecord {
		return why, false
	}
	r.Attempts++
	dead = f.BadRecord || r.Attempts >= maxAttempts && (why == badRecord || inputOver)
	if dead {
		r.stopFailing(time.Time{})
	}
	return why, dead
}

func (c *classifier) classify(r *Record, f Failure, now time.Time) cause {
	s := c.components[f.Component]
	if s == nil {
		s = &componentFailures{successes: map[int]uint64{}}
		c.components[f.Component] = s
	}
	// A task's first report says nothing about when its successes happened.
	if before, known := s.successes[f.Task]; known && f.Successes > before && !f.MostlyFailing {
		s.streak++
		s.failing, s.outage = 0, false
	}
	s.successes[f.Task] = f.Successes
	if r.failedBy != s {
		r.stopFailing(now)
		r.failedBy, r.streak = s, s.streak
		s.failing++
		s.changed = now
		s.outage = s.outage || s.failing > 1 || f.Successes == 0
	}
	grace := minGrace
	if f.Component == "" {
		grace = c.timeoutGrace
	}
	inGrace := now.Sub(s.changed) < grace
	switch {
	case s.failing >= certainOutage:
		return componentDown
	case f.Mistake:
		return badRecord
	case inGrace && s.outage:
		return likelyOutage
	case inGrace && r.streak == s.streak:
		return likelyBadRecord
	}
	return badRecord
}

// stopFailing takes the record out of its component's count. Unless now is zero, that restarts the grace period.
func (r *Record) stopFailing(now time.Time) {
	if s := r.failedBy; s != nil && r.streak == s.streak {
		s.failing--
		if !now.IsZero() {
			s.changed = now
		}
	}
	r.failedBy = nil
}

func (c *classifier) anyOutage() bool {
	for _, s := range c.components {
		if s.outage && s.failing > 0 {
			return true
		}
	}
	return false
}

func (c *classifier) anyDown() bool {
	for _, s := range c.components {
		if s.failing >= certainOutage {
			return true
		}
	}
	return false
}
