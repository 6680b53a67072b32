package fsm

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/galestream/gale/internal/control"
	"pgregory.net/rapid"
)

// survive replays the log as a survivor with some blobs does, and returns its choice for the only topology and
// the topology that it then has.
func (r *replica) survive(blobs ...string) (Choice, *Topology) {
	h := NewHistory()
	for i, data := range r.log {
		h.Apply(uint64(i+1), data)
	}
	return r.choose(h, nil, blobs)
}

func (r *replica) choose(h *History, retained []Version, blobs []string) (Choice, *Topology) {
	choices, err := h.Choose(retained, func(blob string) bool { return slices.Contains(blobs, blob) })
	if err != nil || len(choices) != 1 {
		r.t.Fatalf("got %v and %v", choices, err)
	}
	write, err := Recovery{Machine: h.Machine, Survivor: "n", Suffix: "new", Choices: choices}.Snapshot()
	if err != nil {
		r.t.Fatalf("%v", err)
	}
	var stored bytes.Buffer
	recovered := NewMachine()
	if err := errors.Join(write(&stored), recovered.Restore(&stored)); err != nil {
		r.t.Fatalf("%v", err)
	}
	return choices[0], recovered.State().Named(choices[0].Latest.Spec.Name)
}

func TestASurvivorUsesTheNewestVersionThatItHasWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newReplica(t)
		r.submit("job", true)
		job := r.bringUp("job")
		want, held := r.State().Named("job"), []string{}
		for id := range rapid.Uint64Range(1, 8).Draw(t, "checkpoints") {
			state, letters := fmt.Sprint("state", id), fmt.Sprint("letters", id)
			r.from(job, job.Workers[0], control.Request{Agree: &control.Agree{Component: "in", Key: state, Value: "value"}})
			if !slices.ContainsFunc(r.State().Named("job").Blobs(), func(b string) bool { return !slices.Contains(held, b) }) {
				want = r.State().Named("job")
			}
			request := commit(job, id+1, state)
			if rapid.Bool().Draw(t, "letters") {
				request.Commit.Letters = []control.LetterBatch{{Blob: letters, Source: "in", Count: 1, AtBolt: true}}
			}
			r.from(job, job.Workers[0], request)
			for _, blob := range []string{state, letters} {
				if rapid.IntRange(0, 3).Draw(t, blob) > 0 {
					held = append(held, blob)
				}
			}
			if !slices.ContainsFunc(r.State().Named("job").Blobs(), func(b string) bool { return !slices.Contains(held, b) }) {
				want = r.State().Named("job")
			}
		}
		choice, got := r.survive(held...)
		if !reflect.DeepEqual(got.Saved(), want.Saved()) || got.DeadLetters() != want.DeadLetters() {
			t.Fatalf("got %+v, not %+v", got, want)
		}
		// Sinks know a batch by its run and its checkpoint, whose numbers are about to be used again.
		if got.ID == job.ID || (choice.Earlier == nil) != (want == r.State().Named("job")) {
			t.Fatalf("got %s by %+v", got.ID, choice)
		}
	})
}

func TestASurvivorGoesBackBeyondItsSnapshotToWhatItRetained(t *testing.T) {
	r := newReplica(t)
	r.submit("job", true)
	r.bringUp("job")
	r.checkpoint("job", 1, "one")
	retained := Version{r.Index(), r.State().Named("job").Detached()}
	r.checkpoint("job", 2, "two")
	r.do(Command{Rebalance: &Rebalance{Name: "job", Workers: new(1)}})
	r.do(Command{Pause: &Pause{Name: "job", Paused: true}})
	h := NewHistory()
	if err := h.Restore(strings.NewReader(persist(r.State()))); err != nil {
		t.Fatal(err)
	}
	stranger := Version{retained.Index, retained.Topology.withNewID("other", 0)}
	if choice, got := r.choose(h, []Version{stranger}, []string{"one"}); choice.Earlier != nil || choice.Lacking != 1 || got.Checkpoint.ID != 2 {
		t.Errorf("with nothing of its own retained, it chose %+v", choice)
	}
	choice, got := r.choose(h, []Version{retained}, []string{"one"})
	if got.Checkpoint.ID != 1 || got.Positions["in"]["split"] != "one" || !got.Paused || got.Spec.Workers != 2 || !choice.UndoesChange() {
		t.Errorf("got %+v", got)
	}
}

func TestAnEndedTopologyStaysEndedAtAnEarlierCheckpoint(t *testing.T) {
	for _, kill := range []bool{true, false} {
		r := newReplica(t)
		r.submit("job", true)
		r.bringUp("job")
		r.checkpoint("job", 1, "one")
		r.checkpoint("job", 2, "two")
		want := Failed // It must not pass for finished with part of its state.
		if kill {
			r.do(Command{Kill: &Kill{Name: "job"}})
			want = Killed
		}
		r.everyWorker("job", ended)
		if _, got := r.survive("one"); got.Status() != want || got.Checkpoint.ID != 1 || !got.Kept {
			t.Errorf("got %+v, not one that is %s", got, want)
		}
	}
}

func TestASurvivorKeepsTheLaterLettersOfAnAckedTopology(t *testing.T) {
	r := newReplica(t)
	r.submit("job", false)
	job := r.bringUp("job")
	for _, blob := range []string{"one", "two", "three"} {
		r.from(job, job.Workers[0], control.Request{StoreLetters: &control.StoreLetters{Epoch: job.Epoch, Batch: control.LetterBatch{Blob: blob, Source: "in", Count: 1}}})
		r.from(job, job.Workers[0], control.Request{Save: &control.Save{Epoch: job.Epoch, Component: "in", Positions: map[string]string{"split": blob}}})
	}
	if _, got := r.survive("one", "three"); fmt.Sprint(got.Blobs(), got.Positions) != "[one three] map[in:map[split:one]]" {
		t.Errorf("got %+v", got)
	}
}
