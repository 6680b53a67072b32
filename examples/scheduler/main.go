// Command scheduler is gale with one more scheduler, "pack", which fills one node before it starts on the
// next. Run it in place of gale on every node, and choose it:
//
//	go run ./examples/scheduler dev
//	gale scheduler pack --config '{spare: 1}'
package main

import (
	"encoding/json"
	"errors"
	"os"

	"github.com/galestream/gale/cli"
	"github.com/galestream/gale/sched"
)

func main() {
	os.Exit(cli.Main(os.Args, cli.Config{Schedulers: sched.Registry{"pack": func() sched.Scheduler { return new(pack) }}}))
}

type pack struct {
	// Spare is how many slots of each node are left free.
	Spare int `json:"spare"`
}

func (p *pack) Prepare(config json.RawMessage) error {
	if err := sched.ReadConfig(config, p); err != nil || p.Spare >= 0 {
		return err
	}
	return errors.New("spare cannot be negative")
}

func (p *pack) Schedule(topologies []sched.Topology, cluster sched.Cluster) sched.Plan {
	free := sched.FreeSlots(topologies, cluster)
	plan := sched.Plan{}
	for _, t := range topologies {
		unplaced := t.Unplaced()
		if len(unplaced) == 0 {
			continue // It stays as it is.
		}
		workers, missing := t.Workers, min(t.WantedWorkers()-len(t.Workers), len(unplaced))
		for i, node := range cluster.Nodes {
			for ; missing > 0 && len(free[i]) > p.Spare && node.Accepts(&t); missing-- {
				workers = append(workers, sched.Worker{Slot: free[i][0]})
				free[i] = free[i][1:]
			}
		}
		if len(workers) == 0 {
			plan[t.ID] = sched.Assignment{Reason: "waiting: no slot is free"}
			continue
		}
		// The executors go to the new workers or, if there are none, to the running ones.
		targets := workers[len(t.Workers)%len(workers):]
		for i, executor := range unplaced {
			targets[i%len(targets)].Executors = append(targets[i%len(targets)].Executors, executor)
		}
		plan[t.ID] = sched.Assignment{Workers: workers}
	}
	return plan
}
