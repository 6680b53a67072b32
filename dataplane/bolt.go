package dataplane

import (
	"errors"
	"fmt"
	"time"

	"github.com/galestream/gale/dataplane/frame"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/host"
)

// bolt is the role of an executor that runs bolt tasks.
type bolt struct {
	*executor
	// cursor is at the tuple being executed. xor gathers the edges of the tuples that share its roots,
	// and of what they emitted, so that a run of them costs one ack.
	cursor frame.Cursor
	xor    uint64
	// current and source are the task and the stream that the cursor's address names.
	current *boltTask
	source  *host.Stream

	bolts   []*boltTask
	acks    ackLanes
	holds   holds
	senders map[uint16]*sender
	window  int

	// upstream is the least phase among the senders.
	upstream frame.Phase
	// failures and retryAt space out the tries at Flush and Finish.
	failures          int
	retryAt, nextTick time.Time
	// alarm interrupts a batch when a tick is due.
	alarm *time.Timer
}

// sender is the receiving end of one channel.
type sender struct {
	component *component
	executor  topology.Executor
	phase     frame.Phase
	// owed is the credit not yet given back on via.
	owed int
	via  path
}

func newBolt(e *executor) *bolt {
	b := &bolt{executor: e, acks: newAckLanes(e), senders: map[uint16]*sender{}, window: windowFor(len(e.component.senders))}
	b.holds = newHolds(b)
	for _, id := range e.component.senders {
		b.senders[uint16(id)] = &sender{component: e.run.componentOf[id], executor: e.run.executors[id]}
	}
	for range e.Tasks {
		t := &boltTask{bolt: b, flushed: 1}
		t.init(e, t)
		b.bolts = append(b.bolts, t)
	}
	return b
}

