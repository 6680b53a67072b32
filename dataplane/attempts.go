package dataplane

import (
	"cmp"
	"container/list"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/internal/host"
)

const (
	// No new tuple is executed while an executor holds so many, or so many bytes.
	maxHeld      = 1 << 18
	maxHeldBytes = 64 << 20
	// Past maxTiedBytes, emits no longer wait for their anchors.
	maxTiedBytes = 64 << 20
)

// input is a tuple that outlives its call.
type input struct {
	task *boltTask
	in   *host.Input
	// seen and sent are the executor's watermarks when it came, before any holding back. Neither is passed until it is done with.
	seen, sent int64
	// split is the task that sent it, or 0 for one from a checkpoint.
	split int
	// round is that of the replay that it comes from, or 0 if it is no dead letter.
	round uint32
	// order rises from each tuple that an executor is given to the next.
	order uint64
}

// attempt is one execution of a tuple that is held, or is anchored together with one that is.
type attempt struct {
	input
	// record is the tuple's history, if it has failed before.
	record *ack.Record
	size   int
	// claims counts the call and the holds that are not yet settled, and unsent the emits that wait.
	claims, unsent int
	emits          []*tied
	// acted says that it has had an effect that only a rollback can undo.
	acted bool
	// void says that it is to be done again, because of cause or else of a tuple that shares an emit with it.
	void  bool
	cause error

	serial          uint64
	since, deadline time.Time
	// entry is nil once nothing more can happen to it.
	entry    *list.Element
	returned bool
}

// tied is emits that wait for all their anchors to be acked.
type tied struct {
	staged
	anchors []*attempt
	waiting int
	over    bool
}

// attempts follows the held tuples of an executor in a topology with checkpoints. All of it is under the outbox's lock.
//
// An attempt has no effect until it has succeeded, so one that fails can be done again, and one that is
// still open at a barrier can be stored as the tuple that it is.
type attempts struct {
	bolt *bolt
	// open is oldest first.
	open             list.List
	bytes, tiedBytes int
	// serial numbers the attempts. Those up to loose were open during an emit that has no anchor.
	serial, loose uint64
	// returned holds those that the executor has to see to: the void, and retries that have succeeded.
	returned  []*attempt
	nextSweep time.Time
}

// grip implements host.Anchor.
type grip struct {
	*attempt
	settled bool
	// mistake turns an ack into a fail, after an emit anchored to the tuple could not be sent.
	mistake error
}

// currentAttempt returns that of the tuple being executed, given a copy of it or nil. It needs the outbox's lock.
func (t *boltTask) currentAttempt(kept *host.Input) *attempt {
	if t.attempt != nil {
		return t.attempt
	}
	as, now := &t.bolt.exact.attempts, time.Now()
	as.serial++
	a := &attempt{input: t.keep(kept), record: t.retrying, claims: 1, serial: as.serial, since: now, deadline: now.Add(t.bolt.run.timeout)}
	for _, value := range a.in.Values {
		a.size += len(value)
	}
	a.entry = as.open.PushBack(a)
	as.bytes += a.size
	if as.full() {
		t.bolt.interrupted.Store(true)
	}
	t.eventful, t.attempt = true, a
	return a
}

// keep returns the tuple being executed, given a copy of it or nil.
func (t *boltTask) keep(kept *host.Input) input {
	if t.retrying != nil {
		return t.retrying.ID.(input)
	}
	if kept == nil {
		kept = new(t.call.Clone())
	}
	return input{t, kept, t.bolt.clock.input.Time, t.bolt.clock.reached, kept.Task, t.bolt.cursor.Replay(), t.bolt.nextOrder()}
}

func (as *attempts) full() bool { return as.open.Len() >= maxHeld || as.bytes >= maxHeldBytes }

func (as *attempts) noteLooseEmit() { as.loose = as.serial }

// tie takes over some emits, whose anchors may repeat.
func (as *attempts) tie(emits staged, anchors []*attempt) {
	slices.SortFunc(anchors, func(a, b *attempt) int { return cmp.Compare(a.serial, b.serial) })
	e := &tied{staged: emits, anchors: slices.Compact(anchors)}
	e.waiting = len(e.anchors)
	as.tiedBytes += e.cost()
	for _, a := range e.anchors {
		a.emits = append(a.emits, e)
		a.unsent++
	}
	if slices.ContainsFunc(e.anchors, func(a *attempt) bool { return a.void }) {
		as.drop(e)
	} else if as.tiedBytes > maxTiedBytes {
		as.send(e)
	}
}

func (e *tied) cost() int { return len(e.values) + 128 }

func (as *attempts) close(e *tied) {
	as.tiedBytes -= e.cost()
	e.staged, e.anchors, e.over = staged{}, nil, true
}

