package dataplane

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
)

// concludeExactly follows an Execute that did anything but succeed plainly, given the task's progress during it.
func (t *boltTask) concludeExactly(err error, progress uint64) {
	b := t.bolt
	x, a := b.exact, t.attempt
	t.attempt = nil
	if err != nil {
		t.undoCall(err, progress)
	}
	switch {
	case a != nil:
		b.out.mu.Lock()
		a.acted = a.acted || t.store.Written() || t.irrevocable
		if a.acted && a.void {
			b.run.rollBack(fmt.Sprintf("%s failed a held tuple after acting on it: %s", b.Component, message(cmp.Or(a.cause, errShared))), blameFor(a.cause))
		}
		if len(x.staged.emits) > 0 {
			x.attempts.tie(staged{slices.Clone(x.staged.emits), slices.Clone(x.staged.values)}, []*attempt{a})
			x.staged.reset()
		}
		t.unacked++
		x.attempts.release(a, err)
		b.out.awaitRoom()
		b.out.mu.Unlock()
		t.keepCall()
	case err != nil:
		b.out.mu.Lock()
		t.unacked++
		b.out.mu.Unlock()
		x.fail(t.keep(nil), t.retrying, err)
	default:
		t.keepCall()
		if t.retrying != nil {
			x.retries.Succeed(t.retrying, time.Now())
		}
	}
}

func recordOf(in input, history *ack.Record) *ack.Record {
	if history != nil {
		return history
	}
	return &ack.Record{ID: in, Values: slices.Concat(in.in.Values...), Replayed: in.round != 0}
}

// fail queues a tuple for a retry, or gives it up.
func (x *exact) fail(in input, history *ack.Record, err error) {
	b, t, r := x.bolt, in.task, recordOf(in, history)
	f := t.failure(err)
	b.out.mu.Lock()
	t.count(&f)
	b.out.mu.Unlock()
	b.interrupted.Store(true)
	if x.retries.Fail(r, f, b.upstream > frame.Flowing, time.Now()) {
		x.giveUp(in, r, f.Error)
	}
}

func (x *exact) giveUp(in input, r *ack.Record, why string) {
	t, stream := in.task, in.in.Stream
	if x.bolt.run.spec.Config.OnFailure == topology.Halt && in.round == 0 {
		t.Report(halt(in.in, r.Attempts, why))
		return
	}
	l := letter{control.Letter{
		Time: time.Now().UTC(), Stream: stream.Name, Fields: stream.Fields, Values: r.Values,
		To: t.Component(), Index: t.Index(), Bolt: t.Component(), Error: why, Attempts: r.Attempts,
	}, stream.Component, in.round}
	x.letters = append(x.letters, l)
	x.debts.add(x, l.Size())
}

func halt(in *host.Input, attempts int, why string) error {
	tuple := clip(fmt.Sprint(topology.Tuple(in.Tuple())), maxMessage/4)
	return topology.Fatal(fmt.Errorf("the record %s failed %s, and on_failure is halt; the last error: %s", tuple, times(attempts), why))
}

func times(n int) string {
	if n == 1 {
		return "once"
	}
	return fmt.Sprintf("%d times", n)
}

// retry sees to the attempts that have ended, and executes the tuples that are due. It returns when it is next needed.
func (x *exact) retry(now time.Time) (wakeAt time.Time) {
	b := x.bolt
	b.out.mu.Lock()
	wakeAt = x.attempts.sweep(now)
	returned := x.attempts.returned
	x.attempts.returned = nil
	for _, a := range returned {
		if a.void {
			x.attempts.remove(a)
		}
	}
	b.out.mu.Unlock()
	for _, a := range returned {
		switch {
		case !a.void:
			x.retries.Succeed(a.record, now)
		case a.cause == nil:
			x.retries.Again(recordOf(a.input, a.record), now)
		default:
			x.fail(a.input, a.record, a.cause)
		}
	}
	if b.out.overdrawn() {
		return wakeAt
	}
	for r := x.retries.Due(now); r != nil; r = x.retries.Due(now) {
		x.executeStored(r, now)
		if b.interrupted.Load() {
			break
		}
	}
	if !b.out.overdrawn() {
		wakeAt = earliest(wakeAt, x.executeRestored(now))
	}
	b.retrying.Store(int64(x.retries.Len()))
	b.down.Store(x.retries.Down())
	return earliest(wakeAt, x.retries.NextDue())
}

// executeStored executes a tuple that has waited, unless it is a letter that has been discarded since.
func (x *exact) executeStored(r *ack.Record, now time.Time) {
	in := r.ID.(input)
	if in.round != 0 && in.round < x.bolt.run.orders.Load().ReplayRound {
		x.retries.Succeed(r, now)
		return
	}
	in.task.executeAgain(r)
}

func (t *boltTask) executeAgain(r *ack.Record) {
	in, call := r.ID.(input).in, &t.call
	// A batch may be under way.
	stream, source := call.Stream, call.Task
	call.Stream, call.Task, call.Values, t.retrying = in.Stream, in.Task, in.Values, r
	t.executor.calling.Store(&t.task)
	err := guard(func() error { return t.code.Execute(topology.Tuple(call.Tuple()), topology.Output(call.Output())) })
	call.Serial++
	t.conclude(err)
	call.Stream, call.Task, t.retrying = stream, source, nil
}

// admit reports whether the executor may go on to a new tuple and, if not, when to ask again.
func (x *exact) admit(now time.Time) (ok bool, again time.Time) {
	b := x.bolt
	ok, again = x.retries.Admit(now)
	if !ok {
		for r := range x.retries.All() {
			if r.Last != nil {
				b.excuse(&r.ID.(input).task.task, "it keeps failing its tuples: "+r.Last.Error)
				break
			}
		}
		return false, again
	}
	b.out.mu.Lock()
	full := x.attempts.full()
	b.out.mu.Unlock()
	switch {
	case full:
		b.excuse(b.tasks[0], "it holds too many tuples to be given more")
		x.flush()
		return false, x.flushAt
	case x.debts.tooHigh(x):
		b.excuse(b.tasks[0], "too much of its output waits to be published")
		return false, again
	}
	b.excuse(nil, "")
	return true, again
}

// unsettled reports whether any tuple is held, or waits for a retry or since a restore.
func (x *exact) unsettled() bool {
	x.bolt.out.mu.Lock()
	defer x.bolt.out.mu.Unlock()
	return len(x.restored)+x.retries.Len()+x.attempts.open.Len() > 0
}

// holdBack returns the least watermarks of the tuples that are not done with.
func (x *exact) holdBack() (seen, sent int64) {
	seen, sent = state.Forever, state.Forever
	if len(x.restored) > 0 {
		seen, sent = x.restored[0].ID.(input).seen, state.Never
	}
	for r := range x.retries.All() {
		seen, sent = min(seen, r.ID.(input).seen), min(sent, r.ID.(input).sent)
	}
	x.bolt.out.mu.Lock()
	defer x.bolt.out.mu.Unlock()
	for a := range x.attempts.all {
		seen, sent = min(seen, a.seen), min(sent, a.sent)
	}
	return seen, sent
}
