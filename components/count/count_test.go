package count_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/components/count"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func keyed(from, key string, fields ...string) jobtest.Option {
	return jobtest.Read(topology.Input{From: from, Grouping: topology.ByFields, Fields: strings.Fields(key)}, fields...)
}

func TestEmitsTheTotalsThatChanged(t *testing.T) {
	bolt, err := jobtest.UseBolt(count.Bolt{}, keyed("a", "word n", "n", "word"), keyed("b", "word n", "word", "other", "n"))
	if err != nil {
		t.Fatal(err)
	}
	defer bolt.Close()
	expect := func(err error, want string) {
		t.Helper()
		if got := fmt.Sprint(jobtest.Values(bolt.Take())); err != nil || got != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
	bolt.Feed(1, "x")
	bolt.Feed(2, "x")
	bolt.FeedFrom("b", "default", "x", nil, 1.0)
	expect(bolt.Advance(999*time.Millisecond), "[]")
	expect(bolt.Advance(5*time.Second), "[[x 1 2] [x 2 1]]")
	bolt.Feed(2, "x")
	expect(bolt.Flush(), "[[x 2 2]]")
	bolt.Feed(nil, "y")
	expect(bolt.Flush(), "[[y <nil> 1]]")
	expect(bolt.Flush(), "[]")

	declared := bolt.Task().Spec().Component("bolt").Declared
	if !declared.Stateful || fmt.Sprint(declared.Streams) != "[{default [word n count]}]" {
		t.Errorf("declared %+v", declared)
	}
}

func TestRefusals(t *testing.T) {
	for want, inputs := range map[string][]jobtest.Option{
		"inputs[0].grouping: a count bolt needs the fields grouping": {jobtest.From("a", "word")},
		`inputs[0].fields: a count bolt adds the field "count"`:      {keyed("a", "count", "count")},
		"inputs[1].fields: the key is":                               {keyed("a", "x y", "x", "y"), keyed("b", "y x", "x", "y")},
	} {
		if _, err := jobtest.UseBolt(count.Bolt{}, inputs...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
