package fsm

import (
	"testing"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
)

func restoreOf(topologies ...*Topology) *Restore {
	return &Restore{Origin: "backup", Suffix: NewSuffix(), Topologies: topologies}
}

func TestARestoreDoesNotEraseUndeliveredRecords(t *testing.T) {
	r := newReplica(t)
	last := r.running("job", 3).Detached()
	earlier := *last
	earlier.Checkpoint = &manifest.Checkpoint{ID: 1}
	killed := r.killAtOnce("job")
	wantRefusal(t, r.do(Command{Restore: restoreOf(&earlier)}), Conflict, "job (3 undelivered records)")
	if r.State().Named("job").ID != killed.ID {
		t.Fatal("the refused restore took the name")
	}
	if result := r.do(Command{Restore: restoreOf(last)}); result.Refusal != "" {
		t.Fatalf("from its own last checkpoint: %+v", result)
	}
	r.do(Command{Kill: &Kill{Name: "job"}})
	if result := r.do(Command{Restore: restoreOf(&earlier), Fresh: true}); result.Refusal != "" || r.State().Named("job").UndeliveredRecords() > 0 {
		t.Fatalf("with Fresh: %+v", result)
	}
}

func TestAnArchiveIsRefusedRatherThanCutDownForOlderNodes(t *testing.T) {
	job := newReplica(t).running("job", 3).Detached()
	r := newReplica(t)
	r.propose(Command{Members: &Members{Nodes: []Node{{Name: "new", Format: Format}, {Name: "old"}}}})
	for _, cmd := range []Command{{Restore: restoreOf(job)}, {Submit: &job.Job, From: new(job.Saved())}} {
		result, _ := r.propose(cmd)
		wantRefusal(t, result, Conflict, "upgrade or remove old")
	}
	job.Checkpoint = job.Checkpoint.Uncounted()
	if result, format := r.propose(Command{Restore: restoreOf(job), Fresh: true}); result.Refusal != "" || format != firstFormat {
		t.Fatalf("one with nothing new gave %+v in format %d", result, format)
	}
}

// Held tuples in the checkpoint name the round that they were replayed in.
func TestADetachedTopologyKeepsItsReplay(t *testing.T) {
	r := newReplica(t)
	job := r.running("job", 0)
	r.do(Command{Letters: &LettersOp{Name: "job", Discard: true}})
	r.from(job, job.Workers[0], control.Request{StoreLetters: &control.StoreLetters{Epoch: job.Epoch, Batch: control.LetterBatch{Blob: "b", Source: "in", Count: 3}}})
	r.do(Command{Letters: &LettersOp{Name: "job"}})
	if got := r.State().Named("job").Detached().Replay; got != (Replay{Discards: 1, Total: 3}) {
		t.Fatalf("got %+v", got)
	}
}

func TestDetachingDuringAResumeDoesNotRunTheVersionThatHadEnded(t *testing.T) {
	r := newReplica(t)
	r.running("job", 0)
	old := r.killAtOnce("job")
	r.do(Command{Resume: &Resume{Name: "job", Job: &Job{Spec: old.Spec, Program: "new"}}})
	if d := r.State().Named("job").Detached(); d.Status() != Failed || !d.Kept || d.Program != old.Program || d.Reason == "" {
		t.Fatalf("got %+v", d)
	}
}
