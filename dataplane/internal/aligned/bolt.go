package aligned

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/dataplane/internal/exec"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/state"
)

// bolt implements exec.BoltGuarantee. It has barriers in place of acks, and retries of its own in place of replays.
type bolt struct {
	*exec.Bolt
	*participant
	tasks     []*boltTask
	debloater exchange.Debloater

	alignment alignment
	// flushing spaces out the tries at the Flush before a checkpoint.
	flushing backoff.Retry
	// captureFailed says that a task could not be captured, so a rollback is on its way.
	captureFailed bool

	// buffer has the emits of the call in progress.
	buffer   exchange.Buffer
	attempts attempts
	retries  *ack.Retries
	// restored has the tuples from the checkpoint that are still to be executed.
	restored []*ack.Record
	// lastOrder is that of the latest tuple to outlive its call.
	lastOrder   uint64
	unpublished unpublishedBytes
	leftovers   leftovers

	// publishers has a channel for each sink's goroutine, which is closed once stopPublishing has ended that.
	publishers     []<-chan struct{}
	publishing     context.Context
	stopPublishing context.CancelFunc
	// These are for the status.
	retrying atomic.Int64
	down     atomic.Bool
}

func newBolt(executor *exec.Bolt, p *participant) *bolt {
	b := &bolt{Bolt: executor, participant: p, alignment: newAlignment(len(executor.Senders))}
	b.retries = ack.NewRetries(b.Epoch.Spec.Config.MaxAttempts)
	b.attempts.bolt = executor
	b.publishing, b.stopPublishing = context.WithCancel(b.Ctx)
	return b
}

func (b *bolt) NewTask(t *exec.BoltTask) exec.BoltTaskGuarantee {
	b.tasks = append(b.tasks, &boltTask{BoltTask: t, bolt: b})
	return b.tasks[len(b.tasks)-1]
}

func (b *bolt) Receive(a exchange.Arrival, from *exec.Sender) {
	switch {
	case a.Kind == frame.Barrier && a.Arg <= b.passed.Load():
		// It was overtaken: the checkpoint was taken while this was in the queue.
		a.Release()
	case b.alignment.setAside(a, from.Index):
	case a.Kind == frame.Barrier:
		b.resume(b.alignment.barrier(from.Index, a.Arg, b.checkpoints.Aborted()))
		a.Release()
	case a.Kind == frame.Tuples:
		b.execute(a, from)
	default:
		b.Process(a, from)
	}
}

// execute runs a batch, and sizes its channel's credit by how long that takes.
func (b *bolt) execute(a exchange.Arrival, from *exec.Sender) {
	start, size := time.Now(), len(a.Body)
	if admitted, _ := b.hasRoom(start); !admitted || b.mustWait(start) {
		b.Interrupted.Store(true)
	}
	// The wait for timers says nothing of how fast the tuples go.
	waits := b.Firing()
	b.Process(a, from)
	if !waits {
		b.debloater.Consumed(size, time.Since(start))
	}
	if b.tasks[0].sink.commits {
		b.addUnpublished(size)
	}
}

func (b *bolt) Window(last int) int {
	return b.debloater.Window(last, exchange.FullWindow(len(b.Senders)), len(b.Senders))
}

func (b *bolt) Attend(now time.Time) time.Time {
	b.replayLetters(b.Epoch.Orders())
	return b.retry(now)
}

func (b *bolt) Admit(now time.Time) (bool, time.Time) {
	if ok, again := b.hasRoom(now); !ok {
		return false, again
	}
	b.overtake(now)
	switch {
	case !b.mustWait(now):
		return true, system.Never
	case b.Out.Overdrawn():
		return false, system.Never
	}
	// Attend has more to do at once.
	return false, now
}

// hasRoom reports whether the executor may take on a new tuple and, if not, when to ask again.
func (b *bolt) hasRoom(now time.Time) (ok bool, again time.Time) {
	ok, again = b.retries.Admit(now)
	_, full := b.attempts.load()
	switch {
	case !ok:
		for r := range b.retries.All() {
			if r.Last != nil {
				b.Probe.Block(tupleOf(r).task.ID(), "it keeps failing its tuples: "+r.Last.Error)
				break
			}
		}
		return false, again
	case full:
		b.Probe.Block(b.Layout.FirstTask, "it holds too many tuples to be given more")
		b.flush(now)
		return false, b.flushing.At
	case b.tooMuchUnpublished():
		b.Probe.Block(b.Layout.FirstTask, "too much of its output waits to be published")
		return false, again
	}
	b.Probe.Unblock()
	return true, again
}

// mustWait reports whether something has to come before the next new tuple: credit that was overdrawn, timers,
// tuples from a checkpoint that are still to be executed, or a retry that is due.
func (b *bolt) mustWait(now time.Time) bool {
	due := b.retries.NextDue()
	return b.Out.Overdrawn() || b.Firing() || len(b.restored) > 0 || !due.IsZero() && !now.Before(due)
}

// MayFinish waits for the orders too, which say what kind of ending it is, and whether there are letters to replay first.
func (b *bolt) MayFinish(orders *control.Orders) bool {
	held, _ := b.attempts.load()
	return b.Upstream <= frame.Ended(orders.Generation) && !b.replaying(orders) && len(b.restored)+b.retries.Len()+held == 0
}

func (*bolt) MayEnd(time.Time) (bool, time.Time) { return true, system.Never }

func (b *bolt) HoldBack(time.Time) (seen int64, sent *watermark.Marks) {
	seen = state.Forever
	var earliest watermark.Earliest
	add := func(t *tuple) {
		seen = min(seen, t.seen)
		earliest.Add(t.sent)
	}
	b.attempts.eachTuple(add)
	if len(b.restored) > 0 {
		add(tupleOf(b.restored[0]))
	}
	for r := range b.retries.All() {
		add(tupleOf(r))
	}
	return seen, earliest.Marks
}

func (b *bolt) Metrics(m *metrics.Component, now time.Time) {
	m.Retrying, m.BackingOff = int(b.retrying.Load()), b.down.Load()
	m.Held, m.HeldFor = b.attempts.measure(now)
	m.Blocking = b.blocking(now)
}

// Close makes sure that no Commit is under way when its task is closed.
func (b *bolt) Close() {
	b.stopPublishing()
	for _, done := range b.publishers {
		system.Await(context.Background(), b.Epoch.System, done)
	}
}
