package dataplane_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/segment"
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

// A worker of the first release passes over tables that it does not know. Only the format keeps it from losing open windows.
func TestTheFirstReleaseCanReadPlainStateAndNoWindows(t *testing.T) {
	t.Parallel()
	for name, span := range map[string]*window.Span{
		"plain": nil, "tumbling": new(window.Tumbling(time.Hour)), "sessions": new(window.Session(time.Hour)), "counted": new(window.Counted(100, 100)),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := exactly(1)
			var gate atomic.Int64
			gate.Store(10)
			gatedNumbers(b, 11, &gate).EventTime(topology.EventTime{Field: "n", Idle: topology.Duration(time.Hour)})
			want := byte(1)
			if span == nil {
				b.Bolt("count", func(t topology.Task) (topology.Bolt, error) {
					counts := topology.NewState[int](t, "counts")
					return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
						*counts.At(in)++
						return nil
					}), nil
				}).ByFields("numbers", "n").Stateful()
			} else {
				b.UseBolt("count", window.Bolt{Span: span.By("n")}).ByFields("numbers", "n")
				want = 3
			}
			r := start(t, b)
			r.await("state", func() bool { return len(r.topology().Checkpoint.Blobs()) > 0 })
			r.mu.Lock()
			defer r.mu.Unlock()
			for _, data := range r.blobs {
				if got := data[len(segment.Magic)]; got != want {
					t.Errorf("a segment has format %d, not %d", got, want)
				}
			}
		})
	}
}
