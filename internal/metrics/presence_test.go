package metrics_test

import (
	"maps"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/galestream/gale/internal/metrics"
)

type fields = map[string]metrics.Presence

func TestPresenceAddsUpAlikeInAnyOrder(t *testing.T) {
	notes := []fields{
		{"a": {Found: true}, "b": {}},
		{"a": {Nearest: "A", Misspelled: true}, "b": {Nearest: "far", Distance: 9}, "c": {}},
		{"b": {Nearest: "near", Distance: 1}},
		{"b": {Nearest: "close", Distance: 1}},
		nil,
	}
	want := fields{"a": {Found: true}, "b": {Nearest: "close", Distance: 1}, "c": {}}
	rapid.Check(t, func(t *rapid.T) {
		var sum metrics.Counts
		for _, noted := range rapid.Permutation(notes).Draw(t, "order") {
			sum = sum.Plus(metrics.Counts{Fields: noted})
		}
		if !maps.Equal(sum.Fields, want) {
			t.Fatalf("got %v", sum.Fields)
		}
	})
}

func TestOnlyFoundFieldsOutlastTheirTasks(t *testing.T) {
	totals := metrics.Totals{"in": {Fields: fields{"a": {Found: true}, "b": {}}}, "other": {Fields: fields{"b": {}}}}
	want := metrics.Totals{"in": {Fields: fields{"a": {Found: true}}}, "other": {}}
	if got := totals.Past(); !reflect.DeepEqual(got, want) || len(totals["in"].Fields) != 2 {
		t.Errorf("got %v from %v", got, totals)
	}
}
