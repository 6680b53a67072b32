package sink_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

var (
	errDown = topology.Transient(errors.New("down"))
	hasty   = topology.Config{MessageTimeout: topology.Duration(100 * time.Millisecond)}
)

// fake is a sink whose records are tuples, and whose Write is itself.
type fake func(batch *sink.Batch[topology.Tuple]) error

func (fake) Encode(records []topology.Tuple, in topology.Tuple) ([]topology.Tuple, int, error) {
	return append(records, in.Clone()), len(in.Pack()), nil
}

func (f fake) Write(_ context.Context, batch *sink.Batch[topology.Tuple]) error { return f(batch) }
func (fake) Close() error                                                       { return nil }

func TestAnOutageOfManyTimeoutsLosesNothing(t *testing.T) {
	t.Parallel()
	const count, bad = 3000, 7
	failures, written := 0, map[int64]bool{}
	b := topology.New("outage")
	b.Config = hasty
	b.UseSpout("numbers", sequence.Spout{Count: new(int64(count))})
	b.Bolt("out", func(task topology.Task) (topology.Bolt, error) {
		return sink.NewDatabase(task, fake(func(batch *sink.Batch[topology.Tuple]) error {
			if len(written) > 100 && failures < 5 {
				failures++
				return errDown
			}
			for i, in := range batch.Records {
				if in.Int("n") == bad {
					batch.Refuse(i, errors.New("unlucky"))
				} else {
					written[in.Int("n")] = true
				}
			}
			return nil
		})), nil
	}).Shuffle("numbers")
	built, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	result, err := local.Run(ctx, built, local.Options{Log: slog.New(slog.DiscardHandler)})
	if err != nil || result.Dead != 1 || len(written) != count-1 || failures != 5 {
		t.Fatalf("%d written, %+v, %v", len(written), result, err)
	}
}

func TestTheQueueIsBounded(t *testing.T) {
	t.Parallel()
	d, err := jobtest.Bolt(func(task topology.Task) (topology.Bolt, error) {
		return sink.NewDatabase(task, fake(func(*sink.Batch[topology.Tuple]) error { return errDown })), nil
	}, jobtest.From("rows", "text"), jobtest.Config(hasty))
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	large := make([]byte, sink.DatabaseBatch.Bytes)
	for i := range 10 {
		if in := d.Feed(large); (in.Outcome() == jobtest.Held) != (i < 8) || i >= 8 && !topology.IsTransient(in.Err()) {
			t.Fatalf("tuple %d is %s: %v", i, in.Outcome(), in.Err())
		}
	}
	if err := d.Flush(); !topology.IsTransient(err) {
		t.Errorf("Flush returned %v", err)
	}
}

func TestFailOnOutageSparesWhatWasWritten(t *testing.T) {
	t.Parallel()
	began, release := make(chan struct{}, 3), make(chan struct{})
	write := fake(func(batch *sink.Batch[topology.Tuple]) error {
		began <- struct{}{}
		<-release
		if len(batch.Records) == 1 {
			return nil
		}
		batch.Refuse(1, errors.New("unlucky"))
		batch.Done = 2
		return errDown
	})
	d, err := jobtest.Bolt(func(task topology.Task) (topology.Bolt, error) {
		return sink.NewAcking(task, write, sink.Options{Batch: sink.Limit{Tuples: 3, Bytes: 100}, Held: sink.Limit{Tuples: 9, Bytes: 100}, FailOnOutage: true}), nil
	}, jobtest.From("rows", "n"))
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	first := d.Feed(0)
	<-began
	written, refused, unwritten, queued := d.Feed(1), d.Feed(2), d.Feed(3), d.Feed(4)
	close(release)
	if err := errors.Join(first.Wait(), written.Wait()); err != nil {
		t.Error(err)
	}
	if !topology.IsBadRecord(refused.Wait()) || !topology.IsTransient(unwritten.Wait()) || !topology.IsTransient(queued.Wait()) {
		t.Errorf("got %v, %v and %v", refused.Err(), unwritten.Err(), queued.Err())
	}
}

func TestFinishWaitsOutAShortOutage(t *testing.T) {
	t.Parallel()
	failures := 0
	write := fake(func(*sink.Batch[topology.Tuple]) error {
		if failures == 3 {
			return nil
		}
		failures++
		return errDown
	})
	d, err := jobtest.Bolt(func(task topology.Task) (topology.Bolt, error) {
		return sink.NewDatabase(task, write), nil
	}, jobtest.From("rows", "n"), jobtest.Config(topology.Config{MessageTimeout: topology.Duration(10 * time.Minute)}))
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	in := d.Feed(1)
	if err := d.Finish(); err != nil || in.Outcome() != jobtest.Acked {
		t.Errorf("Finish returned %v, and the tuple is %s", err, in.Outcome())
	}
}
