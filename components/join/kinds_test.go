package join_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/components/internal/bolttest"
	"github.com/galestream/gale/components/join"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

var hourly = join.Bolt{Size: topology.Duration(time.Hour), Time: "ts"}

func mentions(err error, parts ...string) bool {
	return err != nil && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(err.Error(), part) })
}

func TestAJoinOfDifferentKindsFailsAtTheEndOfItsInput(t *testing.T) {
	noon := time.Date(2025, time.March, 1, 12, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		lefts, rights []any
		// fails and reports are what the join is to say.
		fails, reports string
		pairs          int
	}{
		"one row each":          {lefts: []any{"1"}, rights: []any{1}, fails: `holds text (such as "1"), but field "order" of payments holds numbers (such as 1)`},
		"one key":               {lefts: []any{1, 1, 1}, rights: []any{"1", "1"}, fails: "holds numbers"},
		"text and times":        {lefts: []any{"2025-03-01T12:00:00Z"}, rights: []any{noon}, fails: "holds times"},
		"booleans and text":     {lefts: []any{true, false}, rights: []any{"true"}, fails: "holds booleans"},
		"text and bytes":        {lefts: []any{"a"}, rights: []any{[]byte("a")}, fails: "holds bytes"},
		"nil on both":           {lefts: []any{"1", nil, nil}, rights: []any{nil, nil, 1}, fails: "holds text"},
		"a stray hides nothing": {lefts: []any{"1", "2", "3", 5}, rights: []any{1, 2, 3, 4}, fails: "holds text"},
		"nor does a filler":     {lefts: []any{"1", "2"}, rights: []any{1, 2, "n/a", "n/a"}, fails: "holds text"},
		"a stray matches":       {lefts: []any{1, 2, "a"}, rights: []any{"a"}, reports: "holds numbers", pairs: 1},
		"one member of many":    {lefts: []any{"guest-1", "guest-2", 4}, rights: []any{1, 2, 3, 4}, reports: "holds text", pairs: 1},
		"a stray comes first":   {lefts: []any{"9", 1, 2}, rights: []any{1, 2}, reports: `text (such as "9")`, pairs: 2},
		"a stray on the right":  {lefts: []any{"a"}, rights: []any{7, "a"}, reports: "numbers (such as 7)", pairs: 1},
		"both are mixed":        {lefts: []any{1, 2, "a", "b"}, rights: []any{"a", "c", 2, 3}, pairs: 2},
		"numbers of any kind":   {lefts: []any{value.NewDecimal(150, 2), value.NewDecimal(20, 1)}, rights: []any{1.5, 2}, pairs: 2},
		"only nil or blank":     {lefts: []any{nil, "", " "}, rights: []any{1, 2}},
		"an empty side":         {rights: []any{1, "a"}},
	} {
		for _, tasks := range []int{1, 8} {
			t.Run(fmt.Sprint(name, " on ", tasks), func(t *testing.T) {
				t.Parallel()
				b := topology.New("kinds")
				b.Spout("orders", nil).Fields("shop", "id", "ts").EventTime(topology.EventTime{Field: "ts"})
				b.Spout("payments", nil).Fields("store", "order", "ts").EventTime(topology.EventTime{Field: "ts"})
				b.UseBolt("paid", hourly).ByFields("orders", "shop", "id").ByFields("payments", "store", "order").Parallelism(tasks)
				feeds := []jobtest.Feed{{Spout: "orders"}, {Spout: "payments"}}
				for side, keys := range [][]any{c.lefts, c.rights} {
					for _, key := range keys {
						feeds[side].Tuples = append(feeds[side].Tuples, []any{"north", key, noon})
					}
				}
				result, err := jobtest.Complete(t.Context(), b, feeds...)
				if c.fails != "" {
					if !mentions(err, c.fails, `"id" of orders`, `"order" of payments`, "types") {
						t.Errorf("got %v, want a failure with %s", err, c.fails)
					}
					return
				}
				reported := strings.Join(result.Errors, "\n")
				if err != nil || len(result.Emitted("paid")) != c.pairs || !strings.Contains(reported, c.reports) || c.reports == "" && reported != "" {
					t.Errorf("got %d pairs, the error %v and the reports %q", len(result.Emitted("paid")), err, reported)
				}
			})
		}
	}
}

// openIn opens a task that shares what it has seen with the others of a run, as a restarted one does.
func openIn(t *testing.T, run *jobtest.Run, options ...jobtest.Option) *jobtest.BoltDriver {
	return bolttest.Open(t, hourly, append(options, bolttest.Keyed("l", "id", "ts"), bolttest.Keyed("r", "ref", "ts"), jobtest.In(run))...)
}

