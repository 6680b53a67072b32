package dataplane_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
)

// rescale gives a bolt of the topology so many tasks, on so many workers.
func (r *rig) rescale(bolt string, workers, tasks int) {
	counts := map[string]int{bolt: tasks}
	r.apply(fsm.Command{Rebalance: &fsm.Rebalance{Name: "exact", Workers: &workers, Executors: counts, Tasks: counts}})
	r.await("rest", func() bool { return len(r.topology().Workers) == 0 })
	r.schedule(workers)
}

func TestARescaleBuildsOnTheLayersThatAreStored(t *testing.T) {
	t.Parallel()
	const keys, ballastSize = 200, 50_000
	sizes := [][2]int{{3, 5}, {2, 3}, {3, 7}, {1, 1}, {2, 4}}
	total := int64(keys * (len(sizes) + 1))
	b := exactly(1)
	var gate atomic.Int64
	gatedNumbers(b, total+1, &gate)
	b.BoltFunc("key", func(in topology.Tuple, out topology.Output) error {
		out.Emit(in.Int("n") % keys)
		return nil
	}).Shuffle("numbers").Fields("key")
	b.Bolt("count", func(t topology.Task) (topology.Bolt, error) {
		ballast, counts, seen := topology.NewState[string](t, "ballast"), topology.NewState[int](t, "counts"), topology.NewState[bool](t, "seen")
		return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
			*counts.At(in)++
			n, _ := counts.Get(in)
			if n == 1 {
				*ballast.At(in) = strings.Repeat("b", ballastSize)
			}
			// A deletion must hide the older record wherever its key goes.
			_, had := seen.Get(in)
			if had {
				seen.Delete(in)
			} else {
				*seen.At(in) = true
			}
			kept, _ := ballast.Get(in)
			out.Emit(in.Int("key"), n, had, len(kept))
			return nil
		}), nil
	}).ByFields("key", "key").Fields("key", "n", "had", "size").Stateful()
	var out book
	b.Bolt("out", out.open).Shuffle("count")
	r := start(t, b)
	round := func() {
		gate.Add(keys)
		r.await("output", func() bool { return len(out.read()) >= int(gate.Load()) })
	}
	round()
	first := r.topology().Checkpoint.Bytes()
	before := r.storedBytes()
	for _, size := range sizes {
		r.rescale("count", size[0], size[1])
		r.restart(r.topology().LastWorker)
		round()
		if size == sizes[0] && r.storedBytes()-before > keys*ballastSize/10 {
			t.Errorf("a rescale stored %d bytes, for a state of %d", r.storedBytes()-before, first)
		}
	}
	var want []string
	for n := range total {
		want = append(want, fmt.Sprint(n%keys, n/keys+1, n/keys%2 == 1, ballastSize))
	}
	out.want(t, want...)
}
