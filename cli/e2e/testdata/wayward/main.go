// Command wayward is gale with a scheduler that goes wrong in the way that its setting names.
package main

import (
	"encoding/json"
	"os"
	"time"

	"github.com/galestream/gale/cli"
	"github.com/galestream/gale/sched"
)

type wayward struct{ Does string }

func (w *wayward) Prepare(config json.RawMessage) error { return sched.ReadConfig(config, w) }

func (w *wayward) Schedule(topologies []sched.Topology, _ sched.Cluster) sched.Plan {
	switch w.Does {
	case "panic":
		panic("no idea")
	case "hang":
		time.Sleep(time.Hour)
	}
	plan := sched.Plan{}
	for _, t := range topologies {
		plan[t.ID] = sched.Assignment{}
	}
	return plan
}

func main() {
	os.Exit(cli.Main(os.Args, cli.Config{Schedulers: sched.Registry{"wayward": func() sched.Scheduler { return new(wayward) }}}))
}
