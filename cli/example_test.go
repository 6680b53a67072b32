package cli_test

import (
	"os"
	"slices"

	"github.com/galestream/gale/cli"
	"github.com/galestream/gale/sched"
)

// roomiest is a scheduler of your own. It places as sched.Even does, but only on the nodes with the most slots.
type roomiest struct{ sched.Even }

func (r roomiest) Schedule(topologies []sched.Topology, cluster sched.Cluster) sched.Plan {
	most := 0
	for _, node := range cluster.Nodes {
		most = max(most, node.Slots)
	}
	cluster.Nodes = slices.DeleteFunc(slices.Clone(cluster.Nodes), func(n sched.Node) bool { return n.Slots < most })
	return r.Even.Schedule(topologies, cluster)
}

// This is the main of a gale that has one more scheduler. Run it on every node, and choose the scheduler with
// `gale scheduler roomiest`.
func ExampleMain() {
	os.Exit(cli.Main(os.Args, cli.Config{
		Schedulers: sched.Registry{"roomiest": func() sched.Scheduler { return roomiest{} }},
	}))
}
