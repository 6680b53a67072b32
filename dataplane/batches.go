package dataplane

import (
	"errors"
	"fmt"
	"time"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/measure"
	"github.com/galestream/gale/topology"
)

// take executes a batch, and gives back its credit.
func (b *bolt) take(a arrival, from *sender) error {
	if from.via != a.via {
		from.via, from.owed, from.window = a.via, 0, b.run.firstWindow(b.component)
	}
	x, cost := b.exact, frame.Cost(len(a.Body))
	var start time.Time
	if b.usesTime {
		start = time.Now()
		b.setNow(start)
	}
	if x != nil {
		if admitted, _ := x.admit(start); !admitted || x.mustWait(start) {
			b.interrupted.Store(true)
		}
	}
	err := b.consume(a.Frame, from)
	if x != nil {
		x.gauge.Consumed(len(a.Body), time.Since(start))
		if b.bolts[0].sink.code != nil {
			x.debts.add(x, len(a.Body))
		}
	}
	from.owed += cost
	if from.owed >= from.window/4 {
		if x != nil {
			from.window = x.gauge.Window(from.window, windowFor(len(b.senders)), len(b.senders))
		}
		a.via.Send(b.out.header(frame.Credit, a.From, uint64(from.window)<<32|uint64(from.owed)), nil)
		from.owed = 0
	}
	return err
}

const (
	// A batch of briskBytes or more is timed, and is quick if its tuples took briskTuple each or less.
	briskBytes = 512
	briskTuple = 20 * time.Microsecond
)

// consume executes a batch.
func (b *bolt) consume(f *frame.Frame, from *sender) error {
	b.cursor.Start(f)
	b.current, b.source, b.sender, b.tuples = nil, nil, from, 0
	var start time.Time
	large := len(f.Body) >= briskBytes
	b.brisk = large && b.quick && !b.sampling()
	if large {
		start = time.Now()
	}
	for {
		done, err := b.executeSome(from)
		b.cursor.EndRun()
		b.report()
		if large {
			b.quick = time.Since(start) <= time.Duration(b.tuples+1)*briskTuple
			b.brisk = b.quick
		}
		if done || err != nil {
			b.cursor.Roots = b.cursor.Roots[:0]
			return errors.Join(err, b.cursor.Err)
		}
		b.interlude()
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
				t.conclude(recovered(value))
			}
		}
	}()
	if t != nil {
		t.call.Staging.On = t.mayStage()
	}
	for !b.interrupted.Load() {
		switch c.Next() {
		case frame.Tuple:
			if t == nil || len(c.Values) != len(b.source.Fields) {
				return true, errMisfit
			}
			if !b.brisk {
				b.report()
				if b.sampling() {
					b.sample(c.Values)
				}
			}
			call := &t.call
			call.Values = c.Values
			executing = true
			err := t.code.Execute(topology.Tuple(call.Tuple()), topology.Output(call.Output()))
			executing = false
			call.Serial++
			if err != nil || t.eventful {
				t.conclude(err)
			} else {
				b.uncounted++
				t.store.Keep()
				if call.HasStaged() {
					t.sendStaged()
				}
			}
		case frame.NewAddress:
			b.count()
			t = b.address(from)
			if t == nil {
				return true, errMisfit
			}
			t.call.Staging.On = t.mayStage()
		default:
			return true, nil
		}
	}
	return b.ctx.Err() != nil, nil
}

// address follows the cursor to another task or stream, and returns nil if there is no such thing.
func (b *bolt) address(from *sender) *boltTask {
	if !b.fits(&b.cursor, from) {
		return nil
	}
	task, stream := b.cursor.Source.Task(), b.cursor.Source.Stream()
	b.current, b.source, b.edge = b.bolts[b.cursor.Target], from.streams[stream], from.edges[stream]
	if b.exact != nil && b.calling.Load() != &b.current.task {
		b.calling.Store(&b.current.task)
	}
	b.current.call.Stream, b.current.call.Task = b.source, task
	return b.current
}

// fits reports whether a cursor's address names a task of the sender, a stream that the bolt reads, and a task here.
func (b *bolt) fits(c *frame.Cursor, from *sender) bool {
	place, stream := c.Source.Task()-from.executor.FirstTask, c.Source.Stream()
	return place >= 0 && place < from.executor.Tasks && stream < len(from.streams) && from.streams[stream] != nil && c.Target < len(b.bolts)
}

func (b *bolt) count() {
	if b.uncounted > 0 {
		b.current.executed.Add(b.uncounted)
		b.edge.received.Add(b.uncounted)
		b.uncounted, b.tuples = 0, b.tuples+b.uncounted
	}
}

// report counts the tuples that have been executed, and acks the runs that have ended.
func (b *bolt) report() {
	b.count()
	if len(b.cursor.Acks) == 0 {
		return
	}
	b.out.mu.Lock()
	for _, a := range b.cursor.Acks {
		b.acks.ack(a.Root, a.XOR)
	}
	b.out.mu.Unlock()
	b.cursor.Acks = b.cursor.Acks[:0]
}

// interlude keeps a long batch of slow tuples from holding up the rest, and waits until the next may be executed.
func (b *bolt) interlude() {
	roots := b.cursor.Roots
	b.cursor.Roots = nil
	for wakeAt := b.attend(); b.exact != nil && b.ctx.Err() == nil; wakeAt = b.attend() {
		admitted, again := b.exact.admit(time.Now())
		if admitted {
			b.exact.overtake()
			if !b.exact.mustWait(time.Now()) {
				break
			}
			if !b.out.overdrawn() {
				continue
			}
		}
		// It has input, and only its own unfinished work keeps it from that.
		b.out.flush()
		b.await(earliest(wakeAt, again), measure.Busy)
	}
	b.cursor.Roots = roots
	if b.current != nil {
		b.calling.Store(&b.current.task)
	}
}
