package aligned

import (
	"slices"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/deadletter"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/topology"
)

// tuple is an input that outlives its call.
type tuple struct {
	task *boltTask
	in   *host.Input
	// seen and sent are the executor's watermarks when it came, before any holding back. Neither is passed until it is done with.
	seen   int64
	sent   *watermark.Marks
	origin host.Origin
	// round is that of the replay that it comes from, or 0 if it is no dead letter.
	round uint32
	// order rises from each tuple that an executor is given to the next.
	order uint64
	// history is its record, if it has waited before.
	history *ack.Record
}

func (b *bolt) nextOrder() uint64 {
	b.lastOrder++
	return b.lastOrder
}

// record returns the tuple as one that can wait for a retry or go into a checkpoint.
func (t tuple) record() *ack.Record {
	if t.history == nil {
		t.history = &ack.Record{ID: &t, Values: slices.Concat(t.in.Values...), Replayed: t.round != 0}
	}
	return t.history
}

func tupleOf(r *ack.Record) *tuple { return r.ID.(*tuple) }

// fail queues a tuple for a retry, or gives it up.
func (b *bolt) fail(r *ack.Record, err error, now time.Time) {
	failure := tupleOf(r).task.Failed(err)
	b.Interrupted.Store(true)
	if dead := b.retries.Fail(r, failure, b.Upstream > frame.Flowing, now); dead {
		b.giveUp(r, failure.Error, now)
	}
}

// giveUp keeps a dead letter for the next checkpoint, or halts the topology.
func (b *bolt) giveUp(r *ack.Record, why string, now time.Time) {
	dead := tupleOf(r)
	t, stream := dead.task, dead.in.Stream
	if b.Epoch.Spec.Config.OnFailure == topology.Halt && dead.round == 0 {
		t.Report(deadletter.Halt(dead.in, r.Attempts, why))
		return
	}
	l := deadletter.Letter{Source: stream.Component, Round: dead.round, Letter: control.Letter{
		Time: now.UTC(), Stream: stream.Name, Fields: stream.Fields, Values: r.Values,
		To: t.Component(), Index: t.Index(), Bolt: t.Component(), Error: why, Attempts: r.Attempts,
	}}
	b.letters = append(b.letters, l)
	b.addUnpublished(l.Size())
}

// retry sees to the attempts that have ended, and executes the tuples that are due. It returns when it is next needed.
func (b *bolt) retry(now time.Time) time.Time {
	returned, wakeAt := b.attempts.takeReturned(now)
	for _, a := range returned {
		switch {
		case !a.cancelled:
			b.retries.Succeed(a.history, now)
		case a.cause == nil:
			b.retries.Again(a.record(), now)
		default:
			b.fail(a.record(), a.cause, now)
		}
	}
	if b.Out.Overdrawn() || b.Firing() {
		return wakeAt
	}
	for r := b.retries.Due(now); r != nil; r = b.retries.Due(now) {
		b.executeAgain(r, now)
		if b.Interrupted.Load() {
			break
		}
	}
	if !b.Out.Overdrawn() {
		wakeAt = system.Earliest(wakeAt, b.executeRestored(now))
	}
	b.retrying.Store(int64(b.retries.Len()))
	b.down.Store(b.retries.Down())
	return system.Earliest(wakeAt, b.retries.NextDue())
}

// executeAgain executes a tuple that has waited, unless it is a letter that has been discarded since.
func (b *bolt) executeAgain(r *ack.Record, now time.Time) {
	waited := tupleOf(r)
	if waited.round != 0 && waited.round < b.Epoch.Orders().ReplayRound {
		b.retries.Succeed(r, now)
		return
	}
	t := waited.task
	b.Probe.Calling(t.ID())
	t.retrying = r
	t.Retry(waited.in, waited.origin)
	t.retrying = nil
}
