// Package ratelimit limits a spout to a rate, which its tasks share without talking to each other.
package ratelimit

import (
	"math"
	"time"

	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/topology"
)

// catchUp is how much of a pause is made up for by a burst. It must exceed the tenth of a second for which Gale may not
// call an idle spout, or the rate would never be reached.
const catchUp = 200 * time.Millisecond

// Check refuses a `rate` setting that makes no sense.
func Check(rate float64) error {
	if rate < 0 || math.IsNaN(rate) || math.IsInf(rate, 0) {
		return setting.Errorf("rate", "%v is not a rate; give a number above 0, or leave it out for no limit", rate)
	}
	return nil
}

// Limiter is one task's part of a rate. A nil Limiter allows everything.
type Limiter struct {
	task   topology.Task
	rate   float64
	tokens float64
	last   time.Time
}

// New returns a limiter for a task that has mine of the total work that is left, in any unit. Its part of the rate is
// mine/total, so the parts add up to the whole rate however the work is spread. A rate of 0 is no limit.
func New(task topology.Task, rate float64, mine, total int64) *Limiter {
	if rate == 0 || mine == 0 {
		return nil
	}
	// Tasks start out of step, so that together they emit evenly.
	head := 1 - float64(task.Index())/float64(task.Count())
	return &Limiter{task: task, rate: rate * (float64(mine) / float64(total)), tokens: head}
}

// Allow reports whether one more record may go now, and counts it if so.
func (l *Limiter) Allow() bool { return l == nil || l.take() }

func (l *Limiter) take() bool {
	now := l.task.Now()
	if !l.last.IsZero() {
		l.tokens = min(l.tokens+max(now.Sub(l.last), 0).Seconds()*l.rate, 1+catchUp.Seconds()*l.rate)
	}
	l.last = now
	if l.tokens < 1 {
		return false
	}
	l.tokens--
	return true
}
