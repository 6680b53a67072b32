package sink

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/components/internal/retry"
	"github.com/galestream/gale/topology"
)

// Limit is a number of tuples and a number of bytes, whichever is reached first.
type Limit struct{ Tuples, Bytes int }

// Options tune Acking.
type Options struct {
	// Batch bounds one batch, though a tuple of any size fits in an empty one. Held bounds all batches together, and
	// the last tuple may take them past its bytes.
	Batch, Held Limit
	// Writers is how many batches may be written at once. With 1, or 0, they are written in order.
	Writers int
	// Overtake lets later batches be written while one has suspects, since they show whether the system works. A sink
	// that must keep its order gives its Policy a Probe instead.
	Overtake bool
	// MaxBlock is how long an outage may have lasted for Finish to go on waiting, and Execute too if the topology takes
	// checkpoints. They then fail as transient, so that a checkpoint can pass, and Gale calls them again in order.
	MaxBlock time.Duration
	// Gauge, if it is set, shows the number of held tuples.
	Gauge *topology.Gauge
}

// DatabaseBatch is a batch that is large enough to make a transaction cheap, and small enough to keep it short.
var DatabaseBatch = Limit{Tuples: 1000, Bytes: 4 << 20}

// Database is Acking for a system in which the order of writes matters.
type Database[E any] struct{ *Acking[E] }

// NewDatabase starts its one writer.
func NewDatabase[E any](task topology.Task, sink Sink[E]) Database[E] {
	return NewDatabaseOf(task, sink, DatabaseBatch)
}

// NewDatabaseOf is NewDatabase with another limit for one write.
func NewDatabaseOf[E any](task topology.Task, sink Sink[E], batch Limit) Database[E] {
	return Database[E]{NewAcking(task, sink, Options{
		Batch:    batch,
		Held:     Limit{Tuples: 8 * DatabaseBatch.Tuples, Bytes: 8 * DatabaseBatch.Bytes},
		MaxBlock: time.Duration(task.Spec().Config.MessageTimeout) / 2,
	})}
}

// Flush waits until every tuple is written, so that a checkpoint need not store any.
func (d Database[E]) Flush(out topology.Output) error { return d.Finish(out) }

// Acking is a bolt that holds each tuple until its sink has written it. A batch is whatever came while the writers
// were busy, so no tuple waits for a timer. Held tuples do not time out, since a replay would write them twice.
type Acking[E any] struct {
	task    topology.Task
	sink    Sink[E]
	options Options
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	// checkpoints says that the topology takes them.
	checkpoints bool
	// encoded is Execute's buffer.
	encoded []E

	mu sync.Mutex
	// arrived wakes a writer, as does alarm. changed wakes Execute and Finish.
	arrived, changed sync.Cond
	alarm            *time.Timer
	// backlog has the batches that no writer has, and writing the others. spare is an empty one to use again.
	backlog       backlog[*heldBatch[E]]
	writing       []*entry[*heldBatch[E]]
	spare         *heldBatch[E]
	tuples, bytes int
	// blocked is the tuple whose Execute is waiting, or nil.
	blocked *topology.Held
	// outage is the last write's error, and outageSince is when the first of those failed writes began.
	outage      error
	outageSince time.Time
}

// heldBatch is a batch and its tuples.
type heldBatch[E any] struct {
	Batch[E]
	held topology.HeldBatch
	// settled has the tuples that were acked or failed ahead of the rest.
	settled       map[int]bool
	tuples, bytes int
	// extended is when the timeout of its oldest tuple last began.
	extended time.Time
}

// NewAcking starts the writers.
func NewAcking[E any](task topology.Task, sink Sink[E], options Options) *Acking[E] {
	a := &Acking[E]{task: task, sink: sink, options: options, checkpoints: task.Spec().Checkpoints()}
	a.backlog.writers = max(options.Writers, 1)
	a.ctx, a.stop = context.WithCancel(task.Context())
	a.arrived.L = &a.mu
	a.changed.L = &a.mu
	a.alarm = time.AfterFunc(math.MaxInt64, a.wake)
	context.AfterFunc(a.ctx, a.wake)
	for range a.backlog.writers {
		a.start(a.writeLoop)
	}
	a.start(a.extendLoop)
	return a
}

func (a *Acking[E]) wake() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.arrived.Broadcast()
	a.changed.Broadcast()
}

