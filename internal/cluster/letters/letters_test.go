package letters

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/sched"
	"github.com/galestream/gale/topology"
	"pgregory.net/rapid"
)

// world is a topology's replicated state and its blobs. A letter is known by its Attempts, and takes letterBytes.
type world struct {
	state       *fsm.State
	format      int
	blobs       map[string][]control.Letter
	letterBytes int64
	next        int
	written     int
	// beforeCommit runs between the storing of a merge and its command, and may fail it.
	beforeCommit func() error
	merger       Merger
}

func newWorld(format int, letterBytes int64) *world {
	w := &world{state: fsm.NewState(), format: format, blobs: map[string][]control.Letter{}, letterBytes: letterBytes}
	w.merger = Merger{State: func() *fsm.State { return w.state }, Commit: w.commit, Blobs: w, Log: slog.New(slog.DiscardHandler)}
	spouts := []topology.Component{{ID: "a", Parallelism: 1}, {ID: "b", Parallelism: 1}}
	spec := &topology.Spec{Name: "job", Workers: 1, Spouts: spouts}
	spec.Config.Guarantee = topology.AtLeastOnce
	w.apply(fsm.Command{Submit: &fsm.Job{ID: "job", Spec: spec}})
	w.apply(fsm.Command{Assign: &fsm.Assign{Plan: sched.Plan{"job": {Workers: []sched.Worker{{Executors: []int{0}}}}}}})
	w.request(control.Request{Register: new(control.Register)})
	return w
}

func (w *world) apply(cmd fsm.Command) (result fsm.Result) {
	cmd.Format = w.format
	w.state, result = w.state.Apply(w.state.Index+1, cmd)
	return result
}

func (w *world) commit(_ context.Context, cmd fsm.Command) (fsm.Result, error) {
	if w.beforeCommit != nil {
		if err := w.beforeCommit(); err != nil {
			return fsm.Result{}, err
		}
	}
	return w.apply(cmd), nil
}

func (w *world) request(r control.Request) fsm.Result {
	return w.apply(fsm.Command{FromWorker: &fsm.FromWorker{Identity: control.Identity{Topology: "job", Worker: 1, Incarnation: 1}, Request: r}})
}

func (w *world) topology() *fsm.Topology { return w.state.Named("job") }

func (w *world) Letters(_ context.Context, batch control.LetterBatch) ([]control.Letter, error) {
	if w.blobs[batch.Blob] == nil {
		return nil, control.ErrLost
	}
	return batch.Remaining(w.blobs[batch.Blob]), nil
}

func (w *world) PutLetters(_ context.Context, _ string, kind control.LetterKind, letters []control.Letter) (control.LetterBatch, error) {
	w.written += len(letters)
	batch := control.BatchOf(fmt.Sprint("blob", w.written), kind.Source, letters)
	batch.Bytes, w.blobs[batch.Blob] = int64(len(letters))*w.letterBytes, letters
	return batch, nil
}

func (w *world) Size(_ context.Context, name string) (int64, error) {
	if w.blobs[name] == nil {
		return 0, control.ErrLost
	}
	return int64(len(w.blobs[name])) * w.letterBytes, nil
}

// newBatch returns the request that stores some new letters.
func (w *world) newBatch(source string, n int) control.Request {
	letters := make([]control.Letter, n)
	for i := range letters {
		w.next++
		letters[i] = control.Letter{Time: time.Unix(int64(w.next), 0), Attempts: w.next}
	}
	batch, _ := w.PutLetters(context.Background(), "", control.LetterKind{Source: source}, letters)
	if w.format < 2 {
		batch.Bytes = 0
	}
	return control.Request{StoreLetters: &control.StoreLetters{Epoch: 1, Batch: batch}}
}

func (w *world) settle() {
	for before := (*fsm.State)(nil); before != w.state; {
		before = w.state
		w.merger.step(context.Background())
	}
}

func (w *world) list(skip int) (ids []int, err error) {
	err = Each(context.Background(), w, w.topology().Letters, skip, func(l Letter) bool {
		ids = append(ids, l.Attempts)
		return true
	})
	return ids, err
}

func TestMergingKeepsEachLetterOnceAndInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(fsm.Format, control.BatchBytes/40)
		var want []int
		var sent []control.Request
		actions := map[string]func(*rapid.T){
			"store": func(t *rapid.T) {
				for range rapid.IntRange(1, 12).Draw(t, "batches") {
					r := w.newBatch(rapid.SampledFrom([]string{"a", "b"}).Draw(t, "source"), rapid.IntRange(1, 3).Draw(t, "letters"))
					if rapid.Bool().Draw(t, "keyed") {
						r.StoreLetters.Batch.Key = fmt.Sprint("key", w.next)
					}
					if rapid.IntRange(0, 9).Draw(t, "unsized") == 0 {
						r.StoreLetters.Batch.Bytes = 0
					}
					w.request(r)
					sent = append(sent, r)
					for _, l := range w.blobs[r.StoreLetters.Batch.Blob] {
						want = append(want, l.Attempts)
					}
				}
			},
			"repeat": func(t *rapid.T) {
				if len(sent) == 0 {
					return
				}
				again := *rapid.SampledFrom(sent).Draw(t, "request").StoreLetters
				if again.Batch.Key != "" {
					again.Batch.Blob = "made at another time"
				}
				w.request(control.Request{StoreLetters: &again})
			},
			"replay some": func(t *rapid.T) {
				if rapid.IntRange(0, 3).Draw(t, "seldom") > 0 || len(want) == 0 {
					return
				}
				w.apply(fsm.Command{Letters: &fsm.LettersOp{Name: "job"}})
				batch := rapid.SampledFrom(w.state.Orders("job").Replays).Draw(t, "batch")
				letters, _ := w.Letters(context.Background(), batch)
				done := letters[:rapid.IntRange(1, len(letters)).Draw(t, "done")]
				w.request(control.Request{Replayed: &control.Replayed{Blob: batch.Blob, Left: len(letters) - len(done)}})
				want = slices.DeleteFunc(want, func(id int) bool {
					return slices.ContainsFunc(done, func(l control.Letter) bool { return l.Attempts == id })
				})
				sent = nil
			},
			"discard": func(t *rapid.T) {
				if rapid.IntRange(0, 5).Draw(t, "seldom") == 0 {
					w.apply(fsm.Command{Letters: &fsm.LettersOp{Name: "job", Discard: true}})
					want, sent = nil, nil
				}
			},
		}
		others := []string{"store", "repeat", "replay some", "discard"}
		actions["merge"] = func(t *rapid.T) {
			w.beforeCommit = func() error {
				switch meanwhile := rapid.IntRange(-4, len(others)).Draw(t, "meanwhile"); {
				case meanwhile == len(others):
					return errors.New("the leader is lost")
				case meanwhile >= 0:
					actions[others[meanwhile]](t)
				}
				return nil
			}
			w.merger.step(context.Background())
		}
		actions[""] = func(t *rapid.T) {
			skip := rapid.IntRange(0, len(want)).Draw(t, "skip")
			if got, err := w.list(skip); err != nil || !slices.Equal(got, want[skip:]) || w.topology().DeadLetters() != len(want) {
				t.Fatalf("got %v (%v), not %v", got, err, want[skip:])
			}
		}
		t.Repeat(actions)
	})
}

func TestAMillionSmallLettersFitInAFewBatches(t *testing.T) {
	const small = 500
	w := newWorld(fsm.Format, small)
	most := 0
	for i := 0; w.next < 1_000_000; i++ {
		// First come twice as many lone letters as the store takes batches.
		n := 1
		if i > 2*fsm.MaxLetterBatches {
			n = 200
		}
		if result := w.request(w.newBatch("ab"[i%2:][:1], n)); result.Refusal != "" {
			t.Fatalf("after %d letters: %s", w.next, result.Error)
		}
		if i%100 == 0 {
			w.settle()
			live := w.state.Blobs()
			maps.DeleteFunc(w.blobs, func(name string, _ []control.Letter) bool { return !live[name] })
		}
		most = max(most, len(w.topology().Letters))
	}
	if job := w.topology(); most > 700 || job.DeadLetters() != w.next || job.LetterLoad() > 0.5 || w.written > 4*w.next {
		t.Fatalf("up to %d batches, a load of %.2f, and %d letters written for %d", most, job.LetterLoad(), w.written, w.next)
	}
}

func TestBatchesWithNoSizeAreMergedAroundOneThatIsLost(t *testing.T) {
	w := newWorld(1, 200)
	for range 100 {
		w.request(w.newBatch("a", 1))
	}
	w.settle()
	if len(w.topology().Letters) != 100 {
		t.Fatal("they were merged before every node knew how")
	}
	delete(w.blobs, w.topology().Letters[50].Blob)
	w.format = fsm.Format
	w.request(control.Request{Up: &control.Up{Epoch: 1}})
	w.settle()
	if job := w.topology(); len(job.Letters) > 4 || job.DeadLetters() != 100 {
		t.Fatalf("got %+v", job.Letters)
	}
}

func TestARestoreBringsNoLetterThatHasSinceBeenMerged(t *testing.T) {
	for _, format := range []int{1, fsm.Format} {
		w := newWorld(format, 200)
		var backup *fsm.Topology
		for i := range 60 {
			w.request(w.newBatch("a", 1))
			if i == 25 {
				backup, w.format = w.topology().Detached(), fsm.Format
			}
			if i%20 == 19 {
				w.settle()
			}
		}
		w.apply(fsm.Command{Kill: &fsm.Kill{Name: "job"}})
		merged := len(w.topology().Letters)
		w.apply(fsm.Command{Restore: &fsm.Restore{Origin: "backup", Suffix: "2", Topologies: []*fsm.Topology{backup}}})
		if job := w.topology(); job.ID == "job" || job.DeadLetters() != 60 || merged > 30 {
			t.Errorf("format %d: %s has %d letters, from %d batches", format, job.ID, job.DeadLetters(), merged)
		}
	}
}
