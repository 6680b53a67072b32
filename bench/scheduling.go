package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/cluster/nimbus"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/sched"
	"github.com/galestream/gale/topology"
)

// The large cluster has as many topologies as nodes, each with 100 executors on 4 workers.
const largeSize = 1000

// large is the replicated state of a cluster that does not run, built with the real commands.
type large struct {
	state   *fsm.State
	members []consensus.Member
}

func (l *large) apply(cmd fsm.Command) {
	cmd.Time = time.Now()
	l.state, _ = l.state.Apply(l.state.Index+1, cmd)
}

func newLarge(choice fsm.SchedulerChoice) (*large, error) {
	l, nodes := &large{state: fsm.NewState()}, new(fsm.Members)
	for i := range largeSize {
		n := fsm.Node{ID: fmt.Sprintf("%032x", i), Name: fmt.Sprint("node-", i), API: "192.0.2.100:7700", Peer: "192.0.2.100:7701", Slots: 5, Since: time.Now().Add(-time.Hour)}
		nodes.Nodes = append(nodes.Nodes, n)
		l.members = append(l.members, consensus.Member{ID: n.ID, Name: n.Name, Slots: n.Slots, Alive: true, Joined: true})
	}
	l.apply(fsm.Command{Members: nodes})
	l.apply(fsm.Command{Configure: &fsm.Configure{Scheduler: &choice}})
	stage := func(id, from string, n int) topology.Component {
		return topology.Component{ID: id, Type: "split", Parallelism: n, Declared: topology.Fields("word"), Inputs: []topology.Input{{From: from}}}
	}
	for i, n := range nodes.Nodes {
		traits := fsm.Traits{Labels: map[string]string{sched.ZoneLabel: strconv.Itoa(i % 3)}, Capacity: topology.Resources{CPU: 16, Memory: 64 << 30}}
		l.apply(fsm.Command{SetTraits: &fsm.SetTraits{Node: n.ID, Traits: traits}})
		spec := &topology.Spec{Name: fmt.Sprint("job-", i), Workers: 4, Config: topology.Config{Priority: i % 10},
			Spouts: []topology.Component{{ID: "source", Type: "sequence", Parallelism: 15, Declared: topology.Fields("n")}},
			Bolts:  []topology.Component{stage("parse", "source", 42), stage("enrich", "parse", 22), stage("group", "enrich", 16), stage("sink", "group", 1)},
		}
		if err := spec.Validate(); err != nil {
			return nil, err
		}
		l.apply(fsm.Command{Submit: &fsm.Job{ID: spec.Name, Owner: fmt.Sprint("user-", i%100), Spec: spec}})
	}
	return l, nil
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
		for i := range largeSize / 10 {
			config["nodes"][fmt.Sprint("job-", i)] = 1
		}
	}
	return json.Marshal(config)
}

// scheduling times each scheduler as the leader calls it: with the snapshot, its copy and the check of the plan.
func (b *bench) scheduling(ctx context.Context) error {
	var placed *large
	for _, name := range slices.Sorted(maps.Keys(sched.Builtin())) {
		config, err := largeConfig(name)
		var fresh, repair []float64
		for round := 0; round < b.Rounds && err == nil; round++ {
			placed, err = newLarge(fsm.SchedulerChoice{Name: name, Config: config})
			if err == nil {
				err = placed.plan(ctx, &fresh)
			}
			if err == nil {
				lost := placed.state.Named("job-500").Workers[0].Slot.Node
				placed.members = slices.DeleteFunc(placed.members, func(m consensus.Member) bool { return m.ID == lost })
				err = placed.plan(ctx, &repair)
				if len(placed.state.On(lost)) > 0 {
					err = errors.Join(err, errors.New("workers were left on the lost node"))
				}
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		var freshTarget, repairTarget rig.Target
		if name == sched.DefaultName {
			freshTarget, repairTarget = rig.Target{AtMost: 1000}, rig.Target{AtMost: 100}
		}
		b.Record(name+" scheduler: 1,000 nodes and topologies, 100,000 executors", "%.0f ms", fresh, freshTarget)
		b.Record(name+" scheduler: replanning one lost node", "%.0f ms", repair, repairTarget)
	}
	size, err := placed.snapshotSize()
	b.Record("the replicated state's snapshot at that scale", "%.1f MiB", []float64{float64(size) / (1 << 20)}, rig.Target{})
	return err
}

// plan times one plan, and then applies it.
func (l *large) plan(ctx context.Context, milliseconds *[]float64) error {
	start := time.Now()
	plan, err := nimbus.NewPlanner(sched.Builtin()).Preview(ctx, l.state, l.members, nil, start)
	*milliseconds = append(*milliseconds, time.Since(start).Seconds()*1000)
	for id := range l.state.Topologies {
		if err == nil && len(plan[id].Workers) == 0 {
			err = fmt.Errorf("%s was left out: %s", id, plan[id].Reason)
		}
	}
	l.apply(fsm.Command{Assign: &fsm.Assign{Plans: l.state.Plans, Plan: plan}})
	return err
}

// snapshotSize registers every worker, and returns the size of the state's snapshot.
func (l *large) snapshotSize() (int, error) {
	for _, t := range l.state.All() {
		for _, w := range t.Workers {
			l.apply(fsm.Command{FromWorker: &fsm.FromWorker{
				Identity: control.Identity{Topology: t.ID, Worker: w.ID, Incarnation: 1},
				Request:  control.Request{Register: &control.Register{Addr: "192.0.2.100:40000", PID: 100_000}},
			}})
		}
	}
	data, err := json.Marshal(l.state)
	return len(data), err
}
