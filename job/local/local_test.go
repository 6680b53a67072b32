package local_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

// numbersInto builds a spout of count numbers, endless if nil, and a bolt called "sink".
func numbersInto(count *int64, sink topology.BoltFunc) (*topology.Builder, *topology.BoltNode) {
	b := topology.New("test")
	b.Workers = 3
	b.UseSpout("numbers", sequence.Spout{Count: count})
	return b, b.BoltFunc("sink", sink).Shuffle("numbers")
}

func run(ctx context.Context, t *testing.T, b *topology.Builder, drain <-chan struct{}) (result local.Result, logged string, err error) {
	t.Helper()
	built, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var log strings.Builder
	result, err = local.Run(ctx, built, local.Options{Log: slog.New(slog.NewTextHandler(&log, nil)), Drain: drain})
	return result, log.String(), err
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func failing(bad int64, err error) topology.BoltFunc {
	return func(in topology.Tuple, _ topology.Output) error {
		if in.Int("n") == bad {
			return err
		}
		return nil
	}
}

func TestDrainEndsAnEndlessRunWithNothingPending(t *testing.T) {
	drain := make(chan struct{})
	b, _ := numbersInto(nil, func(in topology.Tuple, _ topology.Output) error {
		if in.Int("n") == 1000 {
			close(drain)
		}
		return nil
	})
	result, _, err := run(t.Context(), t, b, drain)
	spout, sink := result.Counts["numbers"], result.Counts["sink"]
	if err != nil || spout.Emitted <= 1000 || spout.Acked != spout.Emitted || sink.Executed != spout.Emitted {
		t.Errorf("got %+v and %v", result, err)
	}
}

func TestDrainGivesUpAfterTheMessageTimeout(t *testing.T) {
	drain := make(chan struct{})
	begin := sync.OnceFunc(func() { close(drain) })
	b, _ := numbersInto(new(int64(1)), func(in topology.Tuple, _ topology.Output) error {
		in.Hold()
		begin()
		return nil
	})
	b.Config.MessageTimeout = topology.Duration(100 * time.Millisecond)
	_, _, err := run(t.Context(), t, b, drain)
	wantError(t, err, "still pending")
}

func TestARunEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	b, _ := numbersInto(nil, func(topology.Tuple, topology.Output) error {
		cancel()
		return nil
	})
	if _, _, err := run(ctx, t, b, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAFatalErrorFailsTheRun(t *testing.T) {
	b, _ := numbersInto(nil, failing(5, topology.Fatal(errors.New("no such table"))))
	result, _, err := run(t.Context(), t, b, nil)
	wantError(t, err, "sink: no such table")
	if len(result.Errors) != 1 {
		t.Errorf("the errors are %q", result.Errors)
	}
}

func TestABadRecordBecomesADeadLetter(t *testing.T) {
	b, _ := numbersInto(new(int64(100)), failing(50, errors.New("unlucky")))
	b.Config.MaxAttempts = 2
	result, logged, err := run(t.Context(), t, b, nil)
	if err != nil || result.Dead != 1 || result.Counts["numbers"].Acked != 99 {
		t.Fatalf("got %+v and %v", result, err)
	}
	if l := result.DeadLetters[0]; l.Source != "numbers" || l.Values["n"] != int64(50) || l.Bolt != "sink" || l.Error != "unlucky" {
		t.Errorf("the letter is %#v", l)
	}
	if !strings.Contains(logged, "dead letter") {
		t.Errorf("it was not logged:\n%s", logged)
	}
}

func TestTheHaltPolicyFailsTheRunInstead(t *testing.T) {
	b, _ := numbersInto(new(int64(100)), failing(50, errors.New("unlucky")))
	b.Config.MaxAttempts, b.Config.OnFailure = 2, topology.Halt
	_, _, err := run(t.Context(), t, b, nil)
	wantError(t, err, "{n=50} failed 2 times")

	b, _ = numbersInto(new(int64(100)), failing(50, topology.BadRecord(errors.New("hopeless"))))
	b.Config.OnFailure = topology.Halt
	_, _, err = run(t.Context(), t, b, nil)
	wantError(t, err, "{n=50} failed once,")
}

func TestDebugLogsEachEmit(t *testing.T) {
	b, sink := numbersInto(new(int64(2)), func(in topology.Tuple, out topology.Output) error {
		out.Emit(in.Int("n") + 10)
		return nil
	})
	sink.Fields("sum")
	b.Config.Debug = true
	_, logged, err := run(t.Context(), t, b, nil)
	for _, tuple := range []string{"{n=0}", "{n=1}", "{sum=10}", "{sum=11}"} {
		if err != nil || strings.Count(logged, tuple) != 1 {
			t.Errorf("%s is not logged once (%v):\n%s", tuple, err, logged)
		}
	}
}
