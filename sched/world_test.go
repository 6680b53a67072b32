package sched

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/galestream/gale/topology"
)

type fataler interface{ Fatalf(string, ...any) }

// world is a cluster that does what its scheduler plans.
type world struct {
	t          fataler
	scheduler  Scheduler
	cluster    Cluster
	topologies []Topology
	reasons    map[string]string
}

func (w *world) use(name, config string) {
	w.scheduler = Builtin()[name]()
	if err := w.scheduler.Prepare([]byte(config)); err != nil {
		w.t.Fatalf("%v", err)
	}
}

// chain returns a spec whose components a, b, c… each read from the one before.
func chain(name string, workers, ackers int, sizes []int) *topology.Spec {
	spec := &topology.Spec{Name: name, Workers: workers, Config: topology.Config{Ackers: &ackers}}
	for i, size := range sizes {
		c := topology.Component{ID: string(rune('a' + i)), Parallelism: size}
		if i == 0 {
			spec.Spouts = append(spec.Spouts, c)
			continue
		}
		c.Inputs = []topology.Input{{From: string(rune('a' + i - 1))}}
		spec.Bolts = append(spec.Bolts, c)
	}
	return spec
}

func (w *world) submit(owner string, spec *topology.Spec) {
	w.topologies = append(w.topologies, Topology{ID: spec.Name, Owner: owner, Spec: spec, Executors: spec.Executors()})
}

func (w *world) kill(name string) {
	w.topologies = slices.DeleteFunc(w.topologies, func(t Topology) bool { return t.ID == name })
}

// drain ends a topology, whose slots stay Busy until the next wait.
func (w *world) drain(name string) {
	for _, t := range w.topologies {
		for _, worker := range t.Workers {
			if i := slices.IndexFunc(w.cluster.Nodes, func(n Node) bool { return n.ID == worker.Slot.Node }); i >= 0 && t.ID == name {
				w.cluster.Nodes[i].Busy = append(w.cluster.Nodes[i].Busy, worker.Slot.Number)
			}
		}
	}
	w.kill(name)
}

// unlist takes away a node's daemon, and leaves its workers.
func (w *world) unlist(node string) {
	w.cluster.Nodes = slices.DeleteFunc(w.cluster.Nodes, func(n Node) bool { return n.ID == node })
}

func (w *world) lose(node string) {
	w.unlist(node)
	for i := range w.topologies {
		w.topologies[i].Workers = slices.DeleteFunc(w.topologies[i].Workers, func(w Worker) bool { return w.Slot.Node == node })
	}
}

func (w *world) wait(d time.Duration) {
	for i := range w.cluster.Nodes {
		w.cluster.Nodes[i].UpFor += d
		w.cluster.Nodes[i].Busy = nil
	}
	for _, t := range w.topologies {
		for i := range t.Workers {
			t.Workers[i].Age += d
		}
	}
}

func slotsOf(t Topology) map[int]Slot {
	slots := map[int]Slot{}
	for _, w := range t.Workers {
		for _, e := range w.Executors {
			slots[e] = w.Slot
		}
	}
	return slots
}

// schedule checks what must hold of every plan, carries it out, and returns how many running executors it moved or stopped.
func (w *world) schedule() (disturbed int) {
	input := fmt.Sprint(w.topologies, w.cluster)
	plan := w.scheduler.Schedule(w.topologies, w.cluster)
	if err := Check(plan, w.topologies, w.cluster); err != nil {
		w.t.Fatalf("%v in %v", err, plan)
	}
	if fmt.Sprint(w.topologies, w.cluster) != input || !reflect.DeepEqual(plan, w.scheduler.Schedule(w.topologies, w.cluster)) {
		w.t.Fatalf("the input was changed, or the same input gave another plan")
	}
	w.reasons = map[string]string{}
	for i := range w.topologies {
		t := &w.topologies[i]
		before := slotsOf(*t)
		t.Workers, w.reasons[t.ID] = plan[t.ID].Workers, plan[t.ID].Reason
		after := slotsOf(*t)
		for e, slot := range before {
			if after[e] != slot {
				disturbed++
			}
		}
		if len(t.Workers) < t.WantedWorkers() && w.reasons[t.ID] == "" {
			w.t.Fatalf("%s has %d of %d workers, for no reason", t.ID, len(t.Workers), t.WantedWorkers())
		}
	}
	if again := w.scheduler.Schedule(w.topologies, w.cluster); !reflect.DeepEqual(again, plan) {
		w.t.Fatalf("a settled cluster went from\n%v to\n%v", plan, again)
	}
	return disturbed
}

// tenants lists, for each node, the topologies of its workers.
func (w *world) tenants() map[string][]Topology {
	on := map[string][]Topology{}
	for _, t := range w.topologies {
		for _, worker := range t.Workers {
			on[worker.Slot.Node] = append(on[worker.Slot.Node], t)
		}
	}
	return on
}
