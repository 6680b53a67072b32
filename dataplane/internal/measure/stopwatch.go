// Package measure has the instruments that executors carry: where their time goes, how long records take, and
// which key is most frequent. Time is an input, as a duration since any fixed moment.
package measure

import (
	"sync"
	"time"
)

// Activity is what an executor spends time on.
type Activity uint8

// The activities.
const (
	Idle Activity = iota
	Busy
	ForCredit
	ForAcks
	ForCheckpoint
	activities
)

// Spent is time by Activity.
type Spent [activities]time.Duration

// Stopwatch divides an executor's time among activities. It starts Idle, and is safe for concurrent use.
type Stopwatch struct {
	mu        sync.Mutex
	doing     Activity
	congested bool
	since     time.Duration
	spent     Spent
}

// Switch says what the executor does from now on.
func (s *Stopwatch) Switch(to Activity, now time.Duration) {
	s.mu.Lock()
	s.advance(now)
	s.doing = to
	s.mu.Unlock()
}

// SetCongested says whether a batch waits for credit. While one does, all time is ForCredit: the emit that waits
// may be another goroutine's, with the executor idle or waiting for that.
func (s *Stopwatch) SetCongested(congested bool, now time.Duration) {
	s.mu.Lock()
	s.advance(now)
	s.congested = congested
	s.mu.Unlock()
}

// Read returns the time spent so far, the present activity's included.
func (s *Stopwatch) Read(now time.Duration) Spent {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advance(now)
	return s.spent
}

// advance ignores a time that is past, as callers read the clock before they have the lock.
func (s *Stopwatch) advance(now time.Duration) {
	doing := s.doing
	if s.congested {
		doing = ForCredit
	}
	if now > s.since {
		s.spent[doing] += now - s.since
		s.since = now
	}
}