func feed(t *testing.T, d *jobtest.BoltDriver, from string, keys ...any) {
	t.Helper()
	for _, key := range keys {
		if err := d.FeedFrom(from, topology.DefaultStream, key, 0).Err(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAnEndlessJoinOfDifferentKindsFailsAndCanBeMended(t *testing.T) {
	t.Parallel()
	run := jobtest.NewRun()
	d := openIn(t, run)
	feed(t, d, "l", "1", "2")
	feed(t, d, "r", 1, 2)
	if err := d.AwaitReport(); !topology.IsFatal(err) || !mentions(err, `"id"`, `"ref"`, "types") {
		t.Fatalf("got %v, want a failure", err)
	}
	if err := openIn(t, run).Finish(); !topology.IsFatal(err) {
		t.Fatalf("a restart with no more input ended with %v", err)
	}
	d = openIn(t, run)
	feed(t, d, "r", "3", "4")
	feed(t, d, "l", "3")
	if err := cmp.Or(d.Finish(), cmp.Or(d.Reported()...)); err != nil || len(d.Take()) != 1 {
		t.Errorf("the mended input ended with %v", err)
	}
}

func TestAStrayThatComesFirstIsOnlyReportedEvenIfItIsReplayed(t *testing.T) {
	t.Parallel()
	run := jobtest.NewRun()
	d := openIn(t, run)
	feed(t, d, "l", "1")
	feed(t, d, "r", 1, 2)
	if err := d.AwaitReport(); topology.IsFatal(err) || !mentions(err, "some keys") {
		t.Fatalf("got %v, want a report", err)
	}
	d = openIn(t, run)
	feed(t, d, "l", "1", 2)
	feed(t, d, "r", 1, 2)
	if err := d.Finish(); err != nil || len(d.Take()) != 1 {
		t.Errorf("it ended with %v", err)
	}
}

func TestAFillerThatComesFirstIsOnlyReportedInEachRunThatHasIt(t *testing.T) {
	t.Parallel()
	run := jobtest.NewRun()
	for range 2 {
		d := openIn(t, run)
		feed(t, d, "l", "anonymous", "anonymous", "anonymous")
		feed(t, d, "r", 1, 2)
		if err := d.AwaitReport(); topology.IsFatal(err) || !mentions(err, "some keys") {
			t.Fatalf("got %v, want a report", err)
		}
	}
}

func TestKeysThatChangeTheirKindAreReportedInEachRunThatHasThem(t *testing.T) {
	run := jobtest.NewRun()
	for i, lefts := range [][]any{{1, 2}, {"1", "2"}, {"1", "2"}, {1, 2}} {
		d := openIn(t, run)
		feed(t, d, "l", lefts...)
		feed(t, d, "r", 1, 2)
		err := d.Finish()
		if pairs := len(d.Take()); err != nil || (pairs == 0) != mentions(cmp.Or(d.Reported()...), "some keys") {
			t.Errorf("run %d has %d pairs, the error %v and the reports %v", i, pairs, err, d.Reported())
		}
	}
}

func TestASideIsRememberedAcrossARestart(t *testing.T) {
	run := jobtest.NewRun()
	d := openIn(t, run)
	feed(t, d, "l", "1")
	open, err := d.Checkpoint()
	if err := cmp.Or(err, d.Finish()); err != nil {
		t.Fatal(err)
	}
	for what, d := range map[string]*jobtest.BoltDriver{
		"whose windows have closed": openIn(t, run),
		"that is only in the state": openIn(t, jobtest.NewRun(), jobtest.Restored(open)),
	} {
		feed(t, d, "r", 1)
		if err := d.Finish(); !topology.IsFatal(err) {
			t.Errorf("a side %s: got %v, want a failure", what, err)
		}
	}
}

func TestASideThatIsOnlyInTheStateFailsAnEndlessJoinOnceItsWindowCloses(t *testing.T) {
	t.Parallel()
	d := openIn(t, jobtest.NewRun())
	feed(t, d, "l", "1", "2")
	later := time.Hour.Milliseconds()
	for _, key := range []string{"3", "4", "5"} {
		must(t, d.FeedFrom("l", topology.DefaultStream, key, later).Err())
	}
	must(t, d.SetWatermark(time.UnixMilli(later)))
	open, err := d.Checkpoint()
	must(t, err)

	d = openIn(t, jobtest.NewRun(), jobtest.Restored(open))
	for _, key := range []int{1, 2} {
		must(t, d.FeedFrom("r", topology.DefaultStream, key, later).Err())
	}
	must(t, d.SetWatermark(time.UnixMilli(2*later)))
	if err := d.AwaitReport(); !topology.IsFatal(err) {
		t.Errorf("got %v, want a failure", err)
	}
}

func TestKindsThatAreKnownAtSubmitAreRefusedThen(t *testing.T) {
	for _, c := range []struct {
		csv, json map[string]string
		zone      string
		refusal   string
	}{
		{},
		{json: map[string]string{"ref": "text"}},
		{csv: map[string]string{"id": "int"}, json: map[string]string{"ref": "decimal"}},
		{json: map[string]string{"ref": "time"}, zone: "Europe/Paris"},
		{json: map[string]string{"ref": "int"}, refusal: `field "id" of l holds text, but field "ref" of r holds numbers`},
		{json: map[string]string{"ref": "text"}, zone: "Europe/Paris", refusal: `field "id" of l holds times`},
	} {
		b := topology.New("typed")
		b.UseSpout("l", file.Spout{Path: "/in.csv", Format: file.CSV, Fields: []string{"id"}, Types: c.csv}).EventTime(topology.EventTime{Field: "id", Zone: c.zone})
		b.UseSpout("r", file.Spout{Path: "/in.jsonl", Format: file.JSONL, Fields: []string{"ref"}, Types: c.json})
		b.UseBolt("join", join.Bolt{Size: hourly.Size}).ByFields("l", "id").ByFields("r", "ref")
		top, err := b.Build()
		if err == nil && top.Spec.Spouts[0].Declared.Types != nil {
			t.Error("the spec keeps the types, so it differs from its stored form")
		}
		if (err != nil) != (c.refusal != "") || err != nil && !mentions(err, c.refusal, "inputs[1].fields[0]", "types") {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
