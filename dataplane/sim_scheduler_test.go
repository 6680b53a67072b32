package dataplane

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"path"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/galestream/gale/dataplane/internal/system"
)

// scheduler runs goroutines one at a time, in an order that its seed decides. It must be used inside a synctest
// bubble, whose clock only it moves. Nothing in the simulation needs a lock.
type scheduler struct {
	*rand.Rand
	start, now time.Time
	goroutines []*coroutine
	runnable   []*coroutine
	current    *coroutine
	started    uint64
	// trace is a hash of all that has happened.
	trace uint64
	// failure is the first, and ends the run.
	failure string
	// describing makes a goroutine that is resumed say where it waits, and go on waiting.
	describing bool
}

// process is the system.System of one worker, or of the world around the workers.
type process struct {
	scheduler *scheduler
	name      string
	// dead says that it has crashed or exited. Its goroutines run to their end, but have no effect outside it.
	dead        bool
	frozenUntil time.Time
}

type coroutine struct {
	id      uint64
	process *process
	resume  func() (struct{}, bool)
	yield   func(struct{}) bool
	// It waits for one of these three, as a system.Waiter does. ctx is nil until it first waits.
	ctx   context.Context
	ready <-chan struct{}
	until time.Time
	// preemptedUntil keeps it from running, whatever it waits for.
	preemptedUntil time.Time
	waitsAt        string
}

func newScheduler(seed uint64) *scheduler {
	return &scheduler{Rand: rand.New(rand.NewPCG(seed, 0)), start: time.Now(), now: time.Now()}
}

// Go implements system.System.
func (p *process) Go(f func()) <-chan struct{} {
	s, done := p.scheduler, make(chan struct{})
	s.started++
	c := &coroutine{id: s.started, process: p}
	c.resume, _ = iter.Pull(func(yield func(struct{}) bool) {
		defer close(done)
		defer func() {
			if cause := recover(); cause != nil {
				s.failf("%s panicked: %v\n%s", p.name, cause, debug.Stack())
			}
		}()
		c.yield = yield
		f()
	})
	s.goroutines = append(s.goroutines, c)
	return done
}

// NewWaiter implements system.System. It returns early in the same cases as the real one.
func (p *process) NewWaiter() system.Waiter {
	var alarm time.Time
	return func(ctx context.Context, ready <-chan struct{}, until time.Time) {
		alarm = system.Earliest(alarm, until)
		if !p.scheduler.wait(ctx, ready, alarm) && ctx.Err() == nil {
			alarm = system.Never
		}
	}
}

// Random implements system.System.
func (p *process) Random() uint64 { return p.scheduler.Uint64() }

// wait lets the other goroutines run, and reports whether it received from ready.
func (s *scheduler) wait(ctx context.Context, ready <-chan struct{}, until time.Time) bool {
	c := s.current
	c.ctx, c.ready, c.until = ctx, ready, until
	if s.oneIn(200) {
		c.preemptedUntil = s.now.Add(s.upTo(10 * time.Millisecond))
	}
	c.yield(struct{}{})
	for s.describing {
		c.waitsAt = callers()
		c.yield(struct{}{})
	}
	select {
	case <-ready:
		return true
	default:
		return false
	}
}

// sleep reports false if ctx has ended.
func (s *scheduler) sleep(ctx context.Context, d time.Duration) bool {
	s.wait(ctx, nil, s.now.Add(d))
	return ctx.Err() == nil
}

// runnableAt returns when it can next run, if nothing else happens.
func (c *coroutine) runnableAt(now time.Time) time.Time {
	at := c.until
	// A bell has a buffer, and looking must not empty it. Any other channel is only ever closed.
	if c.ctx == nil || len(c.ready) > 0 || c.ctx.Err() != nil || cap(c.ready) == 0 && system.Closed(c.ready) {
		at = now
	}
	if at.IsZero() {
		return system.Never
	}
	return latest(at, latest(c.preemptedUntil, c.process.frozenUntil))
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// step runs one goroutine until it waits, or moves the clock on. It reports false if nothing can ever run again.
func (s *scheduler) step() bool {
	s.runnable = s.runnable[:0]
	next := system.Never
	for _, c := range s.goroutines {
		switch at := c.runnableAt(s.now); {
		case at.IsZero():
		case at.After(s.now):
			next = system.Earliest(next, at)
		default:
			s.runnable = append(s.runnable, c)
		}
	}
	switch {
	case len(s.runnable) == 0 && next.IsZero():
		return false
	case len(s.runnable) == 0:
		// As on a real machine, a timer is a little late, and others may be due by then.
		s.advance(next.Sub(s.now) + s.upTo(300*time.Microsecond))
	case s.oneIn(50):
		s.advance(s.upTo(500 * time.Microsecond))
	default:
		s.resume(s.runnable[s.IntN(len(s.runnable))])
	}
	return true
}

func (s *scheduler) resume(c *coroutine) {
	s.record(c.id)
	s.current = c
	if _, waiting := c.resume(); !waiting {
		s.goroutines = slices.DeleteFunc(s.goroutines, func(other *coroutine) bool { return other == c })
	}
}

func (s *scheduler) advance(d time.Duration) {
	time.Sleep(d)
	// A function given to time.AfterFunc has a goroutine of its own, which must be done before the next step.
	synctest.Wait()
	s.now = time.Now()
	s.record(uint64(d))
}

// record adds to the trace, as FNV-1a would.
func (s *scheduler) record(values ...uint64) {
	for _, v := range values {
		s.trace = (s.trace ^ v) * 1099511628211
	}
}

func (s *scheduler) oneIn(n int) bool { return s.IntN(n) == 0 }

func (s *scheduler) upTo(d time.Duration) time.Duration { return time.Duration(s.Int64N(int64(d))) }

// spread returns a time of up to d. Each of the eight halvings below d is as likely as any other.
func (s *scheduler) spread(d time.Duration) time.Duration { return s.upTo(d >> s.IntN(8)) }

func pick[T any](s *scheduler, among ...T) T { return among[s.IntN(len(among))] }

func (s *scheduler) failf(format string, args ...any) {
	if s.failure == "" {
		s.failure = fmt.Sprintf("after %v, with trace %016x: %s", s.now.Sub(s.start), s.trace, fmt.Sprintf(format, args...))
	}
}

// describe says what every goroutine waits for. It must not be called from one of them.
func (s *scheduler) describe() string {
	s.describing = true
	defer func() { s.describing = false }()
	var lines []string
	for _, c := range s.goroutines {
		if c.ctx == nil {
			continue
		}
		c.resume()
		deadline := "with no deadline"
		if !c.until.IsZero() {
			deadline = fmt.Sprint("for ", c.until.Sub(s.now))
		}
		lines = append(lines, fmt.Sprintf("%s waits %s in %s", c.process.name, deadline, c.waitsAt))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// callers lists the innermost calls that led to a wait.
func callers() string {
	var calls []string
	counters := make([]uintptr, 16)
	frames := runtime.CallersFrames(counters[:runtime.Callers(3, counters)])
	for more := true; more && len(calls) < 4; {
		var f runtime.Frame
		f, more = frames.Next()
		if file := path.Base(f.File); file != "sim_scheduler_test.go" && strings.Contains(f.Function, "/gale/") {
			calls = append(calls, fmt.Sprintf("%s (%s:%d)", path.Base(f.Function), file, f.Line))
		}
	}
	return strings.Join(calls, " < ")
}
