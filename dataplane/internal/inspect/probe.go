// Package inspect looks at a running worker from outside its executors: rates and latencies, errors, taps, profiles,
// and what an executor that makes no progress is doing.
package inspect

import (
	"bytes"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/measure"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/task"
)

const (
	// blockingAfter is how long a checkpoint waits before the task that it waits for is named.
	blockingAfter = 2 * time.Second
	// Taking a stack stops every goroutine, so it is done only every stackEvery.
	stackEvery = 5 * time.Second
)

var processStart = time.Now()

// Uptime is the clock of package measure. It is cheaper to read than time.Now.
func Uptime() time.Duration { return time.Since(processStart) }

// Probe is what one executor says of its own work, cheaply and without reading the clock for each call. Another
// goroutine can tell from it that the executor is stuck. It is safe for concurrent use.
type Probe struct {
	Stopwatch measure.Stopwatch
	Taps      Taps

	// switches counts the changes between waiting and working, so it is odd while the executor works.
	switches atomic.Uint64
	// creditWaits counts the waits for credit, and waiters the goroutines that are in one.
	creditWaits atomic.Uint64
	waiters     atomic.Int32
	calling     atomic.Int32
	reason      atomic.Pointer[blockReason]
	goroutine   atomic.Pointer[[]byte]

	// mu guards what the observer saw last.
	mu sync.Mutex
	// call changes whenever the executor is seen to have made progress, and work whenever it is seen to have waited.
	call, work, checkpoint observation
	stack                  string
	stackTaken             time.Time
}

type blockReason struct {
	task int
	why  string
}

// observation is a value, and since when the observer has seen it.
type observation struct {
	value uint64
	since time.Time
}

// age returns how long the value has been the same, and 0 if restart is set.
func (s *observation) age(value uint64, restart bool, now time.Time) time.Duration {
	if restart || value != s.value || s.since.IsZero() {
		*s = observation{value, now}
	}
	return now.Sub(s.since)
}

// Attach is called from the executor's goroutine, whose stack the probe can then show.
func (p *Probe) Attach() {
	// The stack starts as in "goroutine 7 [".
	buf := make([]byte, 64)
	runtime.Stack(buf, false)
	p.goroutine.Store(new(buf[:bytes.IndexByte(buf, '[')+1]))
}

// Switch says that the executor changes from waiting to working, or back, and what its time counts as from now on.
func (p *Probe) Switch(to measure.Activity) {
	p.switches.Add(1)
	p.Stopwatch.Switch(to, Uptime())
}

// WaitForCredit runs a wait of the executor, or of one of its tasks' goroutines, for a receiver.
func (p *Probe) WaitForCredit(wait func()) {
	p.waiters.Add(1)
	p.creditWaits.Add(1)
	wait()
	p.waiters.Add(-1)
}

// Calling says which task the executor calls next.
func (p *Probe) Calling(task int) {
	if p.calling.Load() != int32(task) {
		p.calling.Store(int32(task))
	}
}

// Block says why the executor has chosen to wait, because of a task.
func (p *Probe) Block(task int, why string) { p.reason.Store(&blockReason{task, why}) }

// Unblock ends that.
func (p *Probe) Unblock() {
	if p.Blocked() {
		p.reason.Store(nil)
	}
}

// Blocked reports whether Block is in force.
func (p *Probe) Blocked() bool { return p.reason.Load() != nil }

func (p *Probe) waiting() bool { return p.switches.Load()%2 == 0 || p.waiters.Load() > 0 }

// StuckFor returns how long the executor has been in one call, given a count that grows with its progress.
func (p *Probe) StuckFor(progress uint64, now time.Time) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.call.age(p.switches.Load()+progress, p.waiting(), now)
}

// Progress is how an executor stands with the checkpoints.
type Progress struct {
	Opened bool
	// Passed is the last checkpoint that it has passed, and Latest the last that has begun.
	Passed, Latest uint64
	Timeout        time.Duration
}

// Blocking describes the task that holds up a checkpoint. It is nil if the executor is up to date, or only waits for another.
func (p *Probe) Blocking(at Progress, now time.Time) *metrics.Blocking {
	p.mu.Lock()
	defer p.mu.Unlock()
	behind := p.checkpoint.age(at.Passed, at.Passed >= at.Latest, now)
	busy := p.work.age(p.switches.Load()+p.creditWaits.Load(), at.Opened && p.waiting(), now)
	threshold := min(blockingAfter, at.Timeout/2)
	b := &metrics.Blocking{For: behind.Round(100 * time.Millisecond), Task: int(p.calling.Load())}
	switch reason := p.reason.Load(); {
	case behind < threshold:
		return nil
	case reason != nil:
		b.Task, b.Why = reason.task, reason.why
		return b
	case busy < threshold/2:
		return nil
	case at.Opened:
		b.Why = "it is busy, in one long call or with the tuples ahead of the barrier"
	default:
		b.Why = "it has not opened yet"
	}
	if goroutine := p.goroutine.Load(); goroutine != nil && now.Sub(p.stackTaken) > stackEvery {
		p.stack, p.stackTaken = stackOf(*goroutine), now
	}
	b.Stack = p.stack
	return b
}

func stackOf(goroutine []byte) string {
	buf := make([]byte, 8<<20)
	for stack := range bytes.SplitSeq(buf[:runtime.Stack(buf, true)], []byte("\n\n")) {
		if bytes.HasPrefix(stack, goroutine) {
			return task.Clip(string(stack), task.MaxStack)
		}
	}
	return ""
}
