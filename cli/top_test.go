package cli

import (
	"strings"
	"testing"

	"github.com/galestream/gale/api/types"
)

func TestBriefly(t *testing.T) {
	for n, want := range map[float64]string{0: "0", 0.004: "0", 0.25: "0.25", 999.4: "999", 999.6: "1k", 12_345: "12.3k", 14.5e6: "14.5M"} {
		if got := briefly(n); got != want {
			t.Errorf("%v is %s, not %s", n, got, want)
		}
	}
}

func TestTopSumsUpEachTopologyAndWrapsItsTrouble(t *testing.T) {
	g := topSnapshot{Cluster: types.Cluster{Nodes: []types.Node{{Alive: true, Slots: 5, SlotsUsed: 1}, {Slots: 5}}}, Topologies: []topEntry{{
		Summary: types.Summary{Name: "job", Status: types.Active},
		Metrics: types.Metrics{Diagnosis: []types.Finding{{Trouble: true, Text: "work is\n\x1b[2J the bottleneck"}}, Components: []types.ComponentMetrics{
			{ID: "a", Spout: true, Activity: types.Activity{EmitRate: 1000, FailRate: 2}, Lag: new(5.0), Latency: &types.Latency{P99: 1500}},
			{ID: "b", Spout: true, Activity: types.Activity{EmitRate: 500}, Lag: new(6.0), Latency: &types.Latency{P99: 3}},
			{ID: "work", Activity: types.Activity{ExecuteRate: 1500, FailRate: 2, Busy: 0.97}},
		}},
	}}}
	var got strings.Builder
	g.show(&got, false, 20)
	if got.String() != `1 of 2 nodes up, leader none, 1 of 5 slots used

TOPOLOGY  STATUS  INPUT/S  EXECUTED/S  FAIL/S  P99   LAG  BUSIEST
job       active  1.5k     1.5k        2       1.5s  11   work 97%

job: work is �[2J
  the bottleneck
` {
		t.Errorf("got\n%s", &got)
	}
}
