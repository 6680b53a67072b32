package prom

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/topology"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"pgregory.net/rapid"
)

// everything is a view with every kind of series, and users' metrics of some names.
func everything(leader string, names ...string) View {
	spec := &topology.Spec{Name: "job", Workers: 1,
		Spouts: []topology.Component{{ID: "in"}},
		Bolts:  []topology.Component{{ID: "out", Inputs: []topology.Input{{From: "in"}}, Declared: topology.Declaration{Stateful: true}}},
	}
	state, _ := fsm.NewState().Apply(1, fsm.Command{Submit: &fsm.Job{ID: "job-1", Spec: spec}})
	counts := metrics.Counts{Emitted: 7, Counters: map[string]int64{}, Gauges: map[string]float64{metrics.LagGauge: 3}}
	for _, name := range names {
		counts.Counters[name], counts.Gauges[name] = 1, 2
	}
	latency := metrics.Histogram{metrics.Bucket(2 * time.Millisecond): 3, metrics.Bucket(time.Hour): 1}
	report := &control.Report{
		Components:  map[string]metrics.Component{"in": {Counts: counts, Time: &metrics.EventTime{Watermark: 1500}}, "out": {}},
		Executors:   []metrics.Executor{{Component: "in", Busy: 0.5, AllLatency: latency}, {Component: "in", ForAcks: 0.25, AllLatency: latency}},
		Checkpoints: metrics.Checkpoints{Last: time.Unix(1e9, 0)},
	}
	return View{
		Self: "a", State: state, Cluster: types.Cluster{Leader: leader, Nodes: []types.Node{{Name: "a", Alive: true}, {Name: "b"}}},
		Workers: []Worker{{Spec: spec, ID: 1, Report: report}, {Spec: spec, ID: 2}},
	}
}

func TestAnyNameOfAUsersGivesTextThatFollowsTheConventions(t *testing.T) {
	odd := rapid.SampledFrom([]string{"", "a.b", "a_b", "camelCase_ms", "a\"} 1\ngale_node_info 2", `\`, "__name__", "lag"})
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfDistinct(rapid.OneOf(odd, rapid.String()), rapid.ID).Draw(t, "names")
		text, err := Text(everything("a", names...))
		if err != nil {
			t.Fatal(err)
		}
		if problems, err := promlint.New(bytes.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
			t.Fatal(problems, err)
		}
		if got := bytes.Count(text, []byte("\ngale_user_total{")); got != len(names) {
			t.Fatalf("%d counters in\n%s", got, text)
		}
	})
}

func TestOnlyTheLeaderSpeaksForTheCluster(t *testing.T) {
	for leader, want := range map[string]bool{"a": true, "b": false, "": false} {
		text, err := Text(everything(leader))
		for _, line := range []string{`gale_cluster_node_up{node="b"} 0`, `gale_topology_status{status="starting",topology="job"} 1`} {
			if err != nil || bytes.Contains(text, []byte(line)) != want {
				t.Errorf("with the leader %q, %s should be there: %v (error %v)", leader, line, want, err)
			}
		}
	}
}

func ExampleText() {
	text, _ := Text(everything("b", "bad rows"))
	for line := range strings.Lines(string(text)) {
		for _, part := range []string{`le="0.001"`, `le="0.0025"`, `le="+Inf"`, "gale_time_ratio{", "gale_user_total{", "gale_worker_up{"} {
			if strings.Contains(line, part) {
				fmt.Print(line)
			}
		}
	}
	// Output:
	// gale_latency_seconds_bucket{component="in",node="a",topology="job",worker="1",le="0.001"} 0
	// gale_latency_seconds_bucket{component="in",node="a",topology="job",worker="1",le="0.0025"} 6
	// gale_latency_seconds_bucket{component="in",node="a",topology="job",worker="1",le="+Inf"} 8
	// gale_time_ratio{component="in",node="a",state="blocked",topology="job",worker="1"} 0.125
	// gale_time_ratio{component="in",node="a",state="busy",topology="job",worker="1"} 0.25
	// gale_time_ratio{component="in",node="a",state="idle",topology="job",worker="1"} 0.625
	// gale_user_total{component="in",name="bad rows",node="a",topology="job",worker="1"} 1
	// gale_worker_up{node="a",topology="job",worker="1"} 1
	// gale_worker_up{node="a",topology="job",worker="2"} 0
}
