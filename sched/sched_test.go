package sched

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/galestream/gale/topology"
	"pgregory.net/rapid"
)

func job(id string, workers, executors int) Topology {
	spec := &topology.Spec{Name: id, Workers: workers, Config: topology.Config{Ackers: new(0)},
		Spouts: []topology.Component{{ID: "spout", Parallelism: executors}}}
	return Topology{ID: id, Spec: spec, Executors: spec.Executors()}
}

func TestEvenInterleavesSlotsAndDealsRoundRobin(t *testing.T) {
	cluster := Cluster{Nodes: []Node{{ID: "a", Slots: 2}, {ID: "b", Slots: 3}, {ID: "c", Slots: 1}}}
	got := Even{}.Schedule([]Topology{job("t", 4, 6)}, cluster)["t"]
	want := Assignment{Workers: []Worker{
		{Slot{"b", 0}, []int{0, 4}}, {Slot{"a", 0}, []int{1, 5}}, {Slot{"c", 0}, []int{2}}, {Slot{"b", 1}, []int{3}},
	}}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v", got)
	}
}

func TestEvenPlansAreValidStableAndKeepSurvivors(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var cluster Cluster
		for i := range rapid.IntRange(1, 6).Draw(t, "nodes") {
			cluster.Nodes = append(cluster.Nodes, Node{ID: fmt.Sprint(i), Slots: rapid.IntRange(0, 4).Draw(t, "slots")})
		}
		var topologies []Topology
		for i := range rapid.IntRange(1, 5).Draw(t, "topologies") {
			topologies = append(topologies, job(fmt.Sprint("t", i), rapid.IntRange(1, 5).Draw(t, "workers"), rapid.IntRange(1, 20).Draw(t, "executors")))
		}
		for len(cluster.Nodes) > 0 {
			before := fmt.Sprint(topologies)
			plan := Even{}.Schedule(topologies, cluster)
			if err := Check(plan, topologies, cluster); err != nil || fmt.Sprint(topologies) != before {
				t.Fatalf("error %v; input before %s, after %v", err, before, topologies)
			}
			for i := range topologies {
				job := &topologies[i]
				got := plan[job.ID]
				for j, w := range job.Workers {
					if got.Workers[j].Slot != w.Slot || !slices.Equal(got.Workers[j].Executors[:len(w.Executors)], w.Executors) {
						t.Fatalf("%v became %v", w, got.Workers[j])
					}
				}
				if (len(got.Workers) < job.WantedWorkers()) != (got.Reason != "") {
					t.Fatalf("%d of %d workers, with reason %q", len(got.Workers), job.WantedWorkers(), got.Reason)
				}
				job.Workers = got.Workers
			}
			if again := (Even{}).Schedule(topologies, cluster); !reflect.DeepEqual(again, plan) {
				t.Fatalf("a settled cluster went from %v to %v", plan, again)
			}
			lost := cluster.Nodes[0].ID
			cluster.Nodes = cluster.Nodes[1:]
			for i := range topologies {
				topologies[i].Workers = slices.DeleteFunc(topologies[i].Workers, func(w Worker) bool { return w.Slot.Node == lost })
			}
		}
	})
}

func TestCheckRefusesBadPlans(t *testing.T) {
	cluster := Cluster{Nodes: []Node{{ID: "a", Slots: 2}}}
	on := func(number int, executors ...int) Worker { return Worker{Slot{"a", number}, executors} }
	for want, plan := range map[string]Plan{
		"given to both":  {"t": {Workers: []Worker{on(0, 0), on(0, 1)}}},
		"does not exist": {"t": {Workers: []Worker{on(2, 0, 1)}}},
		"placed 0 times": {"t": {Workers: []Worker{on(0, 0)}}},
		"placed 2 times": {"t": {Workers: []Worker{on(0, 0, 1), on(1, 1)}}},
		"no executor 2":  {"t": {Workers: []Worker{on(0, 0, 1, 2)}}},
		"no executors":   {"t": {Workers: []Worker{on(0, 0, 1), on(1)}}},
		"no reason":      {"t": {}},
		"not asked for":  {"other": {Reason: "none"}},
	} {
		if err := Check(plan, []Topology{job("t", 2, 2)}, cluster); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
