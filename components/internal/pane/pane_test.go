package pane_test

import (
	"slices"
	"testing"

	"github.com/galestream/gale/components/internal/bolttest"
	"github.com/galestream/gale/components/internal/pane"
	"github.com/galestream/gale/topology"
)

// The names are those in the segments of ../../window/testdata, which a release stored.
func TestStateNamesAreThoseThatAReleaseStored(t *testing.T) {
	var task topology.Task
	open := openFunc(func(opened topology.Task) { task = opened })
	bolttest.Open(t, open, bolttest.Keyed("in", "ts"))
	input, err := pane.InputOf(topology.Source{Available: []string{"ts"}}, "time", "ts")
	if err != nil {
		t.Fatal(err)
	}
	inputs, hour := []pane.Input{input}, pane.Grid{Size: 3600_000, Slide: 3600_000}
	tumbling := pane.NewIntake(task, inputs, hour, pane.Number(0), pane.Number(0))
	counted := pane.NewIntake(task, inputs, pane.Grid{Size: 3, Slide: 3}, pane.Number(0), pane.Number(3))
	join := pane.NewIntake(task, inputs, hour, pane.List("rate", "price", "text", "n", "ts"), pane.List("rate", "name", "ts"))
	for want, got := range map[string]string{
		"ends-eabcea5d":           tumbling.StateName("ends"),
		"sum-1df13fbb-eabcea5d":   tumbling.StateName(pane.StateName("sum", "price", "", "10")),
		"top-44d5a9d8-eabcea5d":   tumbling.StateName(pane.StateName("top", "n", "price", "2")),
		"count-4755d3f2-183c937e": counted.StateName(pane.StateName("count", "", "", "10")),
		"left-743b9580":           join.StateName("left"),
	} {
		if got != want || !pane.IsStateName(got) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

type openFunc func(topology.Task)

func (openFunc) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Declaration{}, nil
}

func (f openFunc) OpenBolt(task topology.Task) (topology.Bolt, error) {
	f(task)
	return topology.BoltFunc(func(topology.Tuple, topology.Output) error { return nil }), nil
}

func TestAGridGivesTheOpenWindowsOfEachTime(t *testing.T) {
	for size := int64(1); size <= 7; size++ {
		for slide := int64(1); slide <= size; slide++ {
			g := pane.Grid{Size: size, Slide: slide}
			for at := int64(-12); at <= 12; at++ {
				for now := at - 10; now <= at+10; now++ {
					var got []int64
					for start, end, ok := g.Next(g.Pane(at), now); ok; start, end, ok = g.Next(g.Pane(at), end) {
						got = append(got, start)
					}
					want := bolttest.Starts(at, now, size, slide)
					if !slices.Equal(got, want) || g.IsLate(at, now) != (len(want) == 0) {
						t.Fatalf("%+v at %d, with the time at %d: got %v, want %v", g, at, now, got, want)
					}
				}
			}
		}
	}
}
