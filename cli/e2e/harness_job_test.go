package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/galestream/gale/api/types"
)

// job is a submitted topology.
type job struct {
	cluster
	name string
}

var names atomic.Int32

func namePrefix(t *testing.T) string {
	return fmt.Sprintf("t%08x-", crc32.ChecksumIEEE([]byte(t.Name())))
}

// newJob picks a name that no other test uses. Whatever has that name when the test ends is killed,
// and its workers must then go.
func (c cluster) newJob() job {
	j := job{c, fmt.Sprintf("%s%03d", namePrefix(c.t), names.Add(1))}
	if c.home != c.sandbox {
		c.t.Cleanup(func() {
			_, _ = c.Client.Kill(context.Background(), j.name, new(time.Duration)) // the name may never have been used
			j.awaitNoProcess()
			check(c.t, c.home.races())
		})
	}
	return j
}

// submit starts a spec, which needs no name, with `gale submit`. Its relative paths start in the sandbox.
func (c cluster) submit(spec string) job {
	c.t.Helper()
	j := c.newJob()
	c.ok("submit", c.write(j.name+".yaml", spec), "--name", j.name)
	return j
}

// await polls the status until it is as wanted. It gives up at once if the topology has ended otherwise.
func (j job) await(what string, wanted func(types.Topology) bool) types.Topology {
	j.t.Helper()
	var status types.Topology
	var err error
	var reached bool
	poll(func() bool {
		status, err = j.Client.Status(context.Background(), j.name)
		reached = err == nil && wanted(status)
		return reached || status.Ended() && !status.Draining
	})
	if !reached {
		text, _ := json.Marshal(status)
		j.t.Fatalf("gave up waiting for %s; the status is %s (error %v)", what, text, err)
	}
	return status
}

func (j job) awaitStatus(status string) types.Topology {
	j.t.Helper()
	return j.await(status, func(t types.Topology) bool { return t.Status == status && !t.Draining })
}

// awaitProgress waits until the topology is active, and its first spout has more acks than when this was called.
func (j job) awaitProgress() types.Topology {
	j.t.Helper()
	before := j.awaitStatus(types.Active).Components[0].Acked
	return j.await("more acks", func(t types.Topology) bool { return t.Status == types.Active && t.Components[0].Acked > before })
}

// awaitNoProcess waits until the system has none of the topology's workers.
func (j job) awaitNoProcess() {
	j.t.Helper()
	eventually(j.t, "the workers to exit", func() bool {
		return !slices.ContainsFunc(slices.Collect(maps.Values(j.home.processes())), func(line string) bool {
			return strings.Contains(line, " worker "+j.name+"-")
		})
	})
}

// signalWorker signals a process of the cluster, and no other.
func (c cluster) signalWorker(pid int, sig syscall.Signal) {
	c.t.Helper()
	if !c.home.running(pid) {
		c.t.Fatalf("%d is not a running process of the cluster", pid)
	}
	check(c.t, syscall.Kill(pid, sig))
}

// workerWith returns the first worker that runs a component.
func (j job) workerWith(status types.Topology, component string) types.Worker {
	j.t.Helper()
	i := slices.IndexFunc(status.Workers, func(w types.Worker) bool { return w.Executors[component] > 0 })
	if i < 0 {
		j.t.Fatalf("none of %+v runs %s", status.Workers, component)
	}
	return status.Workers[i]
}

func pids(status types.Topology) (all []int) {
	for _, w := range status.Workers {
		all = append(all, w.PID)
	}
	return all
}

// endless is a spec that sends numbers slowly through all its workers.
func endless(workers int) string {
	return fmt.Sprintf(`
workers: %d
spouts: [{id: numbers, type: sequence, with: {rate: 50}}]
bolts: [{id: out, type: file, parallelism: %[1]d, with: {dir: numbers}, inputs: [{from: numbers}]}]
`, workers)
}
