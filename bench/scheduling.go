package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/sched"
	"github.com/galestream/gale/topology"
)

// The large cluster has as many topologies as nodes, each with 100 executors on 4 workers.
const largeCluster = 1000

func largeSnapshot() (topologies []sched.Topology, cluster sched.Cluster) {
	for i := range largeCluster {
		cluster.Nodes = append(cluster.Nodes, sched.Node{
			ID: fmt.Sprintf("%032x", i), Name: fmt.Sprint("node-", i), Slots: 5, UpFor: time.Hour,
			Labels: map[string]string{sched.ZoneLabel: strconv.Itoa(i % 3)}, Capacity: topology.Resources{CPU: 16, Memory: 64 << 30},
		})
		stage := func(id, from string, n int) topology.Component {
			return topology.Component{ID: id, Type: "split", Parallelism: n, Declared: topology.Fields("word"),
				Inputs: []topology.Input{{From: from, Stream: topology.DefaultStream, Grouping: topology.Shuffle}}}
		}
		spec := &topology.Spec{Name: fmt.Sprint("job-", i), Workers: 4, Config: topology.Config{Priority: i % 10},
			Spouts: []topology.Component{{ID: "source", Type: "sequence", Parallelism: 15, Declared: topology.Fields("n")}},
			Bolts:  []topology.Component{stage("parse", "source", 42), stage("enrich", "parse", 22), stage("group", "enrich", 16), stage("sink", "group", 1)},
		}
		topologies = append(topologies, sched.Topology{ID: spec.Name, Owner: fmt.Sprint("user-", i%100), Spec: spec, Executors: spec.Executors()})
	}
	return topologies, cluster
}

// largeConfig gives a tenth of the users a quota, or isolates a tenth of the topologies.
func largeConfig(scheduler string) (json.RawMessage, error) {
	config := map[string]map[string]int{}
	switch scheduler {
	case "multitenant":
		config["quotas"] = map[string]int{}
		for i := range 10 {
			config["quotas"][fmt.Sprint("user-", i)] = 10
		}
	case "isolation":
		config["nodes"] = map[string]int{}
		for i := range largeCluster / 10 {
			config["nodes"][fmt.Sprint("job-", i)] = 1
		}
	}
	return json.Marshal(config)
}

// scheduling times each scheduler on a large cluster, the check of its plan included.
func (b *bench) scheduling(context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(sched.Builtin())) {
		config, err := largeConfig(name)
		scheduler := sched.Builtin()[name]()
		if err == nil {
			err = scheduler.Prepare(config)
		}
		var fresh, repair []float64
		for round := 0; round < b.rounds && err == nil; round++ {
			topologies, cluster := largeSnapshot()
			var plan sched.Plan
			if plan, err = timePlan(scheduler, topologies, cluster, &fresh); err != nil {
				break
			}
			lost := plan[topologies[largeCluster/2].ID].Workers[0].Slot.Node
			cluster.Nodes = slices.DeleteFunc(cluster.Nodes, func(n sched.Node) bool { return n.ID == lost })
			for i, t := range topologies {
				topologies[i].Workers = slices.DeleteFunc(plan[t.ID].Workers, func(w sched.Worker) bool { return w.Slot.Node == lost })
			}
			_, err = timePlan(scheduler, topologies, cluster, &repair)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		var freshTarget, repairTarget target
		if name == sched.DefaultName {
			freshTarget, repairTarget = target{atMost: 1000}, target{atMost: 100}
		}
		b.record(name+" scheduler: 1,000 nodes and topologies, 100,000 executors", "%.0f ms", fresh, freshTarget)
		b.record(name+" scheduler: replanning one lost node", "%.0f ms", repair, repairTarget)
	}
	size, err := largeStateSize()
	b.record("the replicated state's snapshot at that scale", "%.1f MiB", []float64{float64(size) / (1 << 20)}, target{})
	return err
}

func timePlan(scheduler sched.Scheduler, topologies []sched.Topology, cluster sched.Cluster, milliseconds *[]float64) (sched.Plan, error) {
	start := time.Now()
	plan := scheduler.Schedule(topologies, cluster)
	err := sched.Check(plan, topologies, cluster)
	*milliseconds = append(*milliseconds, time.Since(start).Seconds()*1000)
	for _, t := range topologies {
		if err == nil && len(plan[t.ID].Workers) == 0 {
			err = fmt.Errorf("%s was left out: %s", t.ID, plan[t.ID].Reason)
		}
	}
	return plan, err
}

// largeStateSize puts the large cluster through the real commands.
func largeStateSize() (int, error) {
	topologies, cluster := largeSnapshot()
	state := fsm.NewState()
	apply := func(cmd fsm.Command) {
		cmd.Time = time.Now()
		state, _ = state.Apply(state.Index+1, cmd)
	}
	members := new(fsm.Members)
	for _, n := range cluster.Nodes {
		members.Nodes = append(members.Nodes, fsm.Node{ID: n.ID, Name: n.Name, API: "192.0.2.100:7700", Peer: "192.0.2.100:7701", Slots: n.Slots})
	}
	apply(fsm.Command{Members: members})
	for _, t := range topologies {
		apply(fsm.Command{Submit: &fsm.Job{ID: t.ID, Owner: t.Owner, Spec: t.Spec}})
	}
	apply(fsm.Command{Assign: &fsm.Assign{Plans: state.Plans, Plan: new(sched.Default).Schedule(topologies, cluster)}})
	for _, t := range state.All() {
		for _, w := range t.Workers {
			apply(fsm.Command{FromWorker: &fsm.FromWorker{
				Identity: control.Identity{Topology: t.ID, Worker: w.ID, Incarnation: 1},
				Request:  control.Request{Register: &control.Register{Addr: "192.0.2.100:40000", PID: 100_000}},
			}})
		}
	}
	data, err := json.Marshal(state)
	return len(data), err
}