func (a *Acking[E]) start(loop func()) {
	a.running.Add(1)
	a.task.Go(func() error {
		defer a.running.Done()
		loop()
		return nil
	})
}

// Execute adds a tuple to the last batch. It waits while too many are held. Without checkpoints a failed tuple would
// be replayed out of order, or lost, so it waits through any outage.
func (a *Acking[E]) Execute(in topology.Tuple, _ topology.Output) error {
	encoded, size, err := a.sink.Encode(a.encoded[:0], in)
	if err != nil {
		return err
	}
	a.encoded = encoded
	a.mu.Lock()
	defer a.mu.Unlock()
	for a.checkpoints && a.full() {
		if err := a.wait(); err != nil {
			return err
		}
	}
	b := a.batchWithRoom(size)
	b.Records = append(b.Records, encoded...)
	b.held.Add(in)
	b.tuples++
	b.bytes += size
	a.count(1, size)
	if !a.checkpoints && a.full() {
		a.block(in)
	}
	return nil
}

// block waits for room. It holds the tuple once more, since extending that keeps the tuples behind it from timing out.
// The lock is held.
func (a *Acking[E]) block(in topology.Tuple) {
	a.blocked = in.Hold()
	for a.full() && a.ctx.Err() == nil {
		a.changed.Wait()
	}
	a.blocked.Ack()
	a.blocked = nil
}

// full reports whether too many tuples are held. The lock is held.
func (a *Acking[E]) full() bool {
	return a.tuples >= a.options.Held.Tuples || a.bytes >= a.options.Held.Bytes
}

// batchWithRoom returns the last batch in the queue, or adds one. The lock is held.
func (a *Acking[E]) batchWithRoom(size int) *heldBatch[E] {
	if e := a.backlog.untried(); e != nil {
		last := e.batch
		if last.tuples < a.options.Batch.Tuples && last.bytes+size <= a.options.Batch.Bytes {
			return last
		}
	}
	b := &heldBatch[E]{extended: time.Now()}
	if a.spare != nil {
		b.Records = a.spare.Records[:0]
		a.spare = nil
	}
	a.backlog.add(b)
	a.arrived.Signal()
	return b
}

// count changes the totals of what is held. The lock is held.
func (a *Acking[E]) count(tuples, bytes int) {
	a.tuples += tuples
	a.bytes += bytes
	if a.options.Gauge != nil {
		a.options.Gauge.Set(float64(a.tuples))
	}
}

// wait waits for a change. It fails if the task is stopping, or if an outage has lasted for MaxBlock. The lock is held.
func (a *Acking[E]) wait() error {
	switch {
	case a.ctx.Err() != nil:
		return topology.Transient(a.ctx.Err())
	case a.outage != nil && time.Since(a.outageSince) >= a.options.MaxBlock:
		return topology.Transient(a.outage)
	}
	a.changed.Wait()
	return nil
}

// Finish waits for the untracked tuples, which no spout waits for. If it fails in an outage, Gale calls it again.
func (a *Acking[E]) Finish(topology.Output) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	for a.tuples > 0 {
		if err := a.wait(); err != nil {
			return err
		}
	}
	return nil
}

// Behind implements topology.Queuer.
func (a *Acking[E]) Behind() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.tuples > 0
}

// Queued reports whether a batch is waiting for its first write.
func (a *Acking[E]) Queued() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.backlog.untried() != nil
}

// Close stops the writers, and then closes the sink. Tuples that are not written stay unacked.
func (a *Acking[E]) Close() error {
	a.stopWriters()
	return a.sink.Close()
}

// WriteAndClose is Close, but first tries once more to write what is held. It fails the tuples that it cannot write.
func (a *Acking[E]) WriteAndClose() (err error) {
	a.stopWriters()
	for _, e := range a.entries() {
		if err == nil {
			err = a.sink.Write(context.Background(), &e.batch.Batch)
		}
		a.finish(e, err)
	}
	return errors.Join(err, a.sink.Close())
}

func (a *Acking[E]) stopWriters() {
	a.stop()
	a.running.Wait()
	a.alarm.Stop()
}

// entries returns every batch. The lock is held, or the writers have stopped.
func (a *Acking[E]) entries() []*entry[*heldBatch[E]] {
	return slices.Concat(a.writing, a.backlog.accused, a.backlog.queue)
}

func (a *Acking[E]) writeLoop() {
	for e := a.take(); e != nil; e = a.take() {
		a.write(e)
	}
}

