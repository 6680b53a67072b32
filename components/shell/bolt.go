package shell

import (
	"fmt"
	"hash/maphash"
	"sync"
	"time"

	"github.com/galestream/gale/internal/multilang"
	"github.com/galestream/gale/topology"
)

const (
	// maxHeld and maxHeldBytes bound the tuples that a child has yet to settle.
	maxHeld      = 1 << 18
	maxHeldBytes = 128 << 20
	// flushPatience is how long a checkpoint waits for a child whose tuples it can store instead.
	flushPatience = 500 * time.Millisecond
	// leastProgress is two tuples with a heartbeat each. A child that passes so many messages for each tuple that it
	// is sent is catching up.
	leastProgress = 4
)

// OpenBolt implements topology.BoltType.
func (b Bolt) OpenBolt(task topology.Task) (topology.Bolt, error) {
	spec := task.Spec()
	instance := &bolt{
		keeper:         newKeeper(task, b.program()),
		tick:           time.Duration(spec.Component(task.Component()).Declared.Tick),
		messageTimeout: time.Duration(spec.Config.MessageTimeout),
		checkpoints:    spec.Checkpoints(),
		changed:        make(chan struct{}, 1),
		held:           map[int64]*input{},
		suspects:       suspects{seed: maphash.MakeSeed()},
	}
	instance.start(instance)
	if instance.tick > 0 {
		return tickingBolt{instance}, nil
	}
	return instance, nil
}

// bolt sends tuples to its child and holds them. What comes back is dealt with in settle.go.
type bolt struct {
	*keeper
	tick, messageTimeout time.Duration
	checkpoints          bool
	// values and message are Execute's scratch.
	values, message []byte
	// changed rings when awaited has come true.
	changed chan struct{}

	mu sync.Mutex
	// child is nil between one child and the next.
	child     *session
	awaited   func() bool
	feed      feed
	held      map[int64]*input
	heldBytes int
	suspects  suspects
	// alone is the number of the suspect that the child has been given by itself, or 0.
	alone int64
	// lastTick is the number of the latest tick.
	lastTick int64
	// sentAtLook is how many messages had been sent when Behind was last called.
	sentAtLook int64
	clocks     clocks
	hearsay    hearsay
}

// input is a tuple that the child has yet to settle.
type input struct {
	*topology.Held
	size int
	// suspect is the tuple's hash if it is a suspect.
	suspect uint64
	// mistake turns an ack into a fail, after an emit anchored to the tuple could not cross.
	mistake error
	// kept is how long the child has had it, while free to settle it.
	kept time.Duration
}

