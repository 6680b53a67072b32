package fsm

import (
	"fmt"
	"testing"
	"time"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/metrics"
)

func commit(t *Topology, id uint64, blob string) control.Request {
	return control.Request{Commit: &control.Commit{
		Epoch: t.Epoch, Positions: manifest.ByComponent{"in": {"split": blob}},
		Checkpoint: manifest.Checkpoint{ID: id, Counts: metrics.Totals{"in": {Acked: 5}}, Shards: []manifest.Shard{{
			Covers: map[string]manifest.Cover{"out": {Tasks: 2, Indexes: []int{0, 1}}}, Layers: []manifest.Layer{{Segments: []string{blob}, Bytes: 1}},
		}}},
	}}
}

func (r *replica) checkpoint(name string, id uint64, blob string) Result {
	job := r.State().Named(name)
	return r.from(job, job.Workers[0], commit(job, id, blob))
}

func TestACommitIsWholeOnceAndOnlyFromThePresentEpoch(t *testing.T) {
	r := newReplica(t)
	r.submit("job", true)
	job := r.bringUp("job")
	first := commit(job, 1, "one")
	first.Commit.Letters = []control.LetterBatch{{Blob: "letter", Source: "in", Count: 1, AtBolt: true}}
	r.from(job, job.Workers[0], first)
	r.from(job, job.Workers[0], first)
	r.register(job, job.Workers[1])
	wantRefusal(t, r.from(job, job.Workers[0], commit(job, 2, "stale")), Conflict, "gone back to an earlier checkpoint")
	if orders := r.State().Orders(job.ID); orders.Epoch != job.Epoch+1 || orders.Checkpoint.ID != 1 {
		t.Fatalf("got %+v", orders)
	}
	r.checkpoint("job", 2, "two")
	r.do(Command{Kill: &Kill{Name: "job"}})
	r.everyWorker("job", ended)
	job = r.State().Named("job")
	if got := fmt.Sprint(job.Blobs(), job.Positions, job.Checkpoint.Counts["in"].Acked, job.DeadLetters()); got != "[two letter] map[in:map[split:two]] 10 1" {
		t.Fatal(got)
	}
}

func TestAFullDeadLetterStoreStillTakesTheCheckpointOfAReplay(t *testing.T) {
	r := newReplica(t)
	r.submit("job", true)
	job := r.bringUp("job")
	full := commit(job, 1, "one")
	for i := range MaxLetterBatches {
		full.Commit.Letters = append(full.Commit.Letters, control.LetterBatch{Blob: fmt.Sprint(i), Source: "in", Count: 1, AtBolt: true})
	}
	r.from(job, job.Workers[0], full)
	next := commit(job, 2, "two")
	next.Commit.Letters = []control.LetterBatch{{Blob: "new", Source: "in", Count: 1, AtBolt: true}}
	wantRefusal(t, r.from(job, job.Workers[0], next), Conflict, "is full")
	next.Commit.Replayed = []string{"0", "1"}
	r.from(job, job.Workers[0], next)
	job = r.State().Named("job")
	if job.Checkpoint.ID != 2 || len(job.Letters) != MaxLetterBatches-1 {
		t.Fatalf("checkpoint %d has %d batches", job.Checkpoint.ID, len(job.Letters))
	}
}

func (r *replica) update(name string, drop []string, edit func(*Job)) Result {
	next := Job{Spec: r.State().Named(name).Spec.Clone(), Program: "new"}
	edit(&next)
	return r.do(Command{Replace: &Replace{Job: next, Drop: drop}})
}

func TestAnUpdateStandsOnlyOnceTheNewVersionHasCommitted(t *testing.T) {
	for want, end := range map[string]func(*replica, *Topology){
		"done  [new two] active": func(r *replica, _ *Topology) { r.checkpoint("job", 2, "two") },
		"undone no file [one] active": func(r *replica, job *Topology) {
			r.from(job, job.Workers[0], control.Request{Fail: &control.Fail{Reason: "no file"}})
			r.bringUp("job")
		},
		"undone slow [one] active": func(r *replica, job *Topology) {
			if job.TrialDue(r.now) || !job.TrialDue(r.now.Add(time.Minute)) {
				r.t.Fatalf("got %+v", job.Update)
			}
			r.do(Command{Expire: &Expire{Topology: job.ID, Update: job.Update.Index, Reason: "slow"}})
			r.bringUp("job")
		},
		"undone the topology was killed [one] killed": func(r *replica, _ *Topology) { r.do(Command{Kill: &Kill{Name: "job"}}) },
	} {
		r := newReplica(t)
		r.submit("job", true)
		r.bringUp("job")
		r.update("job", []string{"out"}, func(*Job) {})
		r.checkpoint("job", 1, "one")
		if !r.State().Orders(r.State().Names["job"]).Resumes || !r.State().Blobs()["new"] {
			t.Fatalf("got %s", persist(r.State()))
		}
		r.everyWorker("job", ended)
		job := r.bringUp("job")
		r.want("job", Rebalancing, 2)
		if job.Program != "new" || len(job.Checkpoint.Shards[0].Covers) > 0 || job.Positions["in"]["split"] != "one" {
			t.Fatalf("got %s", persist(r.State()))
		}
		wantRefusal(t, r.do(Command{Rebalance: &Rebalance{Name: "job"}}), Conflict, "being rebalanced or updated")
		end(r, job)
		job = r.State().Named("job")
		if got := fmt.Sprint(job.Update.State, " ", job.Update.Reason, " ", job.Blobs(), " ", job.Status()); got != want || len(job.Checkpoint.Shards[0].Covers) != 1 {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAnUpdateThatWouldLoseStateIsRefused(t *testing.T) {
	r := newReplica(t)
	r.submit("job", true)
	r.bringUp("job")
	r.checkpoint("job", 1, "one")
	for want, edit := range map[string]func(*Job){
		"--drop-state out":        func(j *Job) { j.Spec.Bolts[0].ID = "other" },
		"--drop-state in":         func(j *Job) { j.Spec.Spouts[0].Type = "file" },
		`key changes from ["n"]`:  func(j *Job) { j.Spec.Bolts[0].Inputs[0].Fields = []string{"n", "m"} },
		`from ["n"] to ["m"]`:     func(j *Job) { j.Spec.Bolts[0].Inputs[0].Fields = []string{"m"} },
		"no use for a checkpoint": func(j *Job) { j.Spec.Bolts[0].Declared.Stateful = false },
	} {
		wantRefusal(t, r.update("job", nil, edit), Conflict, want)
	}
	wantRefusal(t, r.update("job", []string{"uot"}, func(*Job) {}), Conflict, `no component "uot"`)
	r.want("job", Active, 2)
}
