package state

import "github.com/galestream/gale/internal/host"

// Alarm is what makes calls at set times: a table of timers, or a schedule of windows.
type Alarm interface {
	// Clock returns the least that the task's clock may show once it next fires. That is later than the real one if
	// the input has ended.
	Clock() int64
	// Fire makes one call, which the store can undo. emitted reports whether the call has emitted anything.
	Fire(out host.Output, emitted func() bool) error

	inEventTime() bool
	// next returns when it next fires, or Forever. Since its input has ended, it is due up to horizon.
	next() (at, horizon int64)
	// last returns the latest time that is set, and expedite makes all due. That is given the last of all the alarms.
	last() int64
	expedite(last int64)
}

// clock returns how far time has come. The end of the input is for Expedite.
func (s *Store) clock(event bool) int64 {
	switch {
	case !event:
		return s.Now
	case s.Watermark == Forever:
		return Never
	}
	return s.Watermark
}

// Due returns the alarm that is due first, or nil. It comes between calls.
func (s *Store) Due() (first Alarm) {
	firstAt := Forever
	for _, a := range s.alarms {
		if at, horizon := a.next(); at < firstAt && at <= max(horizon, s.clock(a.inEventTime())) {
			first, firstAt = a, at
		}
	}
	return first
}

// NextTimer returns the time of the first alarm in event time, or in processing time. With none it is Forever.
func (s *Store) NextTimer(event bool) int64 {
	next := Forever
	for _, a := range s.alarms {
		if a.inEventTime() == event {
			at, _ := a.next()
			next = min(next, at)
		}
	}
	return next
}

// Timers is the number of timers that are set.
func (s *Store) Timers() (n int) {
	for _, a := range s.alarms {
		if t, ok := a.(*Timers); ok {
			n += t.cells.records
		}
	}
	return n
}