func (b *bolt) Execute(in topology.Tuple, _ topology.Output) (err error) {
	b.values, err = appendValues(b.values[:0], in)
	if err != nil {
		return topology.BadRecord(err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	suspect := b.suspects.find(b.values)
	if !b.awaitRoom(suspect != 0) {
		in.Hold() // the task is stopping, so the tuple is left unsettled like those that the child has
		return nil
	}
	n := b.feed.next()
	b.held[n] = &input{Held: in.Hold(), size: len(b.values), suspect: suspect}
	b.heldBytes += len(b.values)
	if b.overdue() {
		b.held[n].Extend()
	}
	b.message = multilang.AppendTuple(b.message[:0], n, in.Source(), in.Stream(), in.SourceTask(), b.values)
	b.child.send(b.message)
	if suspect != 0 {
		b.alone = n
		b.awaitChild(false)
	}
	return nil
}

func appendValues(dst []byte, in topology.Tuple) (_ []byte, err error) {
	dst = append(dst, '[')
	for i, field := range in.Fields() {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst, err = multilang.AppendValue(dst, in.At(i).Any())
		if err != nil {
			return nil, fmt.Errorf("field %q from %s cannot cross to the child: %w", field, in.Source(), err)
		}
	}
	return append(dst, ']'), nil
}

// await needs the lock, and gives it up until done is true. It reports false if the task stopped first.
func (b *bolt) await(done func() bool) bool {
	for b.ctx.Err() == nil && !done() {
		b.awaited = done
		b.mu.Unlock()
		select {
		case <-b.changed:
		case <-b.ctx.Done():
		}
		b.mu.Lock()
		b.awaited = nil
	}
	return b.ctx.Err() == nil
}

// unlock gives up the lock after a change that await may be waiting for.
func (b *bolt) unlock() {
	if b.awaited != nil && b.awaited() {
		ring(b.changed)
	}
	b.mu.Unlock()
}

func (b *bolt) holdsTooMuch() bool { return len(b.held) >= maxHeld || b.heldBytes >= maxHeldBytes }

// overdue reports whether the child is so slow, to start or to work, that the tuples that wait for it would
// time out. They are then taken in, so that their timeouts can be extended. With checkpoints only a tuple
// that is held can time out.
func (b *bolt) overdue() bool {
	return !b.checkpoints && b.clocks.lagging && (!b.child.started.Load() || b.feed.unread() < maxWindow)
}

// awaitRoom waits until there is a child that can take a tuple or, for a suspect, that has nothing else to do.
func (b *bolt) awaitRoom(suspect bool) bool {
	for b.await(func() bool { return b.child != nil && !b.holdsTooMuch() }) {
		if suspect && b.feed.unread() > 0 {
			b.awaitChild(false)
			continue
		}
		if !b.feed.full() || b.overdue() {
			return true
		}
		if b.awaitProgress() {
			return true
		}
	}
	return false
}

// awaitProgress waits for the child to work off half of its window. One that has turned slow needs minutes for
// that, and no checkpoint passes during an Execute. So the wait may end early, with true: the tuple is then
// sent although the window is full.
func (b *bolt) awaitProgress() (early bool) {
	child, passed, since := b.child, b.feed.passed, time.Now()
	slow := func() bool {
		return b.checkpoints && b.feed.passed >= passed+leastProgress && time.Since(since) > slowWait
	}
	b.ask()
	if !b.await(func() bool { return b.child != child || b.feed.halfFree() || b.overdue() || slow() }) || b.child != child {
		return false
	}
	b.feed.adapt(time.Since(since), b.checkpoints && !child.owesNothing.Load())
	return slow()
}

// ask has the child say when it has passed all that it has been sent.
func (b *bolt) ask() {
	if !b.feed.endsInHeartbeat() {
		b.heartbeat(false)
	}
}

// Ticks and heartbeats have their numbers as negative ids, which tells them from tuples that are settled.
func (b *bolt) heartbeat(flush bool) {
	b.child.send(multilang.AppendHeartbeat(nil, -b.feed.nextHeartbeat(), flush))
}

// sendTick skips the tick if the child has yet to get to the last one.
func (b *bolt) sendTick() {
	if b.child != nil && b.lastTick <= b.feed.passed {
		b.lastTick, b.clocks.sinceTick = b.feed.next(), 0
		b.child.send(multilang.AppendTick(nil, -b.lastTick, b.tick))
		b.heartbeat(false)
	}
}

// awaitChild waits until the child has passed all that it has been sent, or has ended.
func (b *bolt) awaitChild(flush bool) {
	child := b.child
	if child == nil {
		return
	}
	if flush {
		b.heartbeat(true)
	} else {
		b.ask()
	}
	last := b.feed.sent
	b.await(func() bool { return b.child != child || b.feed.passed >= last })
}

// Flush waits for the child, which may emit or write after it acks. If it is known to do neither, a checkpoint need
// not wait long, since it stores the tuples that are still held.
func (b *bolt) Flush(topology.Output) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	child := b.child
	if !b.checkpoints || child == nil {
		b.awaitChild(true)
		return nil
	}
	b.heartbeat(true)
	last, giveUp := b.feed.sent, time.Now().Add(flushPatience)
	defer time.AfterFunc(flushPatience, func() { ring(b.changed) }).Stop()
	b.await(func() bool {
		return b.child != child || b.feed.passed >= last || child.owesNothing.Load() && !time.Now().Before(giveUp)
	})
	return nil
}

// Finish waits for a child that Flush has not waited for.
func (b *bolt) Finish(topology.Output) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.awaitChild(false)
	return nil
}

// Behind implements topology.Queuer. A child that gathers a batch is silent, like one that is at work, so
// it is asked once the tuples stop coming.
func (b *bolt) Behind() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.child == nil || b.feed.unread() == 0 {
		return false
	}
	if b.feed.sent == b.sentAtLook {
		b.ask()
	}
	b.sentAtLook = b.feed.sent
	return true
}

// tickingBolt is a bolt with a tick interval.
type tickingBolt struct{ *bolt }

func (b tickingBolt) Tick(time.Time, topology.Output) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sendTick()
	return nil
}

// Finish sends a last tick, for a child that acks at once and emits its totals on ticks.
func (b tickingBolt) Finish(topology.Output) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.awaitChild(false)
	b.sendTick()
	b.awaitChild(true)
	return nil
}
