package e2e

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/galestream/gale/api/types"
)

// numbers is a spec that writes count numbers to the folder numbers, at a rate.
func numbers(workers, count, rate int) string {
	return fmt.Sprintf(`
workers: %d
config: {ackers: 1}
spouts: [{id: numbers, type: sequence, with: {count: %d, rate: %d}}]
bolts: [{id: out, type: file, with: {dir: numbers}, inputs: [{from: numbers}]}]
`, workers, count, rate)
}

// awaitSuccessor waits until the topology is active again without a process.
func (j job) awaitSuccessor(pid int) types.Topology {
	j.t.Helper()
	return j.await("a new worker", func(t types.Topology) bool { return t.Status == types.Active && !slices.Contains(pids(t), pid) })
}

func TestKilledWorkerRestartsAlone(t *testing.T) {
	t.Parallel()
	j := sharedCluster(t).submit(endless(3))
	before := j.awaitProgress()
	victim := before.Workers[1]
	j.signalWorker(victim.PID, syscall.SIGKILL)
	j.awaitSuccessor(victim.PID)
	after := j.awaitProgress()
	want := pids(before)
	want[1] = after.Workers[1].PID
	if !slices.Equal(pids(after), want) || after.Workers[1].Node != victim.Node {
		t.Errorf("the workers were %+v, and are %+v", before.Workers, after.Workers)
	}
	wantText(t, j.ok("status", j.name), fmt.Sprintf("pid %d", victim.PID), "killed")
}

func TestCrashingWorkerBacksOffAndRecovers(t *testing.T) {
	t.Parallel()
	port := newShell(t).freePort()
	squatter, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	check(t, err)
	defer squatter.Close()
	c := startCluster(t, 1, "--slots", "1", "--worker-ports", fmt.Sprintf("%d-%[1]d", port))
	j := c.submit(endless(1))
	const crashes = 6
	status := j.await("repeated crashes", func(t types.Topology) bool { return len(t.Errors) == 1 && t.Errors[0].Count >= crashes })
	if status.Status != types.Starting {
		t.Errorf("the topology is %s", status.Status)
	}
	wantText(t, c.ok("status", j.name), "exit status 1", "--worker-ports")

	var starts []time.Time
	for line := range strings.Lines(contents(c.Nodes[0].Log())) {
		if strings.Contains(line, "started a worker") {
			at, err := time.Parse(time.RFC3339, strings.TrimPrefix(strings.Fields(line)[0], "time="))
			check(t, err)
			starts = append(starts, at)
		}
	}
	// The first restart is at once. The log's times are cut to milliseconds.
	for i, least := 2, 100*time.Millisecond; i < crashes; i, least = i+1, 2*least {
		if gap := starts[i].Sub(starts[i-1]); gap < least-time.Millisecond {
			t.Errorf("restart %d came after %v, which is under %v", i, gap, least)
		}
	}
	squatter.Close()
	j.awaitProgress()
}

func TestWorkerOutlivesItsSupervisorAndIsAdopted(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	j := c.submit(endless(3))
	before := j.awaitProgress()
	wantSameWorkers := func(when string) {
		t.Helper()
		j.awaitProgress()
		j.await("the same workers "+when, func(t types.Topology) bool { return slices.Equal(pids(t), pids(before)) })
	}
	orphan := j.workerWith(before, "numbers")
	node := c.Named(orphan.Node)
	node.Kill()
	c.awaitView(c.other(node), "the node to be taken for dead", func(view types.Cluster) bool {
		return view.Leader != "" && slices.ContainsFunc(view.Nodes, func(n types.Node) bool { return n.Name == node.Name && !n.Alive })
	})
	wantLines(t, c.ok("nodes"), node.Name+" voter dead 1/5 - .*")
	wantSameWorkers("without the node")

	check(t, node.Start())
	c.ready()
	wantLines(t, contents(node.Log()), fmt.Sprintf(".*adopted a worker.* pid=%d", orphan.PID))
	wantSameWorkers("once it is back")

	c.signalWorker(orphan.PID, syscall.SIGKILL)
	if successor := j.workerWith(j.awaitSuccessor(orphan.PID), "numbers"); successor.Node != node.Name {
		t.Errorf("the adopted worker was restarted on %s", successor.Node)
	}
}

func TestKillStopsTheWorkersAndKeepsTheCounts(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	j := c.newJob()
	waiter := c.start("submit", "--wait", c.write("job.yaml", endless(3)), "--name", j.name)
	waiter.prints("submitted")
	j.awaitProgress()
	wantLines(t, c.ok("kill", j.name), "killed "+j.name)
	wantText(t, waiter.exits(1).stderr(), j.name+" was killed")
	j.awaitNoProcess()
	status := j.awaitStatus(types.Killed)
	spout := status.Component("numbers")
	if spout.Acked != spout.Emitted || len(status.Workers)+len(status.Errors)+slotsUsed(c.ready()) > 0 {
		t.Errorf("the status is %+v", status)
	}
	wantNumbers(t, c.path("numbers"), int(spout.Acked))
}

func TestNoNumberIsLostWithAKilledWorker(t *testing.T) {
	t.Parallel()
	for _, victim := range []string{"numbers", "out", acker} {
		t.Run(victim, func(t *testing.T) {
			t.Parallel()
			const count = 10_000
			j := sharedCluster(t).submit(numbers(3, count, 2000))
			pid := j.workerWith(j.awaitProgress(), victim).PID
			j.signalWorker(pid, syscall.SIGKILL)
			j.awaitSuccessor(pid)
			j.awaitStatus(types.Finished)
			wantNumbers(t, j.path("numbers"), count)
		})
	}
}

func TestWorkersDoNotGetTheSecret(t *testing.T) {
	t.Parallel()
	j := sharedCluster(t).submit(endless(1))
	worker := j.awaitStatus(types.Active).Workers[0]
	if !strings.Contains(environmentOf(j.Named(worker.Node).PID()), "GALE_SECRET="+secret) {
		t.Fatal("this test cannot see a process's environment")
	}
	env := environmentOf(worker.PID)
	if !strings.Contains(env, "GALE_ROLE=") || strings.Contains(env, "GALE_SECRET") || strings.Contains(env+j.home.processes()[worker.PID], secret) {
		t.Error("the worker has the secret, or its environment cannot be read")
	}
}
