package shell

import (
	"fmt"
	"hash/maphash"
	"sync"
	"time"

	"github.com/galestream/gale/internal/multilang"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

const (
	// maxHeld and maxHeldBytes bound the tuples that a child has yet to ack or fail.
	maxHeld      = 1 << 18
	maxHeldBytes = 128 << 20
	// flushTimeout is how long a checkpoint waits for a child, if it can store the child's tuples instead.
	flushTimeout = 500 * time.Millisecond
	// leastProgress is the messages in two tuples with a heartbeat each. A child that reads so many for each tuple that
	// it is sent is catching up.
	leastProgress = 4
)

// OpenBolt implements topology.BoltType.
func (b Bolt) OpenBolt(task topology.Task) (topology.Bolt, error) {
	spec := task.Spec()
	instance := &bolt{
		launcher:       newLauncher(task, b.program()),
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

// bolt sends tuples to its child and holds them. The child's replies are handled in settle.go.
type bolt struct {
	*launcher
	tick, messageTimeout time.Duration
	checkpoints          bool
	// values is Execute's scratch.
	values []byte
	// changed is signalled when awaited has become true.
	changed chan struct{}

	mu sync.Mutex
	// child is nil between one child and the next.
	child     *session
	awaited   func() bool
	flow      flowControl
	held      map[int64]*input
	heldBytes int
	suspects  suspects
	// isolated is the number of the suspect that the child has been sent on its own, or 0.
	isolated int64
	// lastTick is the number of the latest tick.
	lastTick int64
	// sentAtBehind is how many messages had been sent when Behind was last called.
	sentAtBehind int64
	clocks       clocks
	history      history
}

// input is a tuple that the child has yet to ack or fail.
type input struct {
	*topology.Held
	size int
	// suspect is the tuple's hash if it is a suspect.
	suspect uint64
	// emitErr is the error of an invalid emit that was anchored to the tuple. It turns an ack into a fail.
	emitErr error
	// kept is how long the child has had the tuple, not counting the time that it was busy with earlier ones.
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
	n := b.flow.next()
	b.held[n] = &input{Held: in.Hold(), size: len(b.values), suspect: suspect}
	b.heldBytes += len(b.values)
	if b.overdue() {
		b.held[n].Extend()
	}
	b.child.sendTuple(header{n, in.Source(), in.Stream(), in.SourceTask()}, b.values)
	if suspect != 0 {
		b.isolated = n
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
		if s := in.At(i).Scalar(); s.Kind() < value.KindList {
			dst, err = multilang.AppendScalar(dst, s)
		} else {
			dst, err = multilang.AppendValue(dst, in.At(i).Exact())
		}
		if err != nil {
			return nil, fmt.Errorf("field %q from %s cannot be sent to the child: %w", field, in.Source(), err)
		}
	}
	return append(dst, ']'), nil
}

// await is called with the lock held, and releases it until done is true. It reports false if the task stopped first.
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
		signal(b.changed)
	}
	b.mu.Unlock()
}

func (b *bolt) holdsTooMuch() bool { return len(b.held) >= maxHeld || b.heldBytes >= maxHeldBytes }

// overdue reports whether the child is so slow, to start or to work, that the tuples queued for it would time out.
// Execute then holds them although the window is full, so that their timeouts can be extended. With checkpoints there
// is no need, since only a held tuple can time out.
func (b *bolt) overdue() bool {
	return !b.checkpoints && b.clocks.lagging && (!b.child.started.Load() || b.flow.unread() < maxWindow)
}

// awaitRoom waits until there is a child that can take a tuple or, for a suspect, that has nothing else to do.
func (b *bolt) awaitRoom(suspect bool) bool {
	for b.await(func() bool { return b.child != nil && !b.holdsTooMuch() }) {
		if suspect && b.flow.unread() > 0 {
			b.awaitChild(false)
			continue
		}
		if !b.flow.full() || b.overdue() {
			return true
		}
		if b.awaitProgress() {
			return true
		}
	}
	return false
}

// awaitProgress waits for the child to read half of its window. A child that has turned slow may need minutes for that,
// and no checkpoint passes during an Execute. So the wait may end early, with true: the tuple is then sent although the
// window is full.
func (b *bolt) awaitProgress() (early bool) {
	child, passed, since := b.child, b.flow.passed, time.Now()
	slow := func() bool {
		return b.checkpoints && b.flow.passed >= passed+leastProgress && time.Since(since) > slowWait
	}
	b.requestSync()
	if !b.await(func() bool { return b.child != child || b.flow.halfFree() || b.overdue() || slow() }) || b.child != child {
		return false
	}
	b.flow.adapt(time.Since(since), b.checkpoints && !child.doneAtAck.Load())
	return slow()
}

// requestSync makes the child answer once it has read all that it has been sent.
func (b *bolt) requestSync() {
	if !b.flow.endsInHeartbeat() {
		b.heartbeat(false)
	}
}

// heartbeat sends one. Its id, like a tick's, is its number negated, which tells an ack of it from a late ack of a
// tuple.
func (b *bolt) heartbeat(flush bool) {
	b.child.send(multilang.AppendHeartbeat(nil, -b.flow.nextHeartbeat(), flush))
}

// sendTick skips the tick if the child has yet to get to the last one.
func (b *bolt) sendTick() {
	if b.child != nil && b.lastTick <= b.flow.passed {
		b.lastTick, b.clocks.sinceTick = b.flow.next(), 0
		b.child.send(multilang.AppendTick(nil, -b.lastTick, b.tick))
		b.heartbeat(false)
	}
}

// awaitChild waits until the child has read all that it has been sent, or has ended.
func (b *bolt) awaitChild(flush bool) {
	child := b.child
	if child == nil {
		return
	}
	if flush {
		b.heartbeat(true)
	} else {
		b.requestSync()
	}
	last := b.flow.sent
	b.await(func() bool { return b.child != child || b.flow.passed >= last })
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
	last, deadline := b.flow.sent, time.Now().Add(flushTimeout)
	defer time.AfterFunc(flushTimeout, func() { signal(b.changed) }).Stop()
	b.await(func() bool {
		return b.child != child || b.flow.passed >= last || child.doneAtAck.Load() && !time.Now().Before(deadline)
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

// Behind implements topology.Queuer. A child that is gathering a batch is as silent as one that is busy, so once the
// tuples stop coming a heartbeat finds out which it is.
func (b *bolt) Behind() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.child == nil || b.flow.unread() == 0 {
		return false
	}
	if b.flow.sent == b.sentAtBehind {
		b.requestSync()
	}
	b.sentAtBehind = b.flow.sent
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
