package fsm

import (
	"fmt"
	"slices"
	"testing"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
)

// running returns a topology with a checkpoint, which has so many tuples that its bolt holds.
func (r *replica) running(name string, held int) *Topology {
	r.submit(name, true)
	job := r.bringUp(name)
	request := commit(job, 1, "state of "+name)
	request.Commit.Checkpoint.Shards[0].Covers["out"] = manifest.Cover{Tasks: 2, Indexes: []int{0, 1}, Undelivered: &manifest.Undelivered{Held: held}}
	r.from(job, job.Workers[0], request)
	return r.State().Named(name)
}

// cutShort ends the wait for a stopping topology's workers.
func (r *replica) cutShort(name string) *Topology {
	job := r.State().Named(name)
	r.do(Command{ForceStop: &ForceStop{Topology: job.ID, Epoch: job.Epoch}})
	return r.State().Named(name)
}

func (r *replica) killAtOnce(name string) *Topology {
	r.do(Command{Kill: &Kill{Name: name}})
	return r.cutShort(name)
}

func withoutBolt(t *Topology) *Job {
	job := &Job{Spec: t.Spec.Clone(), Program: "new"}
	job.Spec.Bolts[0].ID = "renamed"
	return job
}

func TestAKilledTopologyResumesUnderItsIDFromItsPositions(t *testing.T) {
	r := newReplica(t)
	r.submit("job", false)
	job := r.bringUp("job")
	resume := Command{Resume: &Resume{Name: "job"}}
	wantRefusal(t, r.do(resume), Conflict, "only a killed or failed")
	r.from(job, job.Workers[0], control.Request{Save: &control.Save{Epoch: job.Epoch, Component: "in", Positions: map[string]string{"split": "7"}}})
	r.from(job, job.Workers[0], control.Request{Agree: &control.Agree{Component: "in", Key: "files", Value: "a"}})
	r.do(Command{Pause: &Pause{Name: "job", Paused: true}})
	r.do(Command{Kill: &Kill{Name: "job"}})
	wantRefusal(t, r.do(resume), Conflict, "still finishing")
	r.everyWorker("job", ended)
	wantRefusal(t, r.do(Command{Resume: resume.Resume, OnlyOwner: "another"}), Forbidden, "belongs to owner")
	if result := r.do(resume); result.Topology != job.ID || result.Status != Starting {
		t.Fatalf("got %+v", result)
	}
	resumed := r.bringUp("job")
	if got := fmt.Sprint(resumed.Status(), resumed.Positions, resumed.Agreed); got != "activemap[in:map[split:7]] map[in:map[files:a]]" {
		t.Fatal(got)
	}
	if !r.from(job, job.Workers[0], ended(resumed)).Fenced {
		t.Fatal("a worker from before the kill was heard")
	}
	r.everyWorker("job", ended)
	wantRefusal(t, r.do(resume), Conflict, "has finished")
}

func TestANewVersionThatCannotStartLeavesTheOldOneResumable(t *testing.T) {
	r := newReplica(t)
	r.running("job", 0)
	old := r.killAtOnce("job")
	wantRefusal(t, r.do(Command{Resume: &Resume{Name: "job", Job: withoutBolt(old)}}), Conflict, "--drop-state out")
	r.do(Command{Resume: &Resume{Name: "job", Job: withoutBolt(old), Drop: []string{"out"}}})
	job := r.bringUp("job")
	r.from(job, job.Workers[0], control.Request{Fail: &control.Fail{Reason: "broken"}})
	job = r.State().Named("job")
	if job.Status() != Failed || job.Reason != "broken" || !job.Kept || job.Program != "" || len(job.Checkpoint.Shards[0].Covers) != 1 {
		t.Fatalf("got %+v", job)
	}
}

