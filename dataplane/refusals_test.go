package dataplane_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
)

// fussyWriter will not publish the number 7. It tells of each time that it has refused it.
type fussyWriter struct {
	bookWriter
	refusals *atomic.Int64
}

func (w *fussyWriter) Commit(ctx context.Context, batch topology.Batch) error {
	if rest := slices.Concat([]byte("\n"), batch.Data); bytes.Contains(rest, []byte("\n7\n")) {
		seven := topology.Refusal{Source: "numbers", Stream: topology.DefaultStream, Fields: []string{"n"}, Packed: "\x07", Cause: errors.New("unlucky")}
		if err := batch.Refuse(ctx, []topology.Refusal{seven}); err != nil {
			return err
		}
		// If the book were down before this, an earlier batch might keep this one from ever being tried.
		if w.refusals.Add(1) == 1 {
			w.down.Store(true)
		}
		batch.Data = bytes.Replace(rest, []byte("\n7\n"), []byte("\n"), 1)[1:]
	}
	return w.book.Commit(ctx, batch)
}

func fussy(b *topology.Builder, k *book, refusals *atomic.Int64) {
	gatedNumbers(b, 10, wideOpen())
	b.Bolt("sink", func(topology.Task) (topology.Bolt, error) {
		return &fussyWriter{bookWriter{book: k}, refusals}, nil
	}).Shuffle("numbers")
}

func TestWhatACommitRefusesIsOneDeadLetterThroughRetriesAndCrashes(t *testing.T) {
	t.Parallel()
	var k book
	var refusals atomic.Int64
	b := exactly(1)
	fussy(b, &k, &refusals)
	r := start(t, b)
	r.await("a second try", func() bool { return refusals.Load() >= 2 })
	r.restart(1)
	k.down.Store(false)
	r.awaitStatus(fsm.Finished)
	k.want(t, "0", "1", "2", "3", "4", "5", "6", "8", "9")
	if l := r.deadLetters(); len(l) != 1 || l[0].Error != "unlucky" || l[0].To != "sink" || !r.topology().Letters[0].AtBolt {
		t.Fatalf("the dead letters are %+v", l)
	}
}

// piecemealWriter refuses equal tuples in separate calls, each of which it repeats.
type piecemealWriter struct{ bookWriter }

func (w *piecemealWriter) Commit(ctx context.Context, batch topology.Batch) error {
	for i := range 2 * bytes.Count(batch.Data, []byte("\n")) {
		seven := topology.Refusal{Source: "numbers", Stream: topology.DefaultStream, Fields: []string{"n"}, Packed: "\x07", Cause: errors.New("unlucky"), Index: i / 2}
		if err := batch.Refuse(ctx, []topology.Refusal{seven}); err != nil {
			return err
		}
	}
	return nil
}

func TestEqualTuplesThatAreRefusedSeparatelyAreADeadLetterEach(t *testing.T) {
	t.Parallel()
	b := exactly(1)
	gatedNumbers(b, 10, wideOpen())
	b.Bolt("sink", func(topology.Task) (topology.Bolt, error) { return &piecemealWriter{}, nil }).Shuffle("numbers")
	r := start(t, b)
	r.awaitStatus(fsm.Finished)
	if l := r.deadLetters(); len(l) != 10 {
		t.Fatalf("the dead letters are %+v", l)
	}
}

func TestARefusalHaltsATopologyThatAsksForThat(t *testing.T) {
	t.Parallel()
	var k book
	b := exactly(1)
	b.Config.OnFailure = topology.Halt
	fussy(b, &k, new(atomic.Int64))
	r := start(t, b)
	r.awaitStatus(fsm.Failed)
	if len(r.deadLetters()) > 0 || k.read()["8"] > 0 {
		t.Fatalf("it went on: %v", k.read())
	}
}
