package sched_test

import (
	"encoding/json"
	"fmt"
	"log"

	"github.com/galestream/gale/sched"
	"github.com/galestream/gale/topology"
)

// solo gives each topology one worker, on the first node that will have it.
type solo struct{}

func (s *solo) Prepare(config json.RawMessage) error { return sched.ReadConfig(config, s) }

func (*solo) Schedule(topologies []sched.Topology, cluster sched.Cluster) sched.Plan {
	free := sched.FreeSlots(topologies, cluster)
	plan := sched.Plan{}
	for _, t := range topologies {
		if len(t.Unplaced()) == 0 {
			continue // It stays as it is.
		}
		plan[t.ID] = sched.Assignment{Reason: "waiting: no slot is free"}
		for i, node := range cluster.Nodes {
			if len(free[i]) == 0 || !node.Accepts(&t) {
				continue
			}
			worker := sched.Worker{Slot: free[i][0]}
			for _, executor := range t.Executors {
				worker.Executors = append(worker.Executors, executor.ID)
			}
			plan[t.ID], free[i] = sched.Assignment{Workers: []sched.Worker{worker}}, free[i][1:]
			break
		}
	}
	return plan
}

// A scheduler of your own needs no cluster to be tested: Check judges its plan as the nimbus will. To run it,
// give it to cli.Main.
func ExampleScheduler() {
	var topologies []sched.Topology
	for _, name := range []string{"older", "newer"} {
		spec := &topology.Spec{Name: name, Workers: 1, Spouts: []topology.Component{{ID: "in", Parallelism: 2}}}
		topologies = append(topologies, sched.Topology{ID: name, Spec: spec, Executors: spec.Executors()})
	}
	cluster := sched.Cluster{Nodes: []sched.Node{{ID: "a", Name: "a", Slots: 1}}}

	plan := new(solo).Schedule(topologies, cluster)
	if err := sched.Check(plan, topologies, cluster); err != nil {
		log.Panic(err)
	}
	worker := plan["older"].Workers[0]
	fmt.Println("older: executors", worker.Executors, "on node", worker.Slot.Node)
	fmt.Println("newer:", plan["newer"].Reason)
	// Output:
	// older: executors [0 1 2] on node a
	// newer: waiting: no slot is free
}
