package dataplane

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/measure"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
	"golang.org/x/sys/cpu"
)

// bolt is the role of an executor that runs bolt tasks.
type bolt struct {
	_ cpu.CacheLinePad
	*executor
	// cursor is at the tuple being executed.
	cursor frame.Cursor
	// brisk says that the batch is expected to take no time to speak of, as the last large one did, which quick says.
	// Its acks and counts then wait for its end, and a call's emits for the end of the call.
	brisk, quick bool
	// uncounted tuples of the current task are not yet in its count. tuples counts those of the batch.
	uncounted, tuples uint64
	// current, source and edge are the task, the stream and the input that the cursor's address names.
	current *boltTask
	source  *host.Stream
	edge    *edge
	// sender is where the batch came from.
	sender *sender

	bolts   []*boltTask
	acks    ackLanes
	holds   holds
	senders map[uint16]*sender
	// arrivals are taken from the inbox, and not yet handled.
	arrivals []arrival
	// invoked says that a task has had a call other than Execute in this turn of the loop.
	invoked bool
	// exact is nil in a topology without checkpoints.
	exact *exact
	clock clock
	// inputs counts the tuples that have outlived their calls. overtaken is set while a checkpoint is taken ahead of them.
	inputs    uint64
	overtaken []input

	// upstream is the least phase among the senders.
	upstream frame.Phase
	// failures and retryAt space out the tries at Flush and Finish.
	failures          int
	retryAt, nextTick time.Time
	// alarm interrupts a batch when a tick is due.
	alarm *time.Timer

	// usesTime says that it reads the clock for each batch, into nowMillis.
	usesTime  bool
	nowMillis atomic.Int64
	nextTidy  time.Time
	// visits are run between calls to the tasks.
	visits chan func()
	// edges is in the order of the inputs. If any is keyed, so many more of the keys are wanted for a sample.
	edges      []edge
	keyed      bool
	keysWanted atomic.Int32
	keys       measure.Keys
	sampledKey []byte
	// These are for the status.
	stateRecords, stateBytes, retrying atomic.Int64
	down                               atomic.Bool
	_                                  cpu.CacheLinePad
}

// sender is the receiving end of one channel.
type sender struct {
	component *component
	executor  topology.Executor
	streams   []*host.Stream
	edges     []*edge
	phase     frame.Phase
	mark      watermark.Mark
	// owed is the credit not yet given back on via.
	owed, window int
	via          path
	// barred says that its barrier has come, and deferred holds what has come since.
	barred   bool
	deferred []arrival
}

func newBolt(e *executor) *bolt {
	b := &bolt{executor: e, acks: newAckLanes(e), senders: map[uint16]*sender{}, visits: make(chan func(), maxVisits)}
	b.holds, b.cursor.Bounds = newHolds(b), e.run.bounds
	for _, id := range e.component.senders {
		from := e.run.componentOf[id]
		b.senders[uint16(id)] = &sender{component: from, executor: e.run.executors[id], streams: e.component.inputs[from.ID], mark: watermark.Start}
	}
	b.layEdges()
	if e.run.checkpoints != nil {
		b.exact = newExact(b)
	}
	b.usesTime = b.exact != nil || e.run.timed || e.component.Declared.Stateful
	b.clock.init(b)
	for range e.Tasks {
		t := &boltTask{bolt: b, flushed: 1, watermark: state.Never}
		t.init(e, t)
		t.sink.task = t
		b.bolts = append(b.bolts, t)
	}
	return b
}

func (b *bolt) open() bool {
	for _, t := range b.bolts {
		if !t.open() {
			return false
		}
		switch _, ticks := t.code.(topology.Ticker); {
		case !ticks && b.component.Declared.Tick > 0:
			t.Report(topology.Fatal(fmt.Errorf("it has a tick interval, but %T has no method Tick(time.Time, topology.Output) error", t.code)))
			<-b.ctx.Done()
			return false
		case ticks && b.component.Declared.Tick == 0:
			t.log.Warn("the bolt has a Tick method, which is never called because it has no tick interval")
		}
	}
	return true
}

