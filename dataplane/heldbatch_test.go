package dataplane_test

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
)

// batchWriter holds its tuples in batches, and passes each to write at a tick.
type batchWriter struct {
	held    *topology.HeldBatch
	numbers []int64
	write   func(held *topology.HeldBatch, numbers []int64)
}

func (w *batchWriter) Execute(in topology.Tuple, _ topology.Output) error {
	w.held.Add(in)
	w.numbers = append(w.numbers, in.Int("n"))
	return nil
}

func (w *batchWriter) Tick(_ time.Time, out topology.Output) error { return w.Flush(out) }

func (w *batchWriter) Flush(topology.Output) error {
	w.write(w.held, w.numbers)
	w.held, w.numbers = new(topology.HeldBatch), nil
	return nil
}

func batchWriters(b *topology.Builder, n int64, write func(*topology.HeldBatch, []int64)) {
	var gate atomic.Int64
	gate.Store(n + 1)
	gatedNumbers(b, n, &gate)
	b.Bolt("sink", func(topology.Task) (topology.Bolt, error) {
		return &batchWriter{held: new(topology.HeldBatch), write: write}, nil
	}).ByFields("numbers", "n").Parallelism(3).Tick(2 * time.Millisecond)
}

func TestOnlyTheFailedTuplesOfAHeldBatchComeAgain(t *testing.T) {
	const n, unlucky = 200_000, 20_000
	for guarantee, tries := range map[topology.Guarantee]int32{topology.AtMostOnce: 1, topology.AtLeastOnce: 2, topology.ExactlyOnce: 2} {
		t.Run(string(guarantee), func(t *testing.T) {
			b := topology.New("batches")
			b.Workers, b.Config.Guarantee = 2, guarantee
			seen := make([]atomic.Int32, n)
			batchWriters(b, n, func(held *topology.HeldBatch, numbers []int64) {
				for i, number := range numbers {
					if seen[number].Add(1) == 1 && number%unlucky == unlucky-1 {
						held.Fail(i, errors.New("unlucky"))
						held.Ack(i)
					}
				}
				held.AckRest()
			})
			r := run(t, b)
			for number := range n {
				want := int32(1)
				if number%unlucky == unlucky-1 {
					want = tries
				}
				if got := seen[number].Load(); got != want {
					t.Fatalf("%d came %d times", number, got)
				}
			}
			m := r.metricsOf("sink")
			if m.Failed != n/unlucky || m.Acked != m.Executed-m.Failed || m.Held != 0 {
				t.Fatalf("got %+v", m)
			}
		})
	}
}

func TestAHeldBatchThatIsExtendedKeepsOnlyItsOwnRecordsWaiting(t *testing.T) {
	const n, timeout = 200_000, 2 * time.Second
	b := topology.New("batches")
	b.Config.MessageTimeout = topology.Duration(timeout)
	var (
		mu    sync.Mutex
		stuck *topology.HeldBatch
		since time.Time
	)
	batchWriters(b, n, func(held *topology.HeldBatch, numbers []int64) {
		mu.Lock()
		defer mu.Unlock()
		if stuck == nil && len(numbers) > 0 && numbers[0] > n/2 {
			stuck, since = held, time.Now()
			return
		}
		held.AckRest()
		if stuck != nil {
			stuck.Extend()
		}
	})
	r := start(t, b)
	r.await("all but the stuck batch to be acked, and a timeout to pass", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return stuck != nil && r.metricsOf("numbers").Acked == uint64(n-stuck.Len()) && time.Since(since) > timeout*5/4
	})
	if m := r.metricsOf("sink"); m.Held != stuck.Len() || m.Executed != n {
		t.Fatalf("it holds %d, and the status has %+v", stuck.Len(), m)
	}
	stuck.AckRest()
	r.awaitStatus(fsm.Finished)
	if m := r.metricsOf("numbers"); m.Acked != n || m.Failed != 0 {
		t.Fatalf("got %+v", m)
	}
}

func TestAHeldBatchWithAFewOfTheRecordsLetsTheRestGoOn(t *testing.T) {
	const n, rare, sharedBy = 400_000, 100, 100_000
	b := topology.New("rare")
	b.Workers, b.Config.MessageTimeout = 2, topology.Duration(time.Hour)
	numbers(b, "numbers", n)
	var held topology.HeldBatch
	b.Bolt("sink", step(func(_ topology.Task, in topology.Tuple, _ topology.Output) error {
		if number := in.Int("n"); number >= sharedBy && number%rare == 0 {
			held.Add(in)
		}
		return nil
	})).Shuffle("numbers")
	r := start(t, b)
	const want = (n - sharedBy) / rare
	r.await("acks of all but the held records", func() bool { return r.metricsOf("numbers").Acked == n-want })
	held.Fail(0, topology.BadRecord(errors.New("unlucky")))
	held.AckRest()
	r.awaitStatus(fsm.Finished)
	if m := r.metricsOf("numbers"); m.Acked != n-1 || m.Failed != 1 {
		t.Fatalf("got %+v", m)
	}
}

func TestATupleThatIsHeldTwiceIsCountedOnce(t *testing.T) {
	const n = 1000
	for _, guarantee := range []topology.Guarantee{topology.AtMostOnce, topology.AtLeastOnce, topology.ExactlyOnce} {
		t.Run(string(guarantee), func(t *testing.T) {
			b := topology.New("twice")
			b.Config.Guarantee = guarantee
			var gate atomic.Int64
			gate.Store(n + 1)
			gatedNumbers(b, n, &gate)
			b.Bolt("sink", step(func(_ topology.Task, in topology.Tuple, _ topology.Output) error {
				var batch topology.HeldBatch
				batch.Add(in)
				batch.Extend()
				batch.Add(in)
				in.Hold().Ack()
				batch.AckRest()
				return nil
			})).Shuffle("numbers")
			if m := run(t, b).metricsOf("sink"); m.Executed != n || m.Acked != n || m.Held != 0 {
				t.Fatalf("got %+v", m)
			}
		})
	}
}