func (b *bolt) open() bool {
	for _, t := range b.bolts {
		if !b.openTask(&t.task, func() (any, error) { return b.run.code.Bolts[b.Component].OpenBolt(&t.task) }) {
			return false
		}
		t.code = t.instance.(topology.Bolt)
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
	if tick := b.component.Declared.Tick; tick > 0 {
		b.nextTick = time.Now().Add(time.Duration(tick))
		b.alarm = time.AfterFunc(time.Duration(tick), func() { b.interrupted.Store(true) })
		defer b.alarm.Stop()
	}
	var arrivals []arrival
	for b.ctx.Err() == nil {
		arrivals = b.in.take(arrivals)
		for _, a := range arrivals {
			if err := b.handle(a); err != nil {
				b.refuse(a, err)
			}
			a.Release()
		}
		b.tickIfDue()
		wakeAt := b.advance()
		if len(arrivals) == 0 {
			b.idle(earliest(earliest(wakeAt, b.nextTick), b.holds.askForMore()))
		}
	}
}

func (b *bolt) handle(a arrival) error {
	s := b.senders[a.From]
	switch {
	case s == nil || !a.Kind.Ordered():
		return fmt.Errorf("%w: a bolt cannot use a frame of kind %d from executor %d", frame.ErrMalformed, a.Kind, a.From)
	case a.Kind == frame.Marker:
		s.phase = frame.Phase(a.Arg)
		b.upstream = s.phase
		for _, other := range b.senders {
			b.upstream = min(b.upstream, other.phase)
		}
		return nil
	}
	err := b.consume(a.Frame, s)
	if s.via != a.via {
		s.via, s.owed = a.via, 0
	}
	if s.owed += frame.Cost(len(a.Body)); s.owed >= b.window/4 {
		a.via.Send(b.out.header(frame.Credit, a.From, uint64(s.owed)), nil)
		s.owed = 0
	}
	return err
}

// consume executes a batch.
func (b *bolt) consume(f *frame.Frame, from *sender) error {
	b.cursor.Start(f)
	b.current, b.source = nil, nil
	for {
		done, err := b.executeSome(from)
		if done || err != nil {
			b.ackRun()
			b.cursor.Roots = b.cursor.Roots[:0]
			return errors.Join(err, b.cursor.Err)
		}
		b.tickBetweenTuples()
	}
}

var errMisfit = fmt.Errorf("%w: a tuple does not fit its stream, sender or receiver", frame.ErrMalformed)

// executeSome runs to the end of the batch, or until a tuple panics or the executor is wanted elsewhere.
func (b *bolt) executeSome(from *sender) (done bool, err error) {
	c, t := &b.cursor, b.current
	executing := false
	defer func() {
		if executing {
			if value := recover(); value != nil {
				t.call.Serial++
				t.executed.Add(1)
				t.conclude(recovered(value))
			}
		}
	}()
	for !b.interrupted.Load() {
		switch c.Next() {
		case frame.Tuple:
			if t == nil || len(c.Values) != len(b.source.Fields) {
				return true, errMisfit
			}
			b.xor ^= c.Edge
			call := &t.call
			call.Values = c.Values
			executing = true
			err := t.code.Execute(topology.Tuple(call.Tuple()), topology.Output(call.Output()))
			executing = false
			call.Serial++
			t.executed.Add(1)
			if err != nil || t.eventful {
				t.conclude(err)
			}
		case frame.NewRoots:
			b.ackRun()
			c.ReadRoots()
			for _, root := range c.Roots {
				if !b.run.valid(root) {
					return true, errBadRoot
				}
			}
		case frame.NewAddress:
			if t = b.address(from); t == nil {
				return true, errMisfit
			}
		default:
			return true, nil
		}
	}
	return b.ctx.Err() != nil, nil
}

// address follows the cursor to another task or stream, and returns nil if there is no such thing.
func (b *bolt) address(from *sender) *boltTask {
	task, stream := b.cursor.Source.Task(), b.cursor.Source.Stream()
	if place := task - from.executor.FirstTask; place < 0 || place >= from.executor.Tasks ||
		stream >= len(from.component.streams) || b.cursor.Target >= len(b.bolts) {
		return nil
	}
	b.current, b.source = b.bolts[b.cursor.Target], &from.component.streams[stream]
	b.current.call.Stream, b.current.call.Task = b.source, task
	return b.current
}

// ackRun acks the tuples executed since the roots last changed.
func (b *bolt) ackRun() {
	if b.xor == 0 {
		return
	}
	b.out.mu.Lock()
	for _, root := range b.cursor.Roots {
		b.acks.ack(root, b.xor)
	}
	b.out.mu.Unlock()
	b.xor = 0
}

// tickBetweenTuples keeps a long batch of slow tuples from holding up the ticks.
func (b *bolt) tickBetweenTuples() {
	b.ackRun()
	roots := b.cursor.Roots
	b.cursor.Roots = nil
	b.tickIfDue()
	b.cursor.Roots = roots
}

func (b *bolt) tickIfDue() {
	if b.nextTick.IsZero() {
		return
	}
	b.interrupted.Store(false)
	now := time.Now()
	if b.ctx.Err() != nil {
		b.interrupted.Store(true)
		return
	}
	if now.Before(b.nextTick) {
		return
	}
	for _, t := range b.bolts {
		if frame.Phase(b.phase.Load()) <= frame.Draining {
			_ = t.invoke(func(out topology.Output) error { return t.code.(topology.Ticker).Tick(now, out) }) // it is reported
		}
	}
	// Ticks that were missed are skipped, and a slow Tick leaves a whole interval for tuples.
	tick := time.Duration(b.component.Declared.Tick)
	if b.nextTick, now = b.nextTick.Add(tick), time.Now(); !b.nextTick.After(now) {
		b.nextTick = now.Add(tick)
	}
	b.alarm.Reset(b.nextTick.Sub(now))
}

// advance follows the senders towards the end, and returns when it next needs to be called.
func (b *bolt) advance() time.Time {
	if b.upstream == frame.Flowing {
		b.setPhase(frame.Flowing)
		return time.Time{}
	}
	now := time.Now()
	if now.Before(b.retryAt) {
		return b.retryAt
	}
	ending := b.upstream > frame.Draining
	done := true
	for _, t := range b.bolts {
		done = catchUp(t, &t.flushed, topology.Flusher.Flush) && (!ending || catchUp(t, &t.finished, topology.Finisher.Finish)) && done
	}
	if !done {
		b.retryAt = now.Add(backoff.Delay(b.failures, 100*time.Millisecond, 5*time.Second))
		b.failures++
		b.setPhase(frame.Draining)
		return b.retryAt
	}
	b.failures = 0
	if ending {
		if until, wait := b.holds.awaitUntracked(now); wait {
			b.setPhase(frame.Draining)
			return until
		}
	}
	b.setPhase(b.upstream)
	return time.Time{}
}

func (b *bolt) figures(now time.Time) control.Figures {
	var f control.Figures
	b.out.mu.Lock()
	defer b.out.mu.Unlock()
	for _, t := range b.bolts {
		f.Executed += t.executed.Load()
		f.Acked += t.successes()
		f.Failed += t.failed
	}
	f.Held, f.HeldFor = b.holds.figures(now)
	f.StuckFor = b.stuckFor(now, f.Executed)
	return f
}
