// Package backoff spaces out retries.
package backoff

import (
	"context"
	"time"
)

// Delay doubles from first up to limit as failures, counted from 0, mount.
func Delay(failures int, first, limit time.Duration) time.Duration {
	return min(first<<min(failures, 20), limit)
}

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// Beat returns the next multiple of a period, by the clock. Timers that wait for beats go off together, which
// matters because waking an idle process costs far more than what any of them does.
func Beat(now time.Time, period time.Duration) time.Time {
	return now.Add(period - time.Duration(now.UnixNano())%period)
}

// SleepToBeat is Sleep until the next Beat.
func SleepToBeat(ctx context.Context, period time.Duration) bool {
	return Sleep(ctx, time.Until(Beat(time.Now(), period)))
}

// Retry spaces out the tries at something whose owner does not sleep between them. The zero value has not failed.
type Retry struct {
	// At is when to try next.
	At       time.Time
	failures int
}

// Failed notes a failure, and returns when to try again: after a tenth of a second at first, and at most after limit.
func (r *Retry) Failed(now time.Time, limit time.Duration) time.Time {
	r.At = now.Add(Delay(r.failures, 100*time.Millisecond, limit))
	r.failures++
	return r.At
}

// Failing reports whether it has failed since the last Reset.
func (r *Retry) Failing() bool { return r.failures > 0 }

// Reset follows a success.
func (r *Retry) Reset() { *r = Retry{} }
