package main

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/galestream/gale/job/clustertest"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func TestAWordRollsOutOfTheWindow(t *testing.T) {
	bolt, err := jobtest.Bolt(openWindow, jobtest.From("split", "word"), jobtest.Fields("word", "count"), jobtest.Tick(time.Second))
	if err != nil {
		t.Fatal(err)
	}
	defer bolt.Close()
	for _, pause := range []time.Duration{2 * time.Second, time.Minute} {
		bolt.Feed("wind")
		if err := bolt.Advance(pause); err != nil {
			t.Fatal(err)
		}
	}
	want := "[[wind 1] [wind 1] [wind 2] [wind 2] [wind 2] [wind 1] [wind 1] [wind 0]]"
	if got := fmt.Sprint(jobtest.Values(bolt.Take())); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTheRankingsAreMerged(t *testing.T) {
	feed := jobtest.Feed{Spout: "lines"}
	for _, line := range lines {
		feed.Tuples = append(feed.Tuples, []any{line})
	}
	result, err := jobtest.Complete(t.Context(), build(time.Hour), feed)
	if err != nil {
		t.Fatal(err)
	}
	var got []entry
	for _, tuple := range result.Emitted("merge") {
		if err := tuple.Decode("top", &got); err != nil {
			t.Fatal(err)
		}
	}
	if want := []entry{{"the", 5}, {"wind", 3}, {"a", 2}}; !slices.Equal(got, want) {
		t.Errorf("the top words are %v, want %v", got, want)
	}
}

func TestTicksBringTheCommonestWordToTheTop(t *testing.T) {
	led := make(chan struct{}, 1)
	b := build(100 * time.Millisecond)
	b.BoltFunc("watch", func(in topology.Tuple, _ topology.Output) error {
		var top []entry
		err := in.Decode("top", &top)
		if len(top) == topN && top[0].Word == "the" && len(led) == 0 {
			led <- struct{}{}
		}
		return err
	}).Shuffle("merge")
	if _, err := clustertest.New(t, clustertest.Config{Nodes: 1}).Submit(t.Context(), b); err != nil {
		t.Fatal(err)
	}
	select {
	case <-led:
	case <-time.After(time.Minute):
		t.Error(`"the" never led a full ranking`)
	}
}
