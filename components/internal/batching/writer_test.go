package batching_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/galestream/gale/components/internal/batching"
	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

var (
	errDown = topology.Transient(errors.New("down"))
	hasty   = topology.Config{MessageTimeout: topology.Duration(100 * time.Millisecond)}
)

func TestAnOutageOfManyTimeoutsLosesNothing(t *testing.T) {
	t.Parallel()
	const count, bad = 3000, 7
	failures, written := 0, map[int64]bool{}
	b := topology.New("outage")
	b.Config = hasty
	b.UseSpout("numbers", sequence.Spout{Count: new(int64(count))})
	b.Bolt("out", func(task topology.Task) (topology.Bolt, error) {
		return batching.Start(task, func(_ context.Context, batch []topology.Tuple) (map[int]error, error) {
			if len(written) > 100 && failures < 5 {
				failures++
				return nil, errDown
			}
			refused := map[int]error{}
			for i, in := range batch {
				if in.Int("n") == bad {
					refused[i] = errors.New("unlucky")
				} else {
					written[in.Int("n")] = true
				}
			}
			return refused, nil
		}), nil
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
		return batching.Start(task, func(context.Context, []topology.Tuple) (map[int]error, error) { return nil, errDown }), nil
	}, jobtest.From("rows", "text"), jobtest.Config(hasty))
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	large := make([]byte, batching.MaxBytes)
	for i := range 10 {
		if in := d.Feed(large); (in.Outcome() == jobtest.Held) != (i < 8) || i >= 8 && !topology.IsTransient(in.Err()) {
			t.Fatalf("tuple %d is %s: %v", i, in.Outcome(), in.Err())
		}
	}
	if err := d.Flush(); !topology.IsTransient(err) {
		t.Errorf("Flush returned %v", err)
	}
}
