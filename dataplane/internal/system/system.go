// Package system is how the worker starts goroutines, waits, and draws random numbers. It does none of those in any
// other way, so a simulation can run a whole cluster's workers one step at a time, in an order that a seed decides.
package system

import (
	"context"
	"math/rand/v2"
	"time"
)

// System is the real one, or a simulation.
type System interface {
	// Go runs f in a goroutine, and closes the channel when that ends.
	Go(f func()) (done <-chan struct{})
	// NewWaiter returns a Waiter for one goroutine.
	NewWaiter() Waiter
	Random() uint64
}

// Waiter blocks until it receives from ready, ctx ends or, unless it is zero, a time has come. It may return
// early, at a time that an earlier call asked for. The caller must hold no lock.
type Waiter func(ctx context.Context, ready <-chan struct{}, until time.Time)

// Real is the System of a worker process.
type Real struct{}

// Go implements System.
func (Real) Go(f func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	return done
}

// Random implements System.
func (Real) Random() uint64 { return rand.Uint64() }

// NewWaiter implements System.
func (Real) NewWaiter() Waiter {
	var alarm <-chan time.Time
	var alarmAt time.Time
	return func(ctx context.Context, ready <-chan struct{}, until time.Time) {
		// An early return only costs the caller a turn of its loop, so the alarm is rarely moved.
		tick := beats.tickAt(until)
		if sooner := Earliest(alarmAt, until); tick == nil && !sooner.Equal(alarmAt) {
			alarm, alarmAt = time.After(time.Until(sooner)), sooner
		}
		select {
		case <-ready:
		case <-ctx.Done():
		case <-tick:
		case <-alarm:
			alarm, alarmAt = nil, time.Time{}
		}
	}
}

// Never is the time of a wait with no deadline, or of something that is not due.
var Never time.Time

// Await waits until ready is closed or rung, and reports false if ctx has ended.
func Await(ctx context.Context, s System, ready <-chan struct{}) bool {
	s.NewWaiter()(ctx, ready, Never)
	return ctx.Err() == nil
}

// Sleep waits for a time, and reports false if ctx has ended.
func Sleep(ctx context.Context, s System, d time.Duration) bool {
	s.NewWaiter()(ctx, nil, time.Now().Add(d))
	return ctx.Err() == nil
}

// Closed reports whether a channel, on which nothing is sent, has been closed.
func Closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Earliest returns the earlier of two times, either of which may be Never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
