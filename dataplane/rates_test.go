package dataplane_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/topology"
)

// rates returns the latest of a component's executors.
func (r *rig) rates(component string) (all []metrics.Executor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, report := range r.reports {
		for _, p := range report.Executors {
			if p.Component == component {
				all = append(all, p)
			}
		}
	}
	return all
}

func (r *rig) awaitPace(component, what string, wanted func(metrics.Executor) bool) (found metrics.Executor) {
	r.t.Helper()
	r.await(what, func() bool {
		all := r.rates(component)
		i := slices.IndexFunc(all, wanted)
		if i >= 0 {
			found = all[i]
		}
		return i >= 0
	})
	return found
}

func TestRatesShowWhereTheTimeGoes(t *testing.T) {
	t.Parallel()
	const pause = 2 * time.Millisecond
	for _, guarantee := range []topology.Guarantee{topology.AtLeastOnce, topology.ExactlyOnce} {
		t.Run(string(guarantee), func(t *testing.T) {
			t.Parallel()
			b := topology.New("slow")
			b.Workers, b.Config.Guarantee = 2, guarantee
			b.Spout("keys", func(topology.Task) (topology.Spout, error) {
				n := 0
				return live{func(out topology.Output) error {
					n++
					if n%4 == 0 {
						out.Emit(n, fmt.Sprint("cold", n))
					} else {
						out.Emit(n, "hot")
					}
					return nil
				}}, nil
			}).Fields("n", "key").Tasks(2)
			b.Spout("quiet", func(topology.Task) (topology.Spout, error) {
				return live{func(topology.Output) error { return nil }}, nil
			}).Fields("n")
			b.BoltFunc("slow", func(in topology.Tuple, out topology.Output) error {
				time.Sleep(pause)
				return forward(in, out)
			}).Fields("n").Shuffle("quiet").ByFields("keys", "key")
			b.BoltFunc("after", discard).Shuffle("slow")
			r := start(t, b)

			slow := r.awaitPace("slow", "busy bolt with a hot key", func(p metrics.Executor) bool { return p.Busy > 0.8 && p.Hottest != nil })
			if hot := slow.Hottest; !slices.Equal(hot.Key, []string{`"hot"`}) || hot.Share < 0.6 || hot.Share > 0.9 {
				t.Errorf("the hottest key is %+v", hot)
			}
			if task := slow.Tasks[0]; slow.Inputs[0] != 0 || slow.Inputs[1] == 0 || task.ExecuteRate > float64(time.Second/pause) || task.Emitted == 0 {
				t.Errorf("the bolt's rates are %+v", slow)
			}
			r.awaitPace("keys", "blocked spout", func(p metrics.Executor) bool {
				return p.Blocked() > 0.5 && p.Tasks[0].Emitted > 0 && p.Tasks[1].Emitted > 0
			})
			timed := r.awaitPace("keys", "latency", func(p metrics.Executor) bool { return len(p.Latency) > 0 })
			if median := timed.Latency.Quantile(0.5); median < pause*9/10 {
				t.Errorf("records took %v, which is less than the bolt does", median)
			}
			r.awaitPace("after", "idle bolt", func(p metrics.Executor) bool { return p.Tasks[0].Executed > 0 && p.Busy < 0.5 && p.Blocked() == 0 })
			r.awaitPace("quiet", "idle spout", func(p metrics.Executor) bool { return p.Busy == 0 && p.Blocked() == 0 })
		})
	}
}