func (as *attempts) send(e *tied) {
	anchors := e.anchors
	e.send(as.bolt.out)
	as.close(e)
	for _, a := range anchors {
		a.acted = true
		a.unsent--
		as.conclude(a)
	}
}

// drop voids all the anchors of an emit, since doing any of them again would repeat its share of it.
func (as *attempts) drop(e *tied) {
	anchors := e.anchors
	as.close(e)
	why := errShared
	if i := slices.IndexFunc(anchors, func(a *attempt) bool { return a.cause != nil }); i >= 0 {
		why = anchors[i].cause
	}
	for _, a := range anchors {
		as.cancel(a, why)
	}
}

var errShared = errors.New("a tuple that shares an emit with it failed")

// cancel voids an attempt.
func (as *attempts) cancel(a *attempt, why error) {
	if a.void {
		return
	}
	a.void = true
	if a.acted {
		as.bolt.run.rollBack(fmt.Sprintf("%s failed a held tuple after acting on it: %s", as.bolt.Component, message(why)), blameFor(why))
	}
	for _, e := range a.emits {
		if !e.over {
			as.drop(e)
		}
	}
	as.conclude(a)
}

// release settles one claim.
func (as *attempts) release(a *attempt, cause error) {
	if a.entry == nil || a.returned {
		return // It has timed out.
	}
	a.claims--
	if cause != nil {
		a.cause = cmp.Or(a.cause, cause)
		as.cancel(a, cause)
	}
	if a.claims == 0 && !a.void {
		for _, e := range a.emits {
			e.waiting--
			if e.waiting == 0 && !e.over {
				as.send(e)
			}
		}
	}
	as.conclude(a)
}

// conclude ends an attempt that nothing more can happen to.
func (as *attempts) conclude(a *attempt) {
	if a.claims > 0 || a.unsent > 0 && !a.void || a.entry == nil || a.returned {
		return
	}
	wasFull := as.full()
	if !a.void {
		a.task.unacked--
		as.remove(a)
	}
	// A void one stays open until the executor has taken it, so that no barrier misses it.
	a.returned = a.void || a.record != nil
	if a.returned {
		as.returned = append(as.returned, a)
	}
	a.emits = nil
	if a.returned || wasFull || as.open.Len() == 0 || as.bolt.excused.Load() != nil || as.bolt.clock.heldBack.Load() {
		as.bolt.in.bell.Ring()
	}
}

func (as *attempts) remove(a *attempt) {
	as.open.Remove(a.entry)
	as.bytes -= a.size
	a.entry = nil
}

func (as *attempts) all(yield func(*attempt) bool) {
	for entry := as.open.Front(); entry != nil; {
		a := entry.Value.(*attempt)
		entry = entry.Next()
		if !yield(a) {
			return
		}
	}
}

// sweep fails the attempts that have been held for too long, and returns when to look again.
func (as *attempts) sweep(now time.Time) time.Time {
	if as.open.Len() == 0 {
		return time.Time{}
	}
	if timeout := as.bolt.run.timeout; !now.Before(as.nextSweep) {
		as.nextSweep = now.Add(timeout / 8)
		for _, a := range slices.Collect(as.all) {
			if a.claims > 0 && now.After(a.deadline) {
				a.claims = 1
				as.release(a, fmt.Errorf("it held a tuple for longer than the message timeout of %v", timeout))
			}
		}
	}
	return as.nextSweep
}

// saveable returns the open attempts, or a task that must settle its own before a checkpoint, as the state
// or the output may already owe something to them.
func (as *attempts) saveable() (open []*attempt, inTheWay *boltTask) {
	for a := range as.all {
		if !a.void && (a.acted || a.serial <= as.loose || as.bolt.component.Declared.Stateful || a.task.sink.code != nil) {
			return nil, a.task
		}
		open = append(open, a)
	}
	return open, nil
}

func (g *grip) condemn(mistake error) {
	g.task.bolt.out.mu.Lock()
	defer g.task.bolt.out.mu.Unlock()
	g.mistake = mistake
}

// Settle implements host.Anchor.
func (g *grip) Settle(cause error) error {
	t, b := g.task, g.task.bolt
	b.out.mu.Lock()
	defer b.out.mu.Unlock()
	if g.settled {
		return host.ErrSettled
	}
	g.settled, cause = true, cmp.Or(cause, g.mistake)
	if cause == nil {
		t.ackedAt.Store(t.progress())
	}
	emitted := b.out.emitted
	b.exact.attempts.release(g.attempt, cause)
	if b.out.emitted != emitted {
		b.out.awaitRoom()
	}
	return nil
}

// Extend implements host.Anchor.
func (g *grip) Extend() {
	b := g.task.bolt
	b.out.mu.Lock()
	defer b.out.mu.Unlock()
	g.since = time.Now()
	g.deadline = g.since.Add(b.run.timeout)
}
