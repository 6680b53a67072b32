package main

import (
	"testing"

	"github.com/galestream/gale/job/jobtest"
)

func TestItLearnsTheRule(t *testing.T) {
	result, err := jobtest.Complete(t.Context(), build(1, 5000))
	if err != nil {
		t.Fatal(err)
	}
	if n := len(result.EmittedOn("model", "answer")); n != 1000 {
		t.Errorf("%d of 1000 queries were answered", n)
	}
	if accuracy := result.Counts["score"].Gauges["accuracy"]; accuracy < 0.95 {
		t.Errorf("the accuracy is %v", accuracy)
	}
	if result.Counts["model"].Counters["corrections"] == 0 {
		t.Error("no correction was counted")
	}
}

func TestItLearnsOnlyFromTheTrainingStream(t *testing.T) {
	p := point{1, 1}
	query := jobtest.Feed{Spout: "points", Stream: "query", Tuples: [][]any{{p}, {p}, {p}}}
	train := jobtest.Feed{Spout: "points", Stream: "train", Tuples: [][]any{{p, true}}}
	result, err := jobtest.Complete(t.Context(), build(1, 0), query, train, query)
	if err != nil {
		t.Fatal(err)
	}
	answers := map[bool]int{}
	for _, answer := range result.EmittedOn("model", "answer") {
		answers[answer.Bool("label")]++
	}
	if answers[false] != 3 || answers[true] != 3 {
		t.Errorf("the answers are %v, want three of each", answers)
	}
}
