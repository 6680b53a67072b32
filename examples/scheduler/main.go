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
	var free []sched.Slot
	for _, slots := range sched.FreeSlots(topologies, cluster) {
		free = append(free, slots[:max(0, len(slots)-p.Spare)]...)
	}
	plan := sched.Plan{}
	for _, t := range topologies {
		unplaced := t.Unplaced()
		if len(unplaced) == 0 {
			continue // What a plan leaves out stays as it is.
		}
		count := min(max(1, t.WantedWorkers()-len(t.Workers)), len(unplaced))
		if count > len(free) {
			plan[t.ID] = sched.Assignment{Reason: "waiting: too few slots are free"}
			continue
		}
		workers := make([]sched.Worker, count)
		for i, executor := range unplaced {
			w := &workers[i%count]
			w.Slot, w.Executors = free[i%count], append(w.Executors, executor)
		}
		plan[t.ID], free = sched.Assignment{Workers: append(t.Workers, workers...)}, free[count:]
	}
	return plan
}
