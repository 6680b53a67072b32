package sink

import (
	"context"
	"errors"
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
	// MaxBlock is how long an outage may have lasted for Execute and Finish to go on waiting. After that they fail as
	// transient, since the tuples queued behind them would time out, and in the end be blamed for that.
	MaxBlock time.Duration
	// AlwaysBlock has Execute wait through any outage, for tuples that would not be replayed if they failed.
	AlwaysBlock bool
	// FailOnOutage fails all held tuples after an error. By default the batch is written again, which keeps the order.
	FailOnOutage bool
	// Gauge, if it is set, shows the number of held tuples.
	Gauge *topology.Gauge
}

// DatabaseBatch is a batch that is large enough to make a transaction cheap, and small enough to keep it short.
var DatabaseBatch = Limit{Tuples: 1000, Bytes: 4 << 20}

// Database is Acking for a system in which the order of writes matters.
type Database[E any] struct{ *Acking[E] }

// NewDatabase starts its one writer.
func NewDatabase[E any](task topology.Task, sink Sink[E]) Database[E] {
	return Database[E]{NewAcking(task, sink, Options{
		Batch:    DatabaseBatch,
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
	// encoded is Execute's buffer.
	encoded []E

	mu sync.Mutex
	// arrived wakes a writer. changed wakes Execute and Finish.
	arrived, changed sync.Cond
	// queue has the batches that no writer has taken, and writing the others. spare is an empty one to use again.
	queue, writing []*heldBatch[E]
	spare          *heldBatch[E]
	tuples, bytes  int
	// outage is the last write's error, and outageSince is when the first of those failed writes began.
	outage      error
	outageSince time.Time
}

// heldBatch is a batch and its tuples, of which the first settled have been acked or failed.
type heldBatch[E any] struct {
	Batch[E]
	held           []*topology.Held
	settled, bytes int
	// extended is when the timeout of its oldest tuple last began.
	extended time.Time
}

// NewAcking starts the writers.
func NewAcking[E any](task topology.Task, sink Sink[E], options Options) *Acking[E] {
	a := &Acking[E]{task: task, sink: sink, options: options}
	a.ctx, a.stop = context.WithCancel(task.Context())
	a.arrived.L = &a.mu
	a.changed.L = &a.mu
	context.AfterFunc(a.ctx, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.arrived.Broadcast()
		a.changed.Broadcast()
	})
	for range max(options.Writers, 1) {
		a.start(a.writeLoop)
	}
	a.start(a.extendLoop)
	return a
}

func (a *Acking[E]) start(loop func()) {
	a.running.Add(1)
	a.task.Go(func() error {
		defer a.running.Done()
		loop()
		return nil
	})
}

// Execute adds a tuple to the last batch. It waits while too many are held.
func (a *Acking[E]) Execute(in topology.Tuple, _ topology.Output) error {
	encoded, size, err := a.sink.Encode(a.encoded[:0], in)
	if err != nil {
		return err
	}
	a.encoded = encoded
	a.mu.Lock()
	defer a.mu.Unlock()
	for a.tuples >= a.options.Held.Tuples || a.bytes >= a.options.Held.Bytes {
		if err := a.wait(a.options.AlwaysBlock); err != nil {
			return err
		}
	}
	held := in.Hold()
	b := a.batchWithRoom(size)
	b.Records = append(b.Records, encoded...)
	b.held = append(b.held, held)
	b.bytes += size
	a.count(1, size)
	return nil
}

// batchWithRoom returns the last batch in the queue, or adds one. The lock is held.
func (a *Acking[E]) batchWithRoom(size int) *heldBatch[E] {
	if len(a.queue) > 0 {
		last := a.queue[len(a.queue)-1]
		if len(last.held) < a.options.Batch.Tuples && last.bytes+size <= a.options.Batch.Bytes {
			return last
		}
	}
	b := &heldBatch[E]{extended: time.Now()}
	if a.spare != nil {
		b.Records = a.spare.Records[:0]
		b.held = a.spare.held[:0]
		a.spare = nil
	}
	a.queue = append(a.queue, b)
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

// wait waits for a change. It fails if the task is stopping or, unless it is to block always, if an outage has lasted
// for MaxBlock. The lock is held.
func (a *Acking[E]) wait(always bool) error {
	switch {
	case a.ctx.Err() != nil:
		return topology.Transient(a.ctx.Err())
	case a.outage != nil && !always && time.Since(a.outageSince) >= a.options.MaxBlock:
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
		if err := a.wait(false); err != nil {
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

// Queued reports whether a batch is waiting for a writer.
func (a *Acking[E]) Queued() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.queue) > 0
}

// Close stops the writers, and then closes the sink. Tuples that are not written stay unacked.
func (a *Acking[E]) Close() error {
	a.stop()
	a.running.Wait()
	return a.sink.Close()
}

// WriteAndClose is Close, but first tries once more to write what is held. It fails the tuples that it cannot write.
func (a *Acking[E]) WriteAndClose() (err error) {
	a.stop()
	a.running.Wait()
	for _, b := range slices.Concat(a.writing, a.queue) {
		if err == nil {
			err = a.sink.Write(context.Background(), &b.Batch)
		}
		a.finishBatch(b, err)
	}
	return errors.Join(err, a.sink.Close())
}

func (a *Acking[E]) writeLoop() {
	for b := a.take(); b != nil; b = a.take() {
		a.write(b)
	}
}

// take waits for the oldest batch. It returns nil once the task is stopping.
func (a *Acking[E]) take() *heldBatch[E] {
	a.mu.Lock()
	defer a.mu.Unlock()
	for len(a.queue) == 0 && a.ctx.Err() == nil {
		a.arrived.Wait()
	}
	if a.ctx.Err() != nil {
		return nil
	}
	b := a.queue[0]
	a.queue[0] = nil
	a.queue = a.queue[1:]
	a.writing = append(a.writing, b)
	return b
}

// write returns once a batch's tuples are acked or failed, or the task is stopping. This is the one place that decides
// what an outage does to held tuples.
func (a *Acking[E]) write(b *heldBatch[E]) {
	var began time.Time
	reportsItself := false
	b.Progress = func(outage error) {
		reportsItself = true
		a.setOutage(outage, began)
		a.settle(b)
	}
	for failures := 0; ; failures++ {
		began = time.Now()
		err := a.sink.Write(a.ctx, &b.Batch)
		if err != nil && a.ctx.Err() != nil {
			return
		}
		// A Write that reports its own progress may have ended by failing its tuples, in an outage that goes on.
		if err != nil || !reportsItself {
			a.setOutage(err, began)
		}
		switch {
		case err == nil:
			a.finishBatch(b, nil)
			return
		case a.options.FailOnOutage:
			a.finishBatch(b, err)
			a.failQueue(err)
			return
		}
		a.task.Report(err)
		if !retry.Sleep(a.ctx, retry.Delay(failures)) {
			return
		}
	}
}

func (a *Acking[E]) setOutage(err error, began time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.outage == nil {
		a.outageSince = began
	}
	a.outage = err
	if err != nil {
		a.changed.Broadcast()
	}
}

// failQueue fails the tuples that have waited behind a failed write, since they have little time left.
func (a *Acking[E]) failQueue(outage error) {
	a.mu.Lock()
	queue := a.queue
	a.queue = nil
	a.mu.Unlock()
	for _, b := range queue {
		a.finishBatch(b, outage)
	}
}

// finishBatch settles the rest of a batch, and lets go of it. With an outage, the tuples that are not done fail.
func (a *Acking[E]) finishBatch(b *heldBatch[E], outage error) {
	for i := b.Done; outage != nil && i < len(b.held); i++ {
		if b.Failed[i] == nil {
			b.Fail(i, outage)
		}
	}
	b.Done = len(b.held)
	a.settle(b)
	clear(b.Records)
	clear(b.held)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.writing = slices.DeleteFunc(a.writing, func(other *heldBatch[E]) bool { return other == b })
	a.count(-len(b.held), -b.bytes)
	a.spare = b
	a.changed.Broadcast()
}

// settle acks or fails the tuples that are done. It does so without the lock, so that Execute can go on meanwhile.
func (a *Acking[E]) settle(b *heldBatch[E]) {
	a.mu.Lock()
	first := b.settled
	b.settled = b.Done
	a.mu.Unlock()
	for i := first; i < b.Done; i++ {
		if cause := b.Failed[i]; cause != nil {
			b.held[i].Fail(cause)
		} else {
			b.held[i].Ack()
		}
	}
}

// extendLoop keeps the held tuples from timing out.
func (a *Acking[E]) extendLoop() {
	interval := time.Duration(a.task.Spec().Config.MessageTimeout) / 8
	for retry.Sleep(a.ctx, interval) {
		a.mu.Lock()
		now := time.Now()
		for _, b := range slices.Concat(a.writing, a.queue) {
			if now.Sub(b.extended) < interval {
				continue
			}
			b.extended = now
			for _, held := range b.held[b.settled:] {
				held.Extend()
			}
		}
		a.mu.Unlock()
	}
}
