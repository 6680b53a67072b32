// Package job is the entry point of a Go program that is a Gale job. The one program runs its topology
// locally, describes it to a node, and is its own worker on a cluster:
//
//	func main() {
//		b := topology.New("word-count")
//		// add spouts and bolts
//		job.Main(b)
//	}
//
// A node starts the program again, with the same arguments, for each of those roles. So what main does
// before it calls this package must be quick, must build the same topology every time, and should leave
// opening files and connections to the tasks.
package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/workerproc"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

// Main runs the topology in this process, unless a node has started the program. It returns only after
// a local run has ended well; otherwise it exits, with status 1 after printing an error, or with 3 after naming the
// file of the run's dead letters.
func Main(b *topology.Builder) {
	Serve(b)
	t, err := b.Build()
	if err == nil {
		err = local.Foreground(t)
	}
	if letters, ok := errors.AsType[*local.DeadLettersError](err); ok {
		fmt.Fprintln(os.Stderr, letters)
		os.Exit(letters.ExitStatus())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

// Submit uploads the running program, with its arguments and resources, to the cluster that the gale command
// would use, and starts the topology there. As Main does, it serves a node that has started the program.
func Submit(ctx context.Context, b *topology.Builder) (types.Summary, error) {
	Serve(b)
	if _, err := b.Build(); err != nil {
		return types.Summary{}, err
	}
	self, err := os.Executable()
	if err != nil {
		return types.Summary{}, err
	}
	c, err := client.FromEnvironment()
	if err != nil {
		return types.Summary{}, err
	}
	defer c.Close()
	return c.SubmitProgram(ctx, client.Program{Path: self, Args: os.Args[1:], Resources: b.Resources})
}

// Serve runs the program as a worker, or describes its topology, and exits, if a node has started it. Otherwise it returns.
// Only a program that has work of its own to do before Main or Submit needs to call it.
func Serve(b *topology.Builder) {
	switch os.Getenv(control.RoleVariable) {
	case control.DescribeRole:
		os.Exit(describe(b))
	case control.WorkerRole:
		os.Exit(workerproc.Main(func(spec *topology.Spec) (topology.Code, error) { return load(b, spec) }))
	}
}

func describe(b *topology.Builder) (status int) {
	d := control.Description{Protocol: control.Protocol}
	if t, err := b.Build(); err != nil {
		d.Error = err.Error()
	} else if err := checkPaths(t); err != nil {
		d.Error = err.Error()
	} else {
		d.Spec = t.Spec
	}
	if err := json.NewEncoder(os.NewFile(control.PipeFD, "description")).Encode(d); err != nil {
		fmt.Fprintln(os.Stderr, "only a node can ask for a description:", err)
		return 1
	}
	return 0
}

// load makes sure that the program builds the graph that it once described. The sizes may have changed since.
func load(b *topology.Builder, submitted *topology.Spec) (topology.Code, error) {
	t, err := b.Build()
	if err != nil {
		return topology.Code{}, err
	}
	for _, id := range slices.Concat(t.Spec.ComponentIDs(), submitted.ComponentIDs()) {
		if here, there := wiring(t.Spec.Component(id)), wiring(submitted.Component(id)); here != there {
			return topology.Code{}, fmt.Errorf("the program builds a different topology here than when it was submitted: %s is %s, but was %s", id, here, there)
		}
	}
	return t.Code, nil
}

func wiring(c *topology.Component) string {
	if c == nil {
		return "absent"
	}
	return fmt.Sprintf("declared as %+v with the inputs %+v", c.Declared, c.Inputs)
}
