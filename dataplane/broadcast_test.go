package dataplane_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
)

func TestEveryTaskHasTheBroadcastStateAfterCrashesAndRescales(t *testing.T) {
	t.Parallel()
	const rulesPerRound = 20
	sizes := [][2]int{{3, 5}, {2, 2}, {3, 4}}
	b := exactly(1)
	var gate atomic.Int64
	gatedNumbers(b, int64(rulesPerRound*(len(sizes)+1))+1, &gate)
	// Each rule replaces the one of a round before, and adds to its total. Every task says what it then has.
	b.Bolt("check", func(t topology.Task) (topology.Bolt, error) {
		rules := topology.NewBroadcast[int64, []int64](t, "rules")
		return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
			n := in.Int("n")
			earlier, _ := rules.Get(n - rulesPerRound)
			rules.Set(in, n, append([]int64{n}, earlier...))
			rules.Delete(in, n-rulesPerRound)
			now, _ := rules.Get(n)
			out.Emit(n, t.Index(), len(now), rules.Len())
			return nil
		}), nil
	}).All("numbers").Fields("n", "task", "length", "rules").Stateful()
	var out book
	b.Bolt("out", out.open).Shuffle("check")
	r := start(t, b)
	var want []string
	round := func(tasks int) {
		for n := gate.Add(rulesPerRound) - rulesPerRound; n < gate.Load(); n++ {
			for task := range tasks {
				want = append(want, fmt.Sprint(n, task, n/rulesPerRound+1, min(n+1, rulesPerRound)))
			}
		}
		r.await("output", func() bool { return len(out.read()) >= len(want) })
	}
	round(1)
	for _, size := range sizes {
		r.rescale("check", size[0], size[1])
		r.restart(r.topology().LastWorker)
		round(size[1])
	}
	out.want(t, want...)
}

func TestARuleThatAwaitsARetryReachesEachTaskOnceAfterARescale(t *testing.T) {
	t.Parallel()
	const before, after = 2, 4
	b := exactly(1)
	var gate, failures atomic.Int64
	gatedNumbers(b, 2, &gate)
	b.Bolt("check", func(t topology.Task) (topology.Bolt, error) {
		return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
			if len(t.Tasks("check")) == before {
				failures.Add(1)
				return errors.New("not yet")
			}
			out.Emit(in.Int("n"), t.Index())
			return nil
		}), nil
	}).All("numbers").Fields("n", "task").Parallelism(before).Stateful()
	var out book
	b.Bolt("out", out.open).Shuffle("check")
	r := start(t, b)
	gate.Add(1)
	// These take long enough for checkpoints to be due.
	r.await("retries", func() bool { return failures.Load() >= 3*before })
	counts := map[string]int{"check": after}
	r.apply(fsm.Command{Rebalance: &fsm.Rebalance{Name: "exact", Executors: counts, Tasks: counts}})
	// The worker never drains, so it is stopped as at the end of the wait.
	r.workers[r.topology().LastWorker].stop()
	r.apply(fsm.Command{ForceStop: &fsm.ForceStop{Topology: runID, Epoch: r.topology().Epoch}})
	r.schedule(1)
	r.await("output", func() bool { return len(out.read()) >= after })
	out.want(t, "0 0", "0 1", "0 2", "0 3")
}
