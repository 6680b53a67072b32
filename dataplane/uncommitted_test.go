package dataplane_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/topology"
)

// heavy adds a bolt that keeps a kilobyte for each number, and makes a dead letter of 0.
func heavy(b *topology.Builder) {
	b.Bolt("heavy", func(t topology.Task) (topology.Bolt, error) {
		kept := topology.NewState[string](t, "kept")
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			if in.Int("n") == 0 {
				return topology.BadRecord(errors.New("not 0"))
			}
			kept.Set(in, strings.Repeat("x", 1000))
			return nil
		}), nil
	}).ByFields("numbers", "n").Stateful()
}

func (r *rig) storedBytes() (size int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, data := range r.blobs {
		size += len(data)
	}
	return size
}

// fillStore adds a batch that leaves no room, and that no replay reads.
func (r *rig) fillStore() {
	r.apply(fsm.Command{FromWorker: &fsm.FromWorker{
		Identity: control.Identity{Topology: runID, Worker: 1, Incarnation: 1},
		Request:  control.Request{StoreLetters: &control.StoreLetters{Epoch: 1, Batch: control.LetterBatch{Blob: "all", Source: "numbers", Count: 1, Rejected: true, Bytes: fsm.MaxLetterBytes}}},
	}})
}

// oversized has positions that the cluster refuses, for as long as it is told to.
type oversized struct {
	*gated
	on *atomic.Bool
}

func (s oversized) Positions() map[string]string {
	positions := s.gated.Positions()
	positions["padding"] = ""
	if s.on.Load() {
		positions["padding"] = strings.Repeat("x", 3<<20)
	}
	return positions
}

func TestARefusedCheckpointLeavesItsBlobsForTheNext(t *testing.T) {
	t.Parallel()
	const n = 1000
	var refuse atomic.Bool
	refuse.Store(true)
	b := exactly(1)
	b.Spout("numbers", func(topology.Task) (topology.Spout, error) {
		return oversized{&gated{0, n, wideOpen()}, &refuse}, nil
	}).Fields("n")
	heavy(b)
	r := start(t, b)
	r.await("state", func() bool { return r.storedBytes() > n*1000 })
	refused := r.checkpoints().Aborted
	r.await("refusals", func() bool { return r.checkpoints().Aborted >= refused+3 })
	refuse.Store(false)
	r.awaitStatus(fsm.Finished)
	stored, kept := r.storedBytes(), r.topology().Checkpoint.Bytes()
	if stored > n*1500 || kept < n*1000 || len(r.deadLetters()) != 1 {
		t.Fatalf("%d bytes were stored for a checkpoint of %d, with %d letters", stored, kept, len(r.deadLetters()))
	}
}

func TestACheckpointWaitsForRoomInTheStoreAndStoresNothingMeanwhile(t *testing.T) {
	t.Parallel()
	b := exactly(1)
	var gate atomic.Int64
	gatedNumbers(b, 100, &gate)
	heavy(b)
	r := start(t, b)
	r.awaitStatus(fsm.Active)
	r.fillStore()
	gate.Store(50)
	r.awaitError("is full", "gale dead-letters exact")
	stored, index := r.storedBytes(), r.current().Index
	gate.Store(100)
	r.await("more refusals", func() bool { return r.current().Index >= index+2 })
	if r.storedBytes() != stored {
		t.Fatalf("the blobs grew from %d to %d bytes", stored, r.storedBytes())
	}
	r.apply(fsm.Command{Letters: &fsm.LettersOp{Name: "exact", Discard: true}})
	r.awaitStatus(fsm.Finished)
	if len(r.deadLetters()) != 1 || r.metricsOf("heavy").Acked != 99 {
		t.Fatalf("got %+v and %+v", r.deadLetters(), r.metricsOf("heavy"))
	}
}