// take waits for a batch. It returns nil once the task is stopping.
func (a *Acking[E]) take() *entry[*heldBatch[E]] {
	a.mu.Lock()
	defer a.mu.Unlock()
	for a.ctx.Err() == nil {
		e, wakeAt := a.backlog.take(time.Now())
		if e != nil {
			a.writing = append(a.writing, e)
			return e
		}
		if !wakeAt.IsZero() {
			a.alarm.Reset(time.Until(wakeAt))
		}
		a.arrived.Wait()
	}
	return nil
}

// write returns once a batch is finished or put back, or the task is stopping. An outage fails no tuple: the batch is
// written again, which keeps the order.
func (a *Acking[E]) write(e *entry[*heldBatch[E]]) {
	b := e.batch
	for failures := 0; ; failures++ {
		began, before := time.Now(), b.writtenCount
		err := a.sink.Write(a.ctx, &b.Batch)
		if err != nil && a.ctx.Err() != nil {
			return
		}
		suspects, hasSuspects := errors.AsType[undecided](err)
		if b.writtenCount > before || err == nil && len(b.Failed) < b.tuples-before {
			a.succeeded()
			failures = 0
		}
		if err == nil {
			a.finish(e, nil)
			return
		}
		a.task.Report(err)
		if !suspects.witnessed {
			a.setOutage(err, began)
		}
		if hasSuspects && a.options.Overtake {
			a.settleEarly(b, b.decided)
			a.putBack(e, suspects.witnessed)
			return
		}
		a.settleEarly(b, b.isWritten)
		if !retry.Sleep(a.ctx, retry.Delay(failures)) {
			return
		}
	}
}

func (a *Acking[E]) succeeded() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.outage = nil
	if a.backlog.inDoubt {
		a.backlog.succeeded()
		a.arrived.Broadcast()
	}
}

func (a *Acking[E]) setOutage(err error, began time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.outage == nil {
		a.outageSince = began
	}
	a.outage = err
	a.changed.Broadcast()
}

func (a *Acking[E]) putBack(e *entry[*heldBatch[E]], witnessed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.release(e)
	a.backlog.putBack(e, witnessed, time.Now())
}

// release takes a batch from its writer. The lock is held.
func (a *Acking[E]) release(e *entry[*heldBatch[E]]) {
	a.writing = slices.DeleteFunc(a.writing, func(other *entry[*heldBatch[E]]) bool { return other == e })
}

// finish settles the rest of a batch, and lets go of it. With an outage, the tuples that are not written fail.
func (a *Acking[E]) finish(e *entry[*heldBatch[E]], outage error) {
	b := e.batch
	for i := 0; i < b.tuples && (outage != nil || len(b.Failed) > 0); i++ {
		b.settle(i, outage)
	}
	b.held.AckRest()
	clear(b.Records)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.release(e)
	a.count(len(b.settled)-b.tuples, -b.bytes)
	a.spare = b
	if a.tuples == 0 {
		a.outage = nil
	}
	a.changed.Broadcast()
}

// settleEarly settles the tuples of an unfinished batch that are due.
func (a *Acking[E]) settleEarly(b *heldBatch[E], due func(tuple int) bool) {
	if b.settled == nil {
		b.settled = map[int]bool{}
	}
	before := len(b.settled)
	for i := range b.tuples {
		if due(i) && !b.settled[i] {
			b.settle(i, nil)
			b.settled[i] = true
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.count(before-len(b.settled), 0)
	a.changed.Broadcast()
}

// settle acks or fails a tuple, unless that has been done. It is called without the lock, so that Execute can go on.
func (b *heldBatch[E]) settle(i int, outage error) {
	switch {
	case b.Failed[i] != nil:
		b.held.Fail(i, b.Failed[i])
	case outage != nil && !b.isWritten(i):
		b.held.Fail(i, outage)
	default:
		b.held.Ack(i)
	}
}

// extendLoop keeps the held tuples from timing out.
func (a *Acking[E]) extendLoop() {
	interval := time.Duration(a.task.Spec().Config.MessageTimeout) / 8
	for retry.Sleep(a.ctx, interval) {
		a.mu.Lock()
		if a.blocked != nil {
			a.blocked.Extend()
		}
		now := time.Now()
		for _, e := range a.entries() {
			if now.Sub(e.batch.extended) < interval {
				continue
			}
			e.batch.extended = now
			e.batch.held.Extend()
		}
		a.mu.Unlock()
	}
}
