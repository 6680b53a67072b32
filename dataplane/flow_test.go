package dataplane_test

import (
	"fmt"
	"math"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
)

func TestAStalledSinkSlowsOnlyItsOwnBranch(t *testing.T) {
	for _, ackers := range []int{2, 0} {
		b := topology.New("stall")
		b.Workers, b.Config.Ackers = 2, &ackers
		var emitted, other atomic.Int64
		padding := make([]byte, 1000)
		b.Spout("stalled", func(topology.Task) (topology.Spout, error) {
			return topology.SpoutFunc(func(out topology.Output) error {
				if emitted.Load() == 50_000 {
					return topology.ErrEnd
				}
				out.Emit(emitted.Add(1)-1, padding)
				return nil
			}), nil
		}).Fields("n", "padding")
		numbers(b, "free", math.MaxInt64)
		// With two executors each, both branches cross the one link in both directions.
		b.BoltFunc("relay", func(in topology.Tuple, out topology.Output) error {
			out.Emit(in.Field("n"), in.Field("padding"))
			return nil
		}).Fields("n", "padding").Parallelism(2).Shuffle("stalled")
		stalled, resume := make(chan struct{}, 2), make(chan struct{})
		var got tally
		b.BoltFunc("sink", func(in topology.Tuple, _ topology.Output) error {
			if got.size() >= 20_000 {
				select {
				case stalled <- struct{}{}:
				default:
				}
				<-resume
			}
			got.add(0, in.Int("n"))
			return nil
		}).Parallelism(2).Shuffle("relay")
		b.BoltFunc("other", func(topology.Tuple, topology.Output) error {
			other.Add(1)
			return nil
		}).Parallelism(2).Shuffle("free")
		r := start(t, b)
		<-stalled
		before := other.Load()
		r.await("progress on the other branch", func() bool { return other.Load() > before+300_000 && r.metricsOf("sink").StuckFor > 0 })
		// Six channels of 128 KiB, and a batch or two at each.
		if ahead := emitted.Load() - int64(got.size()); ahead > 1200 {
			t.Errorf("with %d ackers the spout is %d tuples ahead", ackers, ahead)
		}
		if stuck := r.metricsOf("relay").StuckFor; stuck > 0 {
			t.Errorf("a bolt that only waits for credit is called stuck for %v", stuck)
		}
		close(resume)
		r.await("rest of the tuples", func() bool { return got.size() == 50_000 })
		got.check(t, 50_000, 1, 1)
		r.apply(fsm.Command{Kill: &fsm.Kill{Name: "stall"}})
		r.await("end", func() bool { return r.topology().Terminated() })
	}
}

func TestABatchDoesNotWaitForSlowCode(t *testing.T) {
	// Each stage emits and then blocks until the last has the tuple.
	b := topology.New("linger")
	b.Workers = 2
	arrived := make(chan struct{})
	block := func(task topology.Task) {
		select {
		case <-arrived:
		case <-task.Context().Done():
		}
	}
	b.Spout("spout", func(task topology.Task) (topology.Spout, error) {
		return topology.SpoutFunc(func(out topology.Output) error {
			out.Emit(1)
			block(task)
			return topology.ErrEnd
		}), nil
	}).Fields("n")
	b.Bolt("relay", func(task topology.Task) (topology.Bolt, error) {
		return topology.BoltFunc(func(_ topology.Tuple, out topology.Output) error {
			out.Emit(1)
			block(task)
			return nil
		}), nil
	}).Fields("n").Shuffle("spout")
	b.BoltFunc("sink", func(topology.Tuple, topology.Output) error {
		close(arrived)
		return nil
	}).Shuffle("relay")
	run(t, b)
}

type slowTicker struct{ executed, ticksInBatch int }

func (s *slowTicker) Execute(topology.Tuple, topology.Output) error {
	s.executed++
	time.Sleep(time.Millisecond)
	return nil
}

func (s *slowTicker) Tick(time.Time, topology.Output) error {
	if s.executed > 0 && s.executed < 300 {
		s.ticksInBatch++
	}
	return nil
}

