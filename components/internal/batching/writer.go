// Package batching writes a bolt's tuples to an outside system in batches, in order, and acks each once it is written.
package batching

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/topology"
)

// A batch has at most MaxTuples, and ends with the tuple that takes it past MaxBytes.
const (
	MaxTuples = 1000
	MaxBytes  = 4 << 20
)

const (
	// queuedBatches is how many full batches may wait, with the one being written.
	queuedBatches = 8

	shortestPause, longestPause = 50 * time.Millisecond, 2 * time.Second
)

// Write stores a batch. It returns why it left out some tuples, by their index, or else an error, after which it
// is given them all again. An error marked Fatal fails the topology.
type Write func(ctx context.Context, batch []topology.Tuple) (refused map[int]error, err error)

// Writer is a bolt. A batch is whatever came while the last was being written, so no tuple waits for a timer.
//
// Through an outage it keeps its tuples from timing out. Failing them would have them replayed in another order.
type Writer struct {
	task          topology.Task
	write         Write
	timeout       time.Duration
	stop          context.CancelFunc
	running       sync.WaitGroup
	work, settled chan struct{}

	mu    sync.Mutex
	queue []entry
	bytes int
	// outage is the last write's error, and downSince the time of the first in a row.
	outage    error
	downSince time.Time
}

type entry struct {
	*topology.Held
	size int
	// extended is when its timeout last began.
	extended time.Time
}

// Start returns a writer, which calls write from one goroutine until it is closed.
func Start(task topology.Task, write Write) *Writer {
	ctx, stop := context.WithCancel(task.Context())
	w := &Writer{
		task: task, write: write, timeout: time.Duration(task.Spec().Config.MessageTimeout), stop: stop,
		work: make(chan struct{}, 1), settled: make(chan struct{}, 1),
	}
	for _, loop := range []func(context.Context){w.writeAll, w.extendAll} {
		w.running.Add(1)
		task.Go(func() error {
			defer w.running.Done()
			loop(ctx)
			return nil
		})
	}
	return w
}

// Execute waits while the queue is full. Once an outage has lasted so long that the tuples behind this one would
// time out, it fails them as transient.
func (w *Writer) Execute(in topology.Tuple, _ topology.Output) error {
	if err := w.await(func() bool { return len(w.queue) < queuedBatches*MaxTuples && w.bytes < queuedBatches*MaxBytes }); err != nil {
		return err
	}
	e := entry{in.Hold(), len(in.Pack()), time.Now()}
	w.mu.Lock()
	w.queue, w.bytes = append(w.queue, e), w.bytes+e.size
	w.mu.Unlock()
	ring(w.work)
	return nil
}

// Flush waits until every tuple is settled, so that a checkpoint need not store any.
func (w *Writer) Flush(topology.Output) error {
	return w.await(func() bool { return len(w.queue) == 0 })
}

// Finish is for the tuples that no spout waits for.
func (w *Writer) Finish(out topology.Output) error { return w.Flush(out) }

// Behind implements topology.Queuer.
func (w *Writer) Behind() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.queue) > 0
}

// Close returns once write is no longer being called.
func (w *Writer) Close() error {
	w.stop()
	w.running.Wait()
	return nil
}

// await calls done with the lock held.
func (w *Writer) await(done func() bool) error {
	for {
		w.mu.Lock()
		ok, outage, since := done(), w.outage, w.downSince
		w.mu.Unlock()
		switch {
		case ok:
			return nil
		case outage != nil && time.Since(since) > w.timeout/2:
			return topology.Transient(outage)
		}
		select {
		case <-w.settled:
		case <-w.task.Context().Done():
			return topology.Transient(w.task.Context().Err())
		}
	}
}

func ring(bell chan struct{}) {
	select {
	case bell <- struct{}{}:
	default:
	}
}

func (w *Writer) writeAll(ctx context.Context) {
	for pause := shortestPause; ctx.Err() == nil; {
		batch := w.next()
		if len(batch) == 0 {
			select {
			case <-w.work:
			case <-ctx.Done():
			}
			continue
		}
		began := time.Now()
		refused, err := w.write(ctx, batch)
		if err == nil {
			w.settle(len(batch), refused)
			pause = shortestPause
		} else if ctx.Err() == nil {
			w.noteOutage(err, began)
			select {
			case <-time.After(pause):
			case <-ctx.Done():
			}
			pause = min(2*pause, longestPause)
		}
	}
}

func (w *Writer) next() (batch []topology.Tuple) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for size := 0; len(batch) < min(len(w.queue), MaxTuples) && size <= MaxBytes; {
		e := w.queue[len(batch)]
		batch, size = append(batch, e.Tuple), size+e.size
	}
	return batch
}

func (w *Writer) settle(n int, refused map[int]error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, e := range w.queue[:n] {
		w.bytes -= e.size
		if refused[i] != nil {
			e.Fail(topology.BadRecord(refused[i]))
		} else {
			e.Ack()
		}
	}
	w.queue, w.outage = slices.Delete(w.queue, 0, n), nil
	ring(w.settled)
}

func (w *Writer) noteOutage(err error, began time.Time) {
	w.task.Report(err)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.outage == nil {
		w.downSince = began
	}
	w.outage = err
	ring(w.settled)
}

func (w *Writer) extendAll(ctx context.Context) {
	ticker := time.NewTicker(w.timeout / 8)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		w.mu.Lock()
		now := time.Now()
		for i := range w.queue {
			if e := &w.queue[i]; now.Sub(e.extended) > w.timeout/8 {
				e.extended = now
				e.Extend()
			}
		}
		w.mu.Unlock()
	}
}