func (b *bolt) loop() {
	for _, t := range b.bolts {
		t.call.Staging = t.staging()
	}
	if tick := b.component.Declared.Tick; tick > 0 {
		b.nextTick = time.Now().Add(time.Duration(tick))
		b.alarm = time.AfterFunc(time.Duration(tick), func() { b.interrupted.Store(true) })
		defer b.alarm.Stop()
	}
	// No Commit may be under way when its task is closed.
	var publishers sync.WaitGroup
	defer publishers.Wait()
	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	for _, t := range b.bolts {
		if t.sink.code != nil {
			publishers.Go(func() { t.sink.publish(ctx) })
		}
	}
	var taken []arrival
	for b.ctx.Err() == nil {
		if len(b.arrivals) == 0 {
			taken = b.in.take(taken)
			b.arrivals = taken
		}
		busy := len(b.arrivals) > 0
		for len(b.arrivals) > 0 && b.ctx.Err() == nil {
			a := b.arrivals[0]
			b.arrivals = b.arrivals[1:]
			b.handle(a)
		}
		wakeAt := earliest(b.attend(), b.advance())
		if b.exact != nil && b.ctx.Err() == nil {
			wakeAt = earliest(wakeAt, b.exact.align())
		}
		// What has been done since the inbox was looked at may have left more to attend to.
		if !busy && len(b.arrivals) == 0 && !b.invoked {
			b.idle(earliest(wakeAt, b.holds.askForMore()))
		}
		b.invoked = false
	}
}

// attend does all that is not a tuple's arrival, and returns when it is next due.
func (b *bolt) attend() (wakeAt time.Time) {
	if b.interrupted.Load() {
		b.interrupted.Store(false)
	}
	if b.ctx.Err() != nil {
		b.interrupted.Store(true)
		return wakeAt
	}
	b.tickIfDue()
	if !b.usesTime {
		return b.nextTick
	}
	now := time.Now()
	b.setNow(now)
	if b.exact != nil {
		wakeAt = b.exact.retry(now)
	}
	if b.component.Declared.Stateful {
		wakeAt = earliest(wakeAt, b.keepState(now))
	}
	return earliest(earliest(wakeAt, b.nextTick), b.keepTime(now))
}

func (b *bolt) handle(a arrival) {
	s := b.senders[a.From]
	var err error
	switch {
	case s == nil || !a.Kind.Ordered() || a.Kind == frame.Barrier && b.exact == nil:
		err = fmt.Errorf("%w: a bolt cannot use a frame of kind %d from executor %d", frame.ErrMalformed, a.Kind, a.From)
	case a.Kind == frame.Barrier && a.Arg <= b.captured.Load():
		// The checkpoint was taken while this was in the queue.
	case s.defers(a):
		return
	case a.Kind == frame.Barrier:
		b.exact.barrier(s, a.Arg)
	case a.Kind == frame.Marker:
		err = b.mark(a.Frame, s)
	default:
		err = b.take(a, s)
	}
	if err != nil {
		b.refuse(a, err)
	}
	a.Release()
}

func (b *bolt) mark(f *frame.Frame, from *sender) error {
	mark, err := frame.ReadMark(f.Body)
	if err != nil {
		return err
	}
	from.phase, from.mark, b.upstream = frame.Phase(f.Arg), mark, frame.Phase(f.Arg)
	for _, other := range b.senders {
		b.upstream = min(b.upstream, other.phase)
	}
	b.hear(from)
	return nil
}

func (b *bolt) tickIfDue() {
	if b.nextTick.IsZero() {
		return
	}
	now := time.Now()
	if now.Before(b.nextTick) {
		return
	}
	for _, t := range b.bolts {
		if frame.Phase(b.phase.Load()) <= frame.Draining {
			t.stirred = true
			_ = t.invoke(func(out topology.Output) error { return t.code.(topology.Ticker).Tick(now, out) }) // it is reported
		}
	}
	// Ticks that were missed are skipped, and a slow Tick leaves a whole interval for tuples.
	tick := time.Duration(b.component.Declared.Tick)
	b.nextTick, now = b.nextTick.Add(tick), time.Now()
	if !b.nextTick.After(now) {
		b.nextTick = now.Add(tick)
	}
	b.alarm.Reset(b.nextTick.Sub(now))
}

// counts needs the outbox's lock.
func (b *bolt) counts() (c metrics.Counts) {
	for _, t := range b.bolts {
		c.Executed += t.executed.Load()
		c.Acked += t.successes()
		c.Failed += t.failed
	}
	return c
}

func (b *bolt) figures(now time.Time) metrics.Component {
	// A brisk batch that has turned slow is found out here.
	b.interrupted.Store(true)
	b.out.mu.Lock()
	defer b.out.mu.Unlock()
	f := metrics.Component{
		Counts: b.counts(), Retrying: int(b.retrying.Load()), BackingOff: b.down.Load(),
		StateRecords: int(b.stateRecords.Load()), StateBytes: b.stateBytes.Load(),
	}
	f.Held, f.HeldFor = b.holds.figures(now)
	if b.exact != nil && b.exact.attempts.open.Len() > 0 {
		open := &b.exact.attempts.open
		f.Held, f.HeldFor = open.Len(), now.Sub(open.Front().Value.(*attempt).since)
	}
	f.StuckFor = b.stuckFor(now, f.Executed)
	return f
}