func TestTicksInterruptALongBatch(t *testing.T) {
	b := topology.New("ticks")
	b.Config.MaxPending = 1000
	numbers(b, "numbers", 300)
	ticker := new(slowTicker)
	b.Bolt("ticker", func(topology.Task) (topology.Bolt, error) { return ticker, nil }).Tick(10 * time.Millisecond).Shuffle("numbers")
	if r := run(t, b); ticker.ticksInBatch < 5 || r.metricsOf("numbers").Failed > 0 {
		t.Fatalf("%d ticks, and %+v", ticker.ticksInBatch, r.metricsOf("numbers"))
	}
}

func TestAnIdleSpoutIsPolledRarelyAndWakesOnRequest(t *testing.T) {
	t.Parallel()
	b := topology.New("idle")
	var polls, queued, arrived atomic.Int64
	tasks := make(chan topology.Task, 1)
	b.Spout("queue", func(task topology.Task) (topology.Spout, error) {
		tasks <- task
		return topology.SpoutFunc(func(out topology.Output) error {
			polls.Add(1)
			if queued.Swap(0) > 0 {
				out.Emit(1)
			}
			return nil
		}), nil
	}).Fields("n")
	b.BoltFunc("sink", func(topology.Tuple, topology.Output) error {
		arrived.Add(1)
		return nil
	}).Shuffle("queue")
	began := time.Now()
	r := start(t, b)
	task := <-tasks
	// The gaps grow by an eighth from a millisecond to a tenth of a second, so these polls cannot come sooner.
	r.await("polls", func() bool { return polls.Load() >= 60 })
	if time.Since(began) < time.Second {
		t.Fatalf("60 polls in %v", time.Since(began))
	}
	// Were Wake ignored, each of these polls would wait its tenth of a second, and the test's patience would run out.
	for deadline := time.Now().Add(patience); polls.Load() < 2000; runtime.Gosched() {
		task.Wake()
		if time.Now().After(deadline) {
			t.Fatalf("only %d polls", polls.Load())
		}
	}
	queued.Store(1)
	task.Wake()
	r.await("tuple", func() bool { return arrived.Load() == 1 })
}

func TestACallsEmitsKeepTheirOrderHoweverTheyAreMade(t *testing.T) {
	t.Parallel()
	const n, each = 20_000, 6
	for _, guarantee := range []topology.Guarantee{topology.AtLeastOnce, topology.ExactlyOnce} {
		b := topology.New("order")
		b.Config.Guarantee = guarantee
		gatedNumbers(b, n, wideOpen())
		b.BoltFunc("several", func(in topology.Tuple, out topology.Output) error {
			first := in.Int("n") * each
			out.Emit(first, "")
			outer := out.Row().Int(first + 2)
			out.Emit(first+1, strings.Repeat("long", int(first%2000)))
			outer.String("").Emit()
			out.Untracked().Emit(first+3, "")
			out.Receivers(new([]int)).Emit(first+4, "")
			out.Emit(first+5, "")
			out.Row().Int(-1) // never emitted
			return nil
		}).Shuffle("numbers").Fields("n", "padding")
		var next int64
		b.BoltFunc("sink", func(in topology.Tuple, _ topology.Output) error {
			next++
			if in.Int("n") != next-1 {
				return topology.Fatal(fmt.Errorf("%d came in place of %d", in.Int("n"), next-1))
			}
			return nil
		}).Shuffle("several")
		run(t, b)
		if next != n*each {
			t.Fatalf("%d came", next)
		}
	}
}

func TestEmitsThroughOtherOutputsDoNotOvertakeTheCalls(t *testing.T) {
	t.Parallel()
	const n = 20_000
	for _, hold := range []bool{false, true} {
		b := topology.New("order")
		numbers(b, "numbers", n)
		b.Bolt("two", func(task topology.Task) (topology.Bolt, error) {
			return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
				first := 2 * in.Int("n")
				out.Emit(first)
				switch {
				case !hold:
					task.Output().Emit(first + 1)
				case first < n:
					out.Emit(first + 1)
				default:
					held := in.Hold()
					held.Output().Emit(first + 1)
					held.Ack()
				}
				return nil
			}), nil
		}).Shuffle("numbers").Fields("n")
		var next int64
		b.BoltFunc("sink", func(in topology.Tuple, _ topology.Output) error {
			next++
			if in.Int("n") != next-1 {
				return topology.Fatal(fmt.Errorf("%d came in place of %d", in.Int("n"), next-1))
			}
			return nil
		}).Shuffle("two")
		run(t, b)
		if next != 2*n {
			t.Fatalf("%d came", next)
		}
	}
}
