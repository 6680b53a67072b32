package e2e

import (
	"context"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
)

// load is a topology with a spout, a sink and an acker on each of three nodes. Its timeout is so long
// that only the notice of a loss can bring a replay.
type load struct {
	job
	// before is its status before the fault.
	before types.Topology
}

const loadSpec = `
workers: 3
config: {message_timeout: 1h}
spouts: [{id: numbers, type: sequence, parallelism: 3, with: {rate: 150}}]
bolts: [{id: out, type: file, parallelism: 3, with: {dir: load}, inputs: [{from: numbers, grouping: fields, fields: [n]}]}]
`

func (c cluster) underLoad() load {
	c.t.Helper()
	j := c.submit(loadSpec)
	return load{j, j.awaitProgress()}
}

// written returns the numbers in the sink, every line of which must be whole, and the highest.
func (l load) written() (seen map[int]bool, highest int) {
	l.t.Helper()
	seen = map[int]bool{}
	for _, r := range records[struct{ N int }](l.t, l.path("load")) {
		seen[r.N], highest = true, max(highest, r.N)
	}
	return seen, highest
}

// wantFlow needs no node. It waits for later numbers than any that may have been in flight, and then for all before them.
func (l load) wantFlow() {
	l.t.Helper()
	_, goal := l.written()
	goal += 180
	missing := 0
	if !poll(func() bool {
		for seen, _ := l.written(); seen[missing] && missing < goal; {
			missing++
		}
		return missing == goal
	}) {
		l.t.Fatalf("%d has not reached the sink", missing)
	}
}

// wantWorkers waits until the topology is active on so many workers, which are all its processes, and
// among which are all the old ones but those of a node.
func (l load) wantWorkers(count int, replacedOn string) types.Topology {
	l.t.Helper()
	status := l.await("its workers", func(t types.Topology) bool {
		return t.Status == types.Active && !t.Stale && len(t.Workers) == count &&
			slices.Equal(slices.Sorted(slices.Values(pids(t))), l.processesOf(t.ID))
	})
	for _, w := range l.before.Workers {
		if kept := slices.Contains(pids(status), w.PID); kept == (w.Node == replacedOn) {
			l.t.Fatalf("the workers were %+v, and are %+v", l.before.Workers, status.Workers)
		}
	}
	return status
}

// processesOf lists, in order, the pids of a topology's workers that are alive on any node.
func (c cluster) processesOf(id string) (all []int) {
	for _, n := range c.Nodes {
		for pid, topology := range n.Workers() {
			if topology == id {
				all = append(all, pid)
			}
		}
	}
	slices.Sort(all)
	return all
}

// pick returns the leader, or a node that is not.
func (c cluster) pick(leader bool) *loopback.Node {
	n := c.Named(c.ready().Leader)
	if leader {
		return n
	}
	return c.other(n)
}

func (c cluster) signalNodeAndWorkers(n *loopback.Node, sig syscall.Signal) {
	n.Signal(sig)
	for pid := range n.Workers() {
		_ = syscall.Kill(pid, sig) // it may be dying already
	}
	if sig == syscall.SIGKILL {
		<-n.Exited()
	}
}

// wantWrite commits a change through one node, and sends the cluster's later calls there.
func (l *load) wantWrite(n *loopback.Node) {
	l.t.Helper()
	eventually(l.t, "a write through "+n.Name, func() bool {
		_, err := n.Client.Activate(context.Background(), l.name)
		return err == nil
	})
	through := *l.Cluster
	through.Client, l.Cluster = n.Client, &through
}

var faultyProgram = sync.OnceValues(func() (string, error) {
	path := filepath.Join(scratch, "faulty")
	return path, build("./testdata/faulty", path)
})

// submitFaulty starts testdata/faulty.
func (c cluster) submitFaulty(mode string) job {
	c.t.Helper()
	path, err := faultyProgram()
	check(c.t, err)
	j := c.newJob()
	c.ok("submit", path, "--name", j.name, "--", mode)
	return j
}

func eachSide(t *testing.T, test func(t *testing.T, leader bool)) {
	t.Parallel()
	for name, leader := range map[string]bool{"leader": true, "follower": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, leader)
		})
	}
}
