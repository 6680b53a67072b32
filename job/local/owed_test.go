package local_test

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

// watchedOutlet is an outlet whose Commit is given by the test.
type watchedOutlet struct {
	outlet
	commit func(topology.Batch) error
}

func (o *watchedOutlet) Commit(_ context.Context, batch topology.Batch) error { return o.commit(batch) }

func TestABatchThatARunLeftUnpublishedIsOwed(t *testing.T) {
	t.Parallel()
	options := local.Options{Log: slog.New(slog.DiscardHandler), StateDir: t.TempDir()}
	var owed []bool
	var fixed atomic.Bool
	run := func() error {
		b := topology.New("owing")
		b.Config.Guarantee = topology.ExactlyOnce
		b.UseSpout("numbers", sequence.Spout{Count: new(int64(1))})
		b.Bolt("out", func(topology.Task) (topology.Bolt, error) {
			o := &watchedOutlet{outlet: outlet{fixed: &fixed}}
			o.commit = func(batch topology.Batch) error {
				owed = append(owed, batch.Owed)
				if batch.Published {
					t.Error("a batch is said to be published before it is")
				}
				return topology.Fatal(o.write())
			}
			return o, nil
		}).Shuffle("numbers")
		built, err := b.Build()
		must(t, err)
		_, err = local.Run(t.Context(), built, options)
		return err
	}
	wantError(t, run(), "down")
	fixed.Store(true)
	must(t, run())
	must(t, run())
	if !slices.Equal(owed, []bool{false, true}) {
		t.Errorf("the batches were owed: %v", owed)
	}
}
