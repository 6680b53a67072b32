package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/galestream/gale/api/types"
)

// awaitRepeated waits for an error that has come three times, and so has been backed off from.
func (j job) awaitRepeated(text string) types.Topology {
	j.t.Helper()
	return j.await(text, func(t types.Topology) bool {
		return slices.ContainsFunc(t.Errors, func(e types.TaskError) bool { return e.Count >= 3 && strings.Contains(e.Message+e.Stack, text) })
	})
}

func TestABrokenJobHarmsOnlyItself(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	l := c.underLoad()
	lost, crashing := c.submitFaulty("sound"), c.submitFaulty("crash")
	if status := crashing.awaitRepeated("panic: cannot find my configuration"); status.Status != types.Starting {
		t.Errorf("it is %s", status.Status)
	}
	c.ok("kill", crashing.name)

	running := lost.awaitProgress()
	// With every voter repaired, no copy is on its way.
	eventually(t, "three copies", func() bool {
		return len(blobsOf(t, c.Nodes[0].Dir))+len(blobsOf(t, c.Nodes[1].Dir))+len(blobsOf(t, c.Nodes[2].Dir)) == 3
	})
	for _, n := range c.Nodes {
		check(t, os.Remove(blobsOf(t, n.Dir)[0]))
	}
	c.signalWorker(running.Workers[0].PID, syscall.SIGKILL)
	lost.awaitRepeated("its program is lost")
	l.wantFlow()
	l.wantWorkers(3, "")

	// The way out that the error gives.
	c.submitFaulty("sound")
	lost.awaitProgress()
}

func TestWorkLeavesANodeThatCannotStartIt(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	check(t, os.WriteFile(filepath.Join(c.Nodes[0].Dir, "workers"), nil, 0o600))
	l := c.underLoad()
	if strings.Contains(nodesOf(l.before), "1") || len(l.before.Workers) != 3 {
		t.Errorf("the workers are %+v", l.before.Workers)
	}
	wantText(t, c.ok("nodes"), "node-1: it is given no work for now: cannot start a worker", "not a directory")
	l.wantFlow()
}

func TestWorkersOfAWipedClusterExitOnceItIsFoundedAnew(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	worker := c.submit(endless(1)).awaitProgress().Workers[0].PID
	c.Nodes[0].Kill()
	check(t, os.RemoveAll(c.Nodes[0].Dir))
	c.startAll()
	eventually(t, "the worker to exit", func() bool { return !c.running(worker) })
}

func TestAKilledTopologyLeavesNoOrphan(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	l := c.underLoad()
	deaf := c.submitFaulty("deaf")
	status := deaf.await("its process", func(t types.Topology) bool { return len(t.Workers) == 1 })
	node := c.Named(status.Workers[0].Node)
	eventually(t, "it to ignore SIGTERM", func() bool {
		return strings.Contains(contents(filepath.Join(node.Dir, "workers", status.ID+".1", "worker.log")), "deaf")
	})
	l.wantFlow()

	node.Kill()
	l.wantWrite(c.other(node))
	c.ok("kill", deaf.name)
	c.ok("kill", l.name)
	eventually(t, "the sound workers to exit with no node", func() bool { return len(c.processesOf(l.before.ID)) == 0 })
	if !slices.Contains(c.processesOf(status.ID), status.Workers[0].PID) {
		t.Fatal("the deaf worker has gone by itself")
	}
	c.startAll()
	eventually(t, "the node to kill it", func() bool { return len(c.processesOf(status.ID)) == 0 })
	spout := l.awaitStatus(types.Killed).Components[0]
	if seen, _ := l.written(); uint64(len(seen)) != spout.Emitted {
		t.Errorf("%d numbers were written of %+v", len(seen), spout)
	}
}
