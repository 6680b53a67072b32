package sched

import (
	"reflect"
	"strings"
	"testing"

	"github.com/galestream/gale/topology"
)

func flat(id string, workers, executors int) Topology {
	spec := &topology.Spec{Name: id, Workers: workers, Config: topology.Config{Ackers: new(0)},
		Spouts: []topology.Component{{ID: "spout", Parallelism: executors}}}
	return Topology{ID: id, Spec: spec, Executors: spec.Executors()}
}

func TestEvenInterleavesSlotsAndDealsRoundRobin(t *testing.T) {
	cluster := Cluster{Nodes: []Node{{ID: "a", Slots: 2}, {ID: "b", Slots: 3}, {ID: "c", Slots: 1}}}
	got := Even{}.Schedule([]Topology{flat("t", 4, 6)}, cluster)["t"]
	want := Assignment{Workers: []Worker{
		{Slot: Slot{"b", 0}, Executors: []int{0, 4}}, {Slot: Slot{"a", 0}, Executors: []int{1, 5}}, {Slot: Slot{"c", 0}, Executors: []int{2}}, {Slot: Slot{"b", 1}, Executors: []int{3}},
	}}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v", got)
	}
}

func TestCheckRefusesBadPlans(t *testing.T) {
	cluster := Cluster{Nodes: []Node{{ID: "a", Slots: 4, Busy: []int{3}}}}
	on := func(number int, executors ...int) Worker {
		return Worker{Slot: Slot{"a", number}, Executors: executors}
	}
	for want, plan := range map[string]Plan{
		"given to both":  {"t": {Workers: []Worker{on(0, 0), on(0, 1)}}},
		"does not exist": {"t": {Workers: []Worker{on(4, 0, 1)}}},
		"is draining":    {"t": {Workers: []Worker{on(3, 0, 1)}}},
		"placed 0 times": {"t": {Workers: []Worker{on(0, 0)}}},
		"placed 2 times": {"t": {Workers: []Worker{on(0, 0, 1), on(1, 1)}}},
		"no executor 2":  {"t": {Workers: []Worker{on(0, 0, 1, 2)}}},
		"no executors":   {"t": {Workers: []Worker{on(0, 0, 1), on(1)}}},
		"no reason":      {"t": {}},
		"not asked for":  {"t": {Reason: "none"}, "other": {Reason: "none"}},
		"leaves out t":   {},
	} {
		if err := Check(plan, []Topology{flat("t", 2, 2)}, cluster); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	for name, c := range map[string][2]string{
		"even":           {`{"settle": "1s"}`, `unknown field "settle"`},
		"default":        {`{"settle": "soon"}`, "not a duration"},
		"multitenant":    {`{"quotas": {"team-a": 0}}`, "team-a has 0 nodes"},
		"isolation":      {`{"nodes": {"billing": -1}}`, "billing has -1 nodes"},
		"resource-aware": {`{"quotas": {}}`, `unknown field "quotas"`},
	} {
		if err := Builtin()[name]().Prepare([]byte(c[0])); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
