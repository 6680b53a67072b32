package system

import (
	"sync"
	"time"
)

// Beat is the period of all that a worker does often and could do a little later. All workers keep the same beat, by the
// clock, since waking a process costs far more than a few records do.
const Beat = 3 * time.Millisecond

// NextBeat returns the first after a time.
func NextBeat(now time.Time) time.Time { return now.Add(Beat - time.Duration(now.UnixNano())%Beat) }

// metronome lets all that wait for the next beat share one exact sleep.
type metronome struct {
	mu sync.Mutex
	// tick is nil while nothing waits.
	tick chan struct{}
}

var beats metronome

// tickAt returns a channel that is closed at a time or before, or nil unless that time is the next beat.
func (m *metronome) tickAt(at time.Time) <-chan struct{} {
	if at.IsZero() || time.Duration(at.UnixNano())%Beat != 0 {
		return nil
	}
	if wait := time.Until(at); wait <= 0 || wait > Beat {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tick == nil {
		m.tick = make(chan struct{})
		go m.ring(at)
	}
	return m.tick
}

func (m *metronome) ring(at time.Time) {
	sleepExactly(time.Until(at))
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.tick)
	m.tick = nil
}
