package sink_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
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
	if result := run(t, b); result.Dead != 1 || len(written) != count-1 || failures != 5 {
		t.Fatalf("%d written, %+v", len(written), result)
	}
}

// The sink fills up, so most records wait in front of it.
func TestAnOutageRepeatsAndReordersNothing(t *testing.T) {
	t.Parallel()
	for _, guarantee := range []topology.Guarantee{topology.AtLeastOnce, topology.AtMostOnce, topology.ExactlyOnce} {
		t.Run(string(guarantee), func(t *testing.T) {
			t.Parallel()
			const count, timeout = 5000, time.Second
			var written []int64
			var downAt time.Time
			b := topology.New("outage")
			b.Config = topology.Config{Guarantee: guarantee, MessageTimeout: topology.Duration(timeout)}
			b.UseSpout("numbers", sequence.Spout{Count: new(int64(count))})
			b.Bolt("out", func(task topology.Task) (topology.Bolt, error) {
				return sink.NewAcking(task, fake(func(batch *sink.Batch[topology.Tuple]) error {
					if len(written) > 1000 && downAt.IsZero() {
						downAt = time.Now()
					}
					if time.Since(downAt) < 3*timeout {
						return errDown
					}
					for _, in := range batch.Records {
						written = append(written, in.Int("n"))
					}
					return nil
				}), sink.Options{Batch: sink.Limit{Tuples: 10, Bytes: 1 << 20}, Held: sink.Limit{Tuples: 20, Bytes: 1 << 20}}), nil
			}).Shuffle("numbers")
			if result := run(t, b); result.Dead > 0 || len(written) != count || !slices.IsSorted(written) {
				t.Errorf("%d written, sorted: %v, %+v", len(written), slices.IsSorted(written), result)
			}
		})
	}
}

func run(t *testing.T, b *topology.Builder) local.Result {
	t.Helper()
	built, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	result, err := local.Run(ctx, built, local.Options{Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestTheQueueIsBounded(t *testing.T) {
	t.Parallel()
	d, err := jobtest.Bolt(func(task topology.Task) (topology.Bolt, error) {
		return sink.NewDatabase(task, fake(func(*sink.Batch[topology.Tuple]) error { return errDown })), nil
	}, jobtest.From("rows", "text"), jobtest.Config(topology.Config{MessageTimeout: hasty.MessageTimeout, Guarantee: topology.ExactlyOnce}))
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

func TestAnOutageHoldsBackOnlyWhatIsNotWritten(t *testing.T) {
	t.Parallel()
	began, release := make(chan struct{}), make(chan struct{})
	var up atomic.Bool
	write := fake(func(batch *sink.Batch[topology.Tuple]) error {
		if len(batch.Records) == 1 {
			close(began)
			<-release
			return nil
		}
		if up.Load() {
			return nil
		}
		batch.Written(1)
		return errDown
	})
	d, err := jobtest.Bolt(func(task topology.Task) (topology.Bolt, error) { return sink.NewDatabase(task, write), nil }, jobtest.From("rows", "n"))
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	first := d.Feed(0)
	<-began
	unwritten, written := d.Feed(1), d.Feed(2)
	close(release)
	if err := errors.Join(first.Wait(), written.Wait()); err != nil || unwritten.Outcome() != jobtest.Held {
		t.Errorf("got %v, and the unwritten tuple is %s", err, unwritten.Outcome())
	}
	up.Store(true)
	if err := unwritten.Wait(); err != nil {
		t.Error(err)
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
