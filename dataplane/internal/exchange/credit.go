package exchange

import (
	"context"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/inspect"
	"github.com/galestream/gale/dataplane/internal/system"
)

// Credit is kept for each pair of a sending and a receiving executor, in bytes. So a slow task never blocks a shared
// connection, and every queue of tuples is bounded.
const (
	// An executor's senders share inboxBudget, but each gets from minWindow to maxWindow.
	inboxBudget = 2 << 20
	minWindow   = 8 << 10
	maxWindow   = 128 << 10
	// maxOverdraft is how far a channel may exceed its credit to deliver a late barrier.
	maxOverdraft = 512 << 10
)

// FullWindow is the most credit that each channel into an executor with so many senders can have.
func FullWindow(senders int) int { return min(max(inboxBudget/senders, minWindow), maxWindow) }

// Credit is the receiver's account of one channel.
type Credit struct {
	// owed is what has not yet been given back on via.
	owed, window int
	via          Path
	hurried      bool
}

// Window is the one that the sender was last given, or 0 before its first batch.
func (c *Credit) Window() int { return c.window }

// Hurry makes the next ReturnCredit give credit back, however little is owed.
func (c *Credit) Hurry() { c.hurried = true }

// ReturnCredit follows the execution of a batch. It gives credit back a quarter of a window at a time, and then asks
// resize what the window is to be.
func (o *Outbox) ReturnCredit(c *Credit, a Arrival, resize func(window int) int) {
	if c.via != a.Via {
		senders := o.router.epoch.ComponentOf[o.from].Senders
		*c = Credit{window: o.router.Policy.FirstWindow(len(senders)), via: a.Via}
	}
	c.owed += frame.Cost(len(a.Body))
	if c.owed >= c.window/4 || c.hurried {
		c.window = resize(c.window)
		a.Via.Send(o.header(frame.Credit, a.From, uint64(c.window)<<32|uint64(c.owed)), nil)
		c.owed, c.hurried = 0, false
	}
}

// grant takes what ReturnCredit sent, unless it came on a path that has since been replaced.
func (o *Outbox) grant(from uint16, arg uint64, via Path) {
	o.mu.Lock()
	defer o.mu.Unlock()
	ch := o.channelTo[from]
	if ch == nil || ch.path != via {
		return
	}
	window := min(int(arg>>32), maxWindow)
	ch.credit = min(ch.credit+int(uint32(arg))+window-ch.window, window)
	ch.resize(window)
	if ch.credit > 0 {
		o.setOverdrawn(ch, false)
	}
	o.release(ch)
}

// AwaitRoom blocks while a full batch waits for credit. It should follow whatever sends tuples.
func (o *Outbox) AwaitRoom() {
	if o.Backlogged() {
		o.awaitRoom()
	}
}

func (o *Outbox) awaitRoom() {
	for {
		room := o.room.Changed()
		if !o.Backlogged() || o.closed.Load() {
			return
		}
		o.probe.WaitForCredit(func() { system.Await(context.Background(), o.router.epoch.System, room) })
	}
}

// Backlogged reports whether a full batch waits for credit. The executor's bell rings when that ends.
func (o *Outbox) Backlogged() bool { return o.backlog.Load() > 0 }

// Overdrawn reports whether the executor should take no more input for now. Its bell rings when that changes.
func (o *Outbox) Overdrawn() bool { return o.overdrafts.Load() > 0 }

// Late returns what SetLate was last given.
func (o *Outbox) Late() uint64 { return o.late.Load() }

// SetLate lets what is ahead of a checkpoint's barrier leave without credit. 0 ends that.
func (o *Outbox) SetLate(id uint64) {
	if o.late.Load() == id {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.late.Store(id)
	for _, ch := range o.channels {
		if ch.path != nil {
			o.release(ch)
		}
	}
	o.endpoint.In.Bell.Ring()
}

// The rest needs the lock.

// pay takes the credit for a batch, and reports false if the batch must wait.
func (o *Outbox) pay(ch *channel, size int) bool {
	if ch.credit <= 0 {
		if o.late.Load() <= ch.barrier || ch.credit <= -maxOverdraft || ch.path == nil {
			return false
		}
		o.setOverdrawn(ch, true)
	}
	ch.credit -= frame.Cost(size)
	return true
}

func (o *Outbox) setOverdrawn(ch *channel, overdrawn bool) {
	if ch.overdrawn == overdrawn {
		return
	}
	ch.overdrawn = overdrawn
	if overdrawn {
		o.overdrafts.Add(1)
		o.endpoint.Interrupted.Store(true)
	} else {
		o.overdrafts.Add(-1)
	}
	o.noteCongestion()
	o.endpoint.In.Bell.Ring()
}

func (o *Outbox) noteCongestion() {
	o.probe.Stopwatch.SetCongested(o.Backlogged() || o.Overdrawn(), inspect.Uptime())
}
