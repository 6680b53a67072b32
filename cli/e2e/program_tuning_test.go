package e2e

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/galestream/gale/api/types"
)

func TestProgramWithASlowBoltIsNotReplayed(t *testing.T) {
	t.Parallel()
	const count = 250 // over two timeouts of work
	j := sharedCluster(t).submitProgram(fmt.Sprintf("line -count %d -tasks 1 -delay 20ms -timeout 2s", count))
	status := j.awaitStatus(types.Finished)
	j.wantAllDone(status, count)
	if status.Component("work").Executed >= count*105/100 {
		t.Errorf("%d records took %d executions", count, status.Component("work").Executed)
	}
}

func TestProgramWithAStalledSinkSlowsOnlyItsOwnBranch(t *testing.T) {
	t.Parallel()
	for guarantee, flags := range map[string]string{"at-least-once": "", "at-most-once": "-untracked"} {
		t.Run(guarantee, func(t *testing.T) {
			t.Parallel()
			j := sharedCluster(t).newProgramJob()
			j.fix()
			j.submitting("branches " + flags).exits(0)
			status := j.await("the flood", func(s types.Topology) bool { return s.Component("sink").Executed > 500 && len(s.Workers) == 2 })
			for _, w := range status.Workers {
				if status.Guarantee != guarantee || w.Executors["flood"]*w.Executors["sink"]*w.Executors["trickle"]*w.Executors["probe"] != 1 {
					t.Fatalf("want %s, and both branches in both workers, in %+v", guarantee, status)
				}
			}
			j.spoil()
			// The other branch is the clock: this is about a second of it.
			later := func(from types.Topology) types.Topology {
				return j.await("the other branch", func(s types.Topology) bool {
					return s.Component("probe").Executed > from.Component("probe").Executed+400
				})
			}
			eventually(t, "the flood to stop", func() bool {
				before := status
				status = later(before)
				return status.Component("flood").Emitted == before.Component("flood").Emitted
			})
			stalled := later(status)
			before, after := status.Component("probe").Gauges["heap"], stalled.Component("probe").Gauges["heap"]
			// The spouts have 2 GiB to send.
			if before == 0 || after > before+4<<20 || after > 256<<20 {
				t.Errorf("the workers' live memory went from %.0f to %.0f bytes", before, after)
			}
			j.fix()
			j.await("the flood to resume", func(s types.Topology) bool {
				return s.Component("flood").Emitted > stalled.Component("flood").Emitted+100
			})
		})
	}
}

func TestProgramDeadLettersOfAFinishedTopology(t *testing.T) {
	t.Parallel()
	j := sharedCluster(t).newProgramJob()
	// With more tasks, one's first failure could pass for an outage, and not count.
	submit := j.submitting("line -count 40 -tasks 1 -fault 7=error -fault 27=panic", "--wait").exits(3)
	wantLines(t, submit.stdout(), j.name+" finished: 48 emitted, 38 acked, 10 failed, 2 dead letters .*gale dead-letters "+j.name+".*")
	wantLines(t, j.ok("status", j.name), "2 dead letters; see `gale dead-letters "+j.name+"`")
	list := j.ok("dead-letters", j.name)
	wantLines(t, list, "WHEN SOURCE VALUES ATTEMPTS FAILED BY LAST ERROR", `\S+ ago numbers \{"n":7\} 5 work cannot digest 7`, "2 of 2 dead letters")
	letters := ask[types.DeadLetters](j.shell, "dead-letters", j.name)
	if letters.Total != 2 || !slices.ContainsFunc(letters.Letters, func(l types.DeadLetter) bool {
		return l.Values["n"] == 27.0 && l.Error == "panic: out of cheese" && l.Bolt == "work" && l.Attempts == 5
	}) {
		t.Errorf("the letters are %+v", letters)
	}
	j.fix()
	wantLines(t, j.ok("dead-letters", "--replay", j.name), "replaying 2 dead letters of "+j.name)
	j.wantAllDone(j.awaitStatus(types.Finished), 40)
	if n := len(records[worked](t, j.results())); n != 40 {
		t.Errorf("there are %d results, so more than the letters was replayed", n)
	}
}

