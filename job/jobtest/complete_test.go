package jobtest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func relayN(in topology.Tuple, out topology.Output) error {
	out.Emit(in.Field("n"))
	return nil
}

func TestCompleteFeedsEachStreamOnceWhateverTheTasks(t *testing.T) {
	b := topology.New("streams")
	b.Spout("numbers", nil).Fields("n").Stream("odd", "n").Parallelism(3)
	b.BoltFunc("relay", relayN).Shuffle("numbers").Read(topology.Input{From: "numbers", Stream: "odd"}).Fields("n")
	result, err := jobtest.Complete(t.Context(), b,
		jobtest.Feed{Spout: "numbers", Tuples: [][]any{{2}, {4}}},
		jobtest.Feed{Spout: "numbers", Stream: "odd", Tuples: [][]any{{1}}})
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(result.Emitted("numbers"), result.EmittedOn("numbers", "odd"), result.Emitted("relay"))
	if want := "[{n=2} {n=4}] [{n=1}] [{n=2} {n=4} {n=1}]"; got != want {
		t.Errorf("emitted %s, want %s", got, want)
	}
	if len(result.Counts) != 2 || result.Counts["numbers"].Acked != 3 {
		t.Errorf("counts are %+v", result.Counts)
	}
}

func TestCompleteRunsADirectStreamButDoesNotRecordIt(t *testing.T) {
	b := topology.New("direct")
	b.Spout("numbers", func(task topology.Task) (topology.Spout, error) {
		return topology.SpoutFunc(func(out topology.Output) error {
			out.Direct(task.Tasks("relay")[0]).Emit(1)
			return topology.ErrEnd
		}), nil
	}).Fields("n")
	b.BoltFunc("relay", relayN).Read(topology.Input{From: "numbers", Grouping: topology.Direct}).Fields("n")
	result, err := jobtest.Complete(t.Context(), b)
	if err != nil || len(result.Emitted("relay")) != 1 {
		t.Fatal(result, err)
	}
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, "direct") {
			t.Errorf("asking for a direct stream gave %s", got)
		}
	}()
	result.Emitted("numbers")
}

func TestCompleteForgetsWhatARollbackUndoes(t *testing.T) {
	b, failed := topology.New("rollback"), false
	b.Spout("numbers", nil).Fields("n")
	b.BoltFunc("relay", relayN).Shuffle("numbers").Fields("n")
	b.Bolt("sink", func(task topology.Task) (topology.Bolt, error) {
		seen := topology.NewState[bool](task, "seen")
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			seen.Set(in, true)
			if !failed {
				failed = true
				in.Hold().Fail(errors.New("not yet"))
			}
			return nil
		}), nil
	}).Global("relay").Stateful()
	result, err := jobtest.Complete(t.Context(), b, jobtest.Feed{Spout: "numbers", Tuples: [][]any{{1}}})
	if got := fmt.Sprint(result.Emitted("relay")); err != nil || got != "[{n=1}]" {
		t.Errorf("emitted %s, with error %v", got, err)
	}
}

func TestCompleteRefusesBadFeeds(t *testing.T) {
	for want, feed := range map[string]jobtest.Feed{
		`no spout "relay"`: {Spout: "relay"},
		"2 values":         {Spout: "numbers", Tuples: [][]any{{1, 2}}},
		`"even"`:           {Spout: "numbers", Stream: "even", Tuples: [][]any{{2}}},
	} {
		b := topology.New("bad")
		b.Spout("numbers", nil).Fields("n")
		b.BoltFunc("relay", relayN).Shuffle("numbers").Fields("n")
		if _, err := jobtest.Complete(t.Context(), b, feed); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gave %v, want an error with %s", feed, err, want)
		}
	}
}

func TestCompleteSaysWhyATopologyDidNotEnd(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	b, calls := topology.New("down"), 0
	b.Spout("numbers", nil).Fields("n")
	b.BoltFunc("store", func(topology.Tuple, topology.Output) error {
		calls++
		if calls == 2 {
			giveUp()
		}
		return topology.Transient(errors.New("the database is down"))
	}).Shuffle("numbers")
	_, err := jobtest.Complete(ctx, b, jobtest.Feed{Spout: "numbers", Tuples: [][]any{{1}}})
	if !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "store: the database is down") {
		t.Errorf("got %v", err)
	}
}
