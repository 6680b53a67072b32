package dataplane

import (
	"bytes"
	"cmp"
	"runtime"
	"sync"
	"time"

	"github.com/galestream/gale/internal/metrics"
)

const (
	// blockingAfter is how long a checkpoint waits before the task that it waits for is named.
	blockingAfter = 2 * time.Second
	// Taking a stack stops every goroutine, so it is done only every stackEvery.
	stackEvery = 5 * time.Second
)

// excuse is why an executor waits of its own accord.
type excuse struct {
	task *task
	why  string
}

// excuse sets it, or clears it if t is nil.
func (e *executor) excuse(t *task, why string) {
	if t != nil {
		e.excused.Store(&excuse{t, why})
	} else if e.excused.Load() != nil {
		e.excused.Store(nil)
	}
}

// lookout notices from the outside that an executor holds up a checkpoint.
type lookout struct {
	mu sync.Mutex
	// captured has stood still, behind what is wanted, since behind. The executor has been at work since busy,
	// which is when it was last seen to have waited.
	captured, waits uint64
	behind, busy    time.Time
	stack           string
	stackTaken      time.Time
}

// blocking returns nil if the executor is up to date, or only waits for another.
func (e *executor) blocking(now time.Time) *metrics.Blocking {
	l := &e.lookout
	l.mu.Lock()
	defer l.mu.Unlock()
	if captured := e.captured.Load(); captured != l.captured || captured >= e.run.checkpoints.wanted.Load() || l.behind.IsZero() {
		l.captured, l.behind = captured, now
	}
	e.out.mu.Lock()
	spells := e.spells.Load()
	if e.opened.Load() && (spells%2 == 0 || e.out.blocked > 0 || spells+e.out.waits != l.waits) || l.busy.IsZero() {
		l.waits, l.busy = spells+e.out.waits, now
	}
	e.out.mu.Unlock()
	_, timeout := e.run.spec.CheckpointEvery()
	patience := min(blockingAfter, timeout/2)
	b := &metrics.Blocking{For: now.Sub(l.behind).Round(100 * time.Millisecond), Task: cmp.Or(e.calling.Load(), e.tasks[0]).id}
	switch excuse := e.excused.Load(); {
	case now.Sub(l.behind) < patience:
		return nil
	case excuse != nil:
		b.Task, b.Why = excuse.task.id, excuse.why
		return b
	case now.Sub(l.busy) < patience/2:
		return nil
	case e.opened.Load():
		b.Why = "it is busy, in one long call or with the tuples ahead of the barrier"
	default:
		b.Why = "it has not opened yet"
	}
	if goroutine := e.goroutine.Load(); goroutine != nil && now.Sub(l.stackTaken) > stackEvery {
		l.stack, l.stackTaken = stackOf(*goroutine), now
	}
	b.Stack = l.stack
	return b
}

// thisGoroutine returns what the stack of the calling goroutine starts with, as in "goroutine 7 [".
func thisGoroutine() []byte {
	buf := make([]byte, 64)
	runtime.Stack(buf, false)
	return buf[:bytes.IndexByte(buf, '[')+1]
}

func stackOf(goroutine []byte) string {
	buf := make([]byte, 8<<20)
	for stack := range bytes.SplitSeq(buf[:runtime.Stack(buf, true)], []byte("\n\n")) {
		if bytes.HasPrefix(stack, goroutine) {
			return clip(string(stack), maxStack)
		}
	}
	return ""
}
