package e2e

import (
	"fmt"
	"testing"

	"github.com/galestream/gale/api/types"
)

func TestProgramIsDeactivatedAndActivated(t *testing.T) {
	t.Parallel()
	j := sharedCluster(t).submitProgram("batches")
	j.awaitProgress()
	wantLines(t, j.ok("deactivate", j.name), "deactivated "+j.name)
	paused := j.await("what is pending to finish", func(s types.Topology) bool {
		spout := s.Component("numbers")
		return s.Status == types.Inactive && spout.Counters["deactivations"] == 1 && spout.Counters["acks"] == int64(spout.Emitted)
	})
	later := j.await("more ticks", func(s types.Topology) bool {
		return s.Component("batch").Counters["ticks"] > paused.Component("batch").Counters["ticks"]+100
	})
	if before, after := paused.Component("numbers").Emitted, later.Component("numbers").Emitted; after != before {
		t.Errorf("the paused spout went from %d emits to %d", before, after)
	}
	wantLines(t, j.ok("activate", j.name), "activated "+j.name)
	if status := j.awaitProgress(); status.Component("numbers").Counters["activations"] != 2 {
		t.Errorf("the spout is %+v", status.Component("numbers"))
	}
}

// holding returns a line that holds one record until it is fixed, and whose timeout outlasts any test.
func holding(t *testing.T) programJob {
	j := sharedCluster(t).submitProgram("line -rate 100 -timeout 10h -fault 5=hold")
	j.await("the held record", func(s types.Topology) bool { return s.Component("work").Held == 1 && s.Component("numbers").Acked > 5 })
	return j
}

func TestProgramKillAndRebalanceWaitWhileSomethingIsPending(t *testing.T) {
	t.Parallel()
	for verb, done := range map[string]string{"kill": "killed", "rebalance": "rebalanced"} {
		t.Run(verb, func(t *testing.T) {
			t.Parallel()
			j := holding(t)
			waiting := j.start(verb, "-w", "36000", j.name)
			waiting.prints("waiting for pending records")
			wantText(t, j.ok("status", j.name), "(finishing pending records)")
			j.fix()
			wantLines(t, waiting.exits(0).stdout(), done+" "+j.name)
			j.ok("kill", j.name)
			j.awaitNoWorker()
			j.wantNoGap()
			if spout := ask[types.Topology](j.shell, "status", j.name).Components[0]; spout.Acked != spout.Emitted {
				t.Errorf("something was left pending: %+v", spout)
			}
		})
	}
}

func TestProgramKillAndRebalanceWaitNoLongerThanAsked(t *testing.T) {
	t.Parallel()
	j := holding(t)
	j.ok("rebalance", j.name, "-e", "work=3", "-w", "0.2")
	// The record was not acked, so it comes again.
	j.await("the new tasks to hold the record", func(s types.Topology) bool {
		work := s.Component("work")
		return s.Status == types.Active && work.Counters["task-2-of-3"] > 0 && work.Held == 1
	})
	j.ok("kill", j.name, "-w", "0.2")
	j.awaitNoWorker()
}

func TestProgramIsRebalancedUpAndDownAndLosesNothing(t *testing.T) {
	t.Parallel()
	j := sharedCluster(t).submitProgram("line -rate 200 -delay 2ms -timeout 10h")
	awaitShape := func(workers, executors, tasks int) {
		t.Helper()
		j.await(fmt.Sprintf("each of %d tasks to get tuples", tasks), func(s types.Topology) bool {
			work := s.Component("work")
			for task := range tasks {
				if work.Counters[fmt.Sprintf("task-%d-of-%d", task, tasks)] == 0 {
					return false
				}
			}
			return s.Status == types.Active && len(s.Workers) == workers && work.Executors == executors && work.Tasks == tasks
		})
	}
	awaitShape(2, 2, 2)
	for _, bad := range [][3]string{
		{"-n", "0", "workers: 0 is out of range"}, {"-e", "work=0", "work cannot have 0 executors"}, {"-t", "work=0", "work cannot have 0 tasks"},
		{"-e", "worx=2", `no component "worx"; there are numbers, work, out`}, {"-t", "worx=2", `no component "worx"`},
	} {
		wantText(t, j.fails(1, "rebalance", j.name, bad[0], bad[1]), bad[2])
	}
	j.ok("rebalance", j.name, "-n", "8", "-e", "work=8", "-e", "out=3")
	awaitShape(8, 8, 8)
	j.ok("rebalance", "-n", "1", "-e", "work=1", "-t", "work=1", j.name, "-e", "out=1")
	awaitShape(1, 1, 1)
	j.api(j.Nodes[2]).call(200, "POST /api/v1/topologies/"+j.name+"/rebalance", `{"executors": {"work": 2}, "tasks": {"work": 5}}`)
	awaitShape(1, 2, 5)
	j.ok("kill", j.name)
	j.wantNoGap()
	written, processes := map[int]bool{}, map[int]bool{}
	for _, r := range records[worked](t, j.results()) {
		if written[r.N] {
			t.Fatalf("%d was written twice", r.N)
		}
		written[r.N] = true
		if r.Tasks == 8 {
			processes[r.PID] = true
		}
	}
	if len(processes) != 8 {
		t.Errorf("8 tasks ran in the processes %v", processes)
	}
}
