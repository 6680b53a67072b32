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
	// Transient and BadRecord are the bolt's own word on whose fault it is. Mistake says that the bolt
	// misread the tuple, which no outage causes.
	Transient, BadRecord, Mistake bool
	// Successes and Ailing are the failing task's Health.
	Successes uint64
	Ailing    bool
}

// Health is a bolt task's record, which tells spouts whether a failure is the tuple's fault or the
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
	f.Successes, f.Ailing = successes, 4*bits.OnesCount32(h.recent) > 3*known
}

const (
	// certainOutage is how many records must fail together for the bolt to be blamed for ever.
	certainOutage = 20
	// minPatience is how long a bolt is blamed for fewer, which may be bad records that came together.
	minPatience = 90 * time.Second
)

// suspicion is what a spout knows about one component's failures.
type suspicion struct {
	successes map[int]uint64
	// spell changes whenever the component is seen to work.
	spell uint32
	// failing counts the records that first failed in this spell and have not succeeded since.
	failing int
	outage  bool
	changed time.Time
}

// judge tells a bad record from an outage. A record is at fault when the component that fails it works
// for others. When several fail and it has worked for next to none since, the component is.
type judge struct {
	components map[string]*suspicion
	patience   time.Duration
}

// verdict is whose fault a failure is.
type verdict int

const (
	// down: the component's, so surely that the spout should slow down.
	down verdict = iota
	// excused: probably the component's.
	excused
	// unproven: the record is the only one to fail, but the component has not been seen to work since.
	unproven
	guilty
)

// sentence records a failure, and says whether the record has used up its attempts.
func (j *judge) sentence(r *Record, f Failure, maxAttempts int, last bool, now time.Time) (v verdict, dead bool) {
	r.Last, v = &f, guilty
	if !f.BadRecord && (!r.Replayed || f.Transient) {
		v = j.blame(r, f, now)
	}
	if v < unproven || f.Transient && !f.BadRecord {
		return v, false
	}
	r.Attempts++
	dead = f.BadRecord || r.Attempts >= maxAttempts && (v == guilty || last)
	if dead {
		j.release(r, time.Time{})
	}
	return v, dead
}

func (j *judge) blame(r *Record, f Failure, now time.Time) verdict {
	s := j.components[f.Component]
	if s == nil {
		s = &suspicion{successes: map[int]uint64{}}
		j.components[f.Component] = s
	}
	// A task's first report says nothing about when its successes happened.
	if before, known := s.successes[f.Task]; known && f.Successes > before && !f.Ailing {
		s.spell++
		s.failing, s.outage = 0, false
	}
	s.successes[f.Task] = f.Successes
	if r.suspect != s {
		j.release(r, now)
		r.suspect, r.spell = s, s.spell
		s.failing++
		s.changed = now
		s.outage = s.outage || s.failing > 1 || f.Successes == 0
	}
	patience := minPatience
	if f.Component == "" {
		patience = j.patience
	}
	patient := now.Sub(s.changed) < patience
	switch {
	case s.failing >= certainOutage:
		return down
	case f.Mistake:
		return guilty
	case patient && s.outage:
		return excused
	case patient && r.spell == s.spell:
		return unproven
	}
	return guilty
}

// release takes a record that no longer fails out of the evidence.
func (j *judge) release(r *Record, now time.Time) {
	if s := r.suspect; s != nil && r.spell == s.spell {
		s.failing--
		if !now.IsZero() {
			s.changed = now
		}
	}
	r.suspect = nil
}

func (j *judge) anyOutage() bool {
	for _, s := range j.components {
		if s.outage && s.failing > 0 {
			return true
		}
	}
	return false
}

func (j *judge) anyDown() bool {
	for _, s := range j.components {
		if s.failing >= certainOutage {
			return true
		}
	}
	return false
}
