package dataplane_test

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/dataplane"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
)

func step(execute func(t topology.Task, in topology.Tuple, out topology.Output) error) dataplane.Step {
	return func(t topology.Task) (topology.Bolt, error) {
		return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error { return execute(t, in, out) }), nil
	}
}

func TestAChainStaysInItsWorkerAndEachStepKeepsItsCountsAndLetters(t *testing.T) {
	const n, bad = 90, 7
	b := topology.New("chain")
	// With so few records under way, no partner is ever behind.
	b.Workers, b.Config.MaxPending = 3, 2
	numbers(b, "numbers", n).Parallelism(3)
	var hops sync.Map
	b.UseBolt("odd", step(func(task topology.Task, in topology.Tuple, out topology.Output) error {
		hops.Store([2]int{in.SourceTask(), task.ID()}, true)
		if in.Int("n") == bad {
			return topology.BadRecord(errors.New("unlucky"))
		}
		if in.Int("n")%2 == 1 {
			out.Row().Tuple(in).Emit()
		}
		return nil
	})).Shuffle("numbers").Fields("n").Parallelism(3)
	b.UseBolt("last", step(func(task topology.Task, in topology.Tuple, _ topology.Output) error {
		hops.Store([2]int{in.SourceTask(), task.ID()}, true)
		return nil
	})).Shuffle("odd").Parallelism(3)
	var wider tally
	b.UseBolt("wider", dataplane.Step(wider.open)).Shuffle("numbers").Parallelism(5)
	r := run(t, b)

	workerOf := map[int]int{}
	for _, w := range r.topology().Workers {
		for _, id := range w.Executors {
			workerOf[r.topology().Spec.Executors()[id].FirstTask] = w.ID
		}
	}
	pairs := 0
	for key := range hops.Range {
		pairs++
		if hop := key.([2]int); workerOf[hop[0]] != workerOf[hop[1]] {
			t.Errorf("task %d sent to task %d, in another worker", hop[0], hop[1])
		}
	}
	if pairs != 6 || len(wider.byTask) != 5 {
		t.Errorf("%d pairs of tasks passed tuples, and %d tasks of the wider bolt got some", pairs, len(wider.byTask))
	}
	odd, last := r.metricsOf("odd"), r.metricsOf("last")
	if odd.Executed != n || odd.Failed != 1 || odd.Emitted != n/2-1 || last.Acked != n/2-1 {
		t.Errorf("got %+v and %+v", odd, last)
	}
	if letters := r.deadLetters(); len(letters) != 1 || letters[0].Bolt != "odd" {
		t.Errorf("got %+v", letters)
	}
}

// busyFirst adds a spout of two tasks, of which only the first has records.
func busyFirst(b *topology.Builder, n int64) {
	b.Spout("numbers", func(t topology.Task) (topology.Spout, error) {
		next := n * int64(t.Index())
		return topology.SpoutFunc(func(out topology.Output) error {
			if next == n {
				return topology.ErrEnd
			}
			out.Row().Int(next).Emit()
			next++
			return nil
		}), nil
	}).Fields("n").Parallelism(2)
}

func TestTheOtherTasksHelpASlowStepInAChain(t *testing.T) {
	const n = 1500
	b := topology.New("slow")
	busyFirst(b, n)
	var got tally
	b.UseBolt("slow", step(func(task topology.Task, in topology.Tuple, _ topology.Output) error {
		time.Sleep(time.Millisecond)
		got.add(task.Index(), in.Int("n"))
		return nil
	})).Shuffle("numbers").Parallelism(2)
	run(t, b)
	got.check(t, n, 1, 1)
	if helped := len(got.byTask[1]); helped < n/4 {
		t.Fatalf("the second task got %d of %d", helped, n)
	}
}

func TestAStepThatBlocksHoldsUpOnlyWhatIsQueuedForIt(t *testing.T) {
	const n = 200_000
	b := topology.New("blocked")
	b.Config.Guarantee = topology.AtMostOnce
	busyFirst(b, n)
	var others atomic.Int64
	release := make(chan struct{})
	b.UseBolt("step", step(func(task topology.Task, _ topology.Tuple, _ topology.Output) error {
		if task.Index() == 1 {
			others.Add(1)
			return nil
		}
		select {
		case <-release:
		case <-task.Context().Done():
		}
		return nil
	})).Shuffle("numbers").Parallelism(2)
	r := start(t, b)
	r.await("the other task to take over, and the status to show a stuck one", func() bool {
		return others.Load() > 0 && r.metricsOf("step").StuckFor > 0
	})
	close(release)
	r.awaitStatus(fsm.Finished)
	if executed := r.metricsOf("step").Executed; executed != n {
		t.Fatalf("%d were executed", executed)
	}
}
