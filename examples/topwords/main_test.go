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

func TestWordsRollOutOfTheRanking(t *testing.T) {
	feed := jobtest.Feed{Spout: "lines", Tuples: [][]any{{"wind wind wind rain gale fog", 500}, {"rain", 3500}}}
	result, err := jobtest.Complete(t.Context(), build(time.Second), feed)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, tuple := range result.Emitted("rank") {
		var top []entry
		if err := tuple.Decode("top", &top); err != nil {
			t.Fatal(err)
		}
		got = append(got, fmt.Sprint(top))
	}
	want := slices.Concat(
		slices.Repeat([]string{"[{wind 3} {fog 1} {gale 1}]"}, 3),
		slices.Repeat([]string{"[{wind 3} {rain 2} {fog 1}]"}, 2),
		slices.Repeat([]string{"[{rain 1}]"}, 3),
	)
	if !slices.Equal(got, want) {
		t.Errorf("the rankings are %v, want %v", got, want)
	}
}

func TestTheCommonestWordComesToTheTopOnACluster(t *testing.T) {
	led := make(chan struct{}, 1)
	b := build(100 * time.Millisecond)
	b.BoltFunc("watch", func(in topology.Tuple, _ topology.Output) error {
		var top []entry
		err := in.Decode("top", &top)
		if len(top) == 3 && top[0].Word == "the" && len(led) == 0 {
			led <- struct{}{}
		}
		return err
	}).Shuffle("rank")
	if _, err := clustertest.New(t, clustertest.Config{Nodes: 1}).Submit(t.Context(), b); err != nil {
		t.Fatal(err)
	}
	select {
	case <-led:
	case <-time.After(time.Minute):
		t.Error(`"the" never led a full ranking`)
	}
}