func TestASubmitDoesNotEraseWhatAnEndedTopologyKeeps(t *testing.T) {
	r := newReplica(t)
	r.submit("job", true)
	r.bringUp("job")
	r.do(Command{Kill: &Kill{Name: "job"}})
	wantRefusal(t, r.submit("job", true), Conflict, "gale resume job") // Its first checkpoint is yet to come.
	r.cutShort("job")
	earlier := r.running("job", 3).Saved() // It stored nothing, so the name was free.
	earlier.Checkpoint = &manifest.Checkpoint{ID: 1}
	last := r.killAtOnce("job").Saved()
	wantRefusal(t, r.submit("job", true), Conflict, "3 undelivered records")
	wantRefusal(t, r.submitWith("job", true, Command{From: &earlier}), Conflict, "--fresh")
	wantRefusal(t, r.submitWith("job", true, Command{Fresh: true, OnlyOwner: "another"}), Conflict, "belongs to owner")
	if result := r.submitWith("job", true, Command{From: &last}); result.Refusal != "" {
		t.Fatalf("from its own last checkpoint: %+v", result)
	}
	r.killAtOnce("job")
	if result := r.submitWith("job", true, Command{Fresh: true, OnlyOwner: "owner"}); result.Refusal != "" || r.State().Named("job").Checkpoint != nil {
		t.Fatalf("got %+v", result)
	}

	r.running("done", 0)
	r.everyWorker("done", ended)
	wantRefusal(t, r.submitWith("done", true, Command{OnlyOwner: "another"}), Conflict, "belongs to owner")
	if result := r.submitWith("done", true, Command{OnlyOwner: "owner"}); result.Refusal != "" {
		t.Fatalf("over a finished one: %+v", result)
	}
}

func TestAnUpdateIsUndoneIfABoltThatItRemovesHasNotDelivered(t *testing.T) {
	for _, drains := range []bool{false, true} {
		r := newReplica(t)
		job := r.running("job", 500)
		job.Spec.Bolts[0].Declared.Stateful, job.Spec.Config.Guarantee = false, "exactly-once"
		r.do(Command{Replace: &Replace{Job: *withoutBolt(job)}})
		if drains {
			r.everyWorker("job", ended)
		}
		job = r.cutShort("job")
		if job.Update.Is(OnTrial) != drains || job.Update.Is(Undone) == drains || len(job.Checkpoint.Shards[0].Orphans) > 0 {
			t.Errorf("drains is %v, and the update is %+v", drains, job.Update)
		}
	}
}

func TestLaterJobsDoNotPushOutWhatCanBeResumed(t *testing.T) {
	r := newReplica(t)
	for name, held := range map[string]int{"state": 0, "undelivered": 1} {
		r.running(name, held)
		r.killAtOnce(name)
	}
	for i := range maxEnded + 1 {
		r.submit(fmt.Sprint("short", i), false)
		r.killAtOnce(fmt.Sprint("short", i))
	}
	if s := r.State(); s.Named("state") == nil || s.Named("short0") != nil {
		t.Fatalf("after short jobs there are %v", s.Names)
	}
	for i := range maxEnded {
		r.running(fmt.Sprint("long", i), 0)
		r.killAtOnce(fmt.Sprint("long", i))
	}
	if s := r.State(); s.Named("state") != nil || !slices.Contains(s.Named("undelivered").Blobs(), "state of undelivered") {
		t.Fatalf("after jobs with state there are %v", s.Names)
	}
}

func TestResumeWaitsUntilEveryNodeIsUpgraded(t *testing.T) {
	r := newReplica(t)
	r.propose(Command{Members: &Members{Nodes: []Node{{Name: "new", Format: Format}, {Name: "old"}}}})
	result, _ := r.propose(Command{Resume: &Resume{Name: "job"}})
	wantRefusal(t, result, Conflict, "upgrade or remove old")
	if len(r.log) != 1 {
		t.Fatalf("the log has %s", r.log)
	}
}

// The savepoint of a running topology has no counts, so nothing else refuses a spec that leaves out the sink.
func TestASubmitFromTheLastCheckpointMustKeepItsUnpublishedBatches(t *testing.T) {
	r := newReplica(t)
	r.submit("job", true)
	job := r.bringUp("job")
	request := commit(job, 1, "state")
	request.Commit.Checkpoint.Shards[0].Covers["out"] = manifest.Cover{Tasks: 2, Indexes: []int{0, 1}, Undelivered: &manifest.Undelivered{Unpublished: 5}}
	r.from(job, job.Workers[0], request)
	saved := r.killAtOnce("job").Saved()
	saved.Checkpoint = saved.Checkpoint.Uncounted()
	without, err := saved.For(withoutBolt(job).Spec, []string{"out"})
	if err != nil {
		t.Fatal(err)
	}
	wantRefusal(t, r.submitWith("job", true, Command{From: &without}), Conflict, "5 undelivered records")
	if result := r.submitWith("job", true, Command{From: &saved}); result.Refusal != "" {
		t.Fatalf("got %+v", result)
	}
}
