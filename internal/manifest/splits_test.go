package manifest_test

import (
	"testing"

	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/topology"
)

// timedBy has a spout, a bolt that takes its times from a field, and a sink.
func timedBy(t *testing.T, field string) *topology.Spec {
	t.Helper()
	b := topology.New("timed")
	b.Config.Guarantee = topology.ExactlyOnce
	nothing := func(topology.Tuple, topology.Output) error { return nil }
	b.Spout("in", func(topology.Task) (topology.Spout, error) { return nil, nil }).Fields("line")
	b.BoltFunc("parse", nothing).Shuffle("in").Fields("sent", "received").EventTime(topology.EventTime{Field: field})
	b.BoltFunc("out", nothing).Shuffle("parse")
	built, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	return built.Spec
}

func TestTheTimesOfASourceAreKeptOnlyForTheSameInput(t *testing.T) {
	saved := manifest.Saved{Spec: timedBy(t, "received"), Checkpoint: &manifest.Checkpoint{Shards: []manifest.Shard{{
		Times: []manifest.SourceTimes{{Component: "parse"}},
	}}}}
	for _, c := range []struct {
		field string
		drop  []string
		want  int
	}{
		{"received", nil, 1},
		{"received", []string{"out"}, 1},
		{"received", []string{"parse"}, 0},
		{"received", []string{"in"}, 0},
		{"sent", nil, 0},
	} {
		kept, err := saved.For(timedBy(t, c.field), c.drop)
		if err != nil {
			t.Fatal(err)
		}
		if got := len(kept.Checkpoint.Shards[0].Times); got != c.want {
			t.Errorf("by %s, without %q: %d sources have times, want %d", c.field, c.drop, got, c.want)
		}
	}
}