func TestProgramDeadLettersAreInheritedReplayedAndDiscarded(t *testing.T) {
	t.Parallel()
	j := sharedCluster(t).submitProgram("line -count 20 -attempts 2 -fault 7=error")
	j.awaitStatus(types.Finished)
	j.submitting("line -rate 100 -attempts 2 -fault 7=error").exits(0)
	awaitLetters := func(letters int, failed uint64) {
		t.Helper()
		j.await(fmt.Sprint(letters, " dead letters"), func(s types.Topology) bool {
			return s.Status == types.Active && s.DeadLetters == letters && s.Component("work").Failed >= failed
		})
	}
	awaitLetters(2, 2)
	before := ask[types.DeadLetters](j.shell, "dead-letters", j.name).Letters[1].Time
	j.ok("dead-letters", j.name, "--replay")
	eventually(t, "those that still fail to come back", func() bool {
		page := ask[types.DeadLetters](j.shell, "dead-letters", j.name)
		return page.Total == 2 && page.Letters[0].Time.After(before)
	})
	wantLines(t, j.ok("dead-letters", j.name, "--discard"), "discarded 2 dead letters of "+j.name)
	wantLines(t, j.ok("dead-letters", j.name), "0 of 0 dead letters")
	j.awaitProgress()

	j.ok("kill", j.name)
	j.submitting("line -count 20 -attempts 2 -fault 7=error", "--wait").exits(3)
	wantLines(t, j.ok("dead-letters", j.name, "--discard"), "discarded 1 dead letter of "+j.name)
	if status := j.awaitStatus(types.Finished); status.DeadLetters != 0 {
		t.Errorf("%d dead letters are left", status.DeadLetters)
	}
}

func TestProgramHaltsOnABadRecordIfAsked(t *testing.T) {
	t.Parallel()
	j := sharedCluster(t).newProgramJob()
	wantLines(t, j.submitting("line -rate 100 -attempts 2 -halt -fault 7=error", "--wait").exits(1).stderr(), "gale: "+j.name+" failed: .*n=7.*cannot digest 7.*")
	if status := j.awaitStatus(types.Failed); status.DeadLetters != 0 {
		t.Errorf("there are %d dead letters", status.DeadLetters)
	}
	j.awaitNoWorker()
}

func TestProgramOutageMakesNoDeadLetter(t *testing.T) {
	t.Parallel()
	j := sharedCluster(t).newProgramJob()
	j.fix()
	j.submitting("line -rate 100 -attempts 2 -fault error").exits(0)
	j.awaitProgress()
	j.spoil()
	j.awaitNote("numbers is backing off")
	down := j.await("records to fail as often as they have attempts", func(s types.Topology) bool {
		spout := s.Component("numbers")
		return spout.Pending > 20 && spout.Failed > uint64(spout.Pending)+20
	})
	j.fix()
	j.await("the flow to resume", func(s types.Topology) bool { return s.Component("numbers").Acked > down.Component("numbers").Emitted })
	j.ok("kill", j.name)
	j.wantNoGap()
}

func TestProgramCrashElsewhereMakesNoDeadLetter(t *testing.T) {
	t.Parallel()
	j := sharedCluster(t).submitProgram("line -count 50 -attempts 1 -timeout 10h -fault hold")
	status := j.await("pending records", func(s types.Topology) bool { return s.Status == types.Active && s.Component("work").Held >= 8 })
	elsewhere := slices.IndexFunc(status.Workers, func(w types.Worker) bool { return w.Executors["numbers"] == 0 })
	j.signalWorker(status.Workers[elsewhere].PID, syscall.SIGKILL)
	j.awaitNote("after a worker or a link was lost")
	j.fix()
	j.wantAllDone(j.awaitStatus(types.Finished), 50)
}
