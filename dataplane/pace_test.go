package dataplane_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/topology"
)

// slowWriter takes a while over each batch, however small.
type slowWriter struct{ prepared, published, mostQueued atomic.Int64 }

func (*slowWriter) Execute(topology.Tuple, topology.Output) error { return nil }

func (w *slowWriter) Prepare() ([]byte, error) {
	w.mostQueued.Store(max(w.mostQueued.Load(), w.prepared.Add(1)-w.published.Load()))
	return []byte{1}, nil
}

func (w *slowWriter) Commit(context.Context, topology.Batch) error {
	// The first is quick, since a sink is waited for only once it has published.
	if w.published.Load() > 0 {
		time.Sleep(100 * time.Millisecond)
	}
	w.published.Add(1)
	return nil
}

func TestASinkThatIsSlowerThanItsCheckpointsDoesNotFallBehind(t *testing.T) {
	t.Parallel()
	var w slowWriter
	b := exactly(1)
	gatedNumbers(b, 1<<60, new(atomic.Int64))
	b.Bolt("sink", func(topology.Task) (topology.Bolt, error) { return &w, nil }).Shuffle("numbers")
	start(t, b).await("twenty batches", func() bool { return w.published.Load() >= 20 })
	if most := w.mostQueued.Load(); most > 8 {
		t.Errorf("%d batches were queued", most)
	}
}
