package drpc_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/components/drpc"
	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/topology"
)

type tally struct{ counts *topology.State[int64] }

func newTally(task topology.Task) drpc.Lookup {
	return tally{topology.NewState[int64](task, "counts")}
}

func (t tally) Update(in topology.Tuple) error {
	*t.counts.At(in)++
	return nil
}

func (t tally) Query(in topology.Tuple, out drpc.Output) error {
	if in.String("key") == "bad" {
		return errors.New("no such key")
	}
	n, _ := t.counts.Get(in)
	out.Emit(n)
	return nil
}

type totalCount struct{ sum int64 }

func (t *totalCount) Execute(in topology.Tuple, _ drpc.Output) error {
	t.sum += in.Int("count")
	return nil
}

func (t *totalCount) Finish(out drpc.Output) error {
	out.Emit(t.sum)
	return nil
}

// tallies counts the numbers below 100 by their remainder, and its function sums the counts of some remainders.
func tallies(change func(lookup *drpc.Step)) *topology.Builder {
	b := topology.New("tallies")
	b.Config.CheckpointInterval = topology.Duration(time.Hour)
	b.UseSpout("numbers", sequence.Spout{Count: new(int64(100))})
	b.BoltFunc("remainders", func(in topology.Tuple, out topology.Output) error {
		out.Emit(fmt.Sprint(in.Int("n") % 7))
		return nil
	}).Shuffle("numbers").Fields("remainder")
	lookup := drpc.Step{
		ID: "counts", Lookup: newTally, Fields: []string{"count"}, Parallelism: 3, Grouping: topology.ByFields, Key: []string{"key"},
		Updates: []topology.Input{{From: "remainders", Grouping: topology.ByFields, Fields: []string{"remainder"}}},
	}
	change(&lookup)
	drpc.Linear(b, drpc.Spout{Function: "f"},
		drpc.Step{ID: "keys", Fields: []string{"key"}, Each: func(in topology.Tuple, out drpc.Output) error {
			for key := range strings.FieldsSeq(in.String(drpc.Args)) {
				out.Emit(key)
			}
			return nil
		}},
		lookup,
		drpc.Step{ID: "total", Gather: func(topology.Task) drpc.Batch { return new(totalCount) }},
	)
	return b
}

func TestALookupAnswersFromManagedStateWithoutWaitingForACheckpoint(t *testing.T) {
	s := serve(t, tallies(func(*drpc.Step) {}))
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		got, err := s.Call(t.Context(), "f", "0 1 2 3 4 5 6")
		if got == "100" {
			break
		} else if err != nil || time.Now().After(deadline) {
			t.Fatalf("the counts sum to %q: %v", got, err)
		}
	}
	s.gives("1", "15")
	s.refuses("1 bad", types.FailedRequest, "counts: no such key")
	s.gives("2 9", "14")
	s.gives("", "0")
}

func TestAMistakenLookupIsRefused(t *testing.T) {
	for want, change := range map[string]func(*drpc.Step){
		"a Lookup needs topology.ByFields": func(s *drpc.Step) { s.Grouping, s.Key = topology.Shuffle, nil },
		"or else Lookup":                   func(s *drpc.Step) { s.Each = tally{}.Query },
		"only a step with a Lookup":        func(s *drpc.Step) { s.Each, s.Lookup = tally{}.Query, nil },
	} {
		if _, err := tallies(change).Build(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
