package transform_test

import (
	"strings"
	"testing"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/components/internal/bolttest"
	"github.com/galestream/gale/components/transform"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func TestValuesKeepTheirKindFromBoltToBolt(t *testing.T) {
	b := topology.New("values")
	b.Spout("in", nil).Fields("line")
	b.UseBolt("parsed", transform.JSON{Fields: []string{"ts", "items"}}).Shuffle("in")
	b.UseBolt("first", transform.Map{Keep: true, Fields: []transform.Field{
		{Name: "local", Expr: `date(ts).In(timezone("Asia/Kolkata"))`}, {Name: "total", Expr: `sum(items, .price)`}, {Name: "d", Expr: `duration("1.5s")`},
	}}).Shuffle("parsed")
	b.UseBolt("kept", transform.Filter{Where: `total == 0.3 && d > duration("1s") && d > 1000000000`}).Shuffle("first")
	b.UseBolt("second", transform.Map{Fields: []transform.Field{
		{Name: "seen", Expr: `toJSON([local, local.Hour(), total, items[0].price, d.Seconds(), d / 1000000, int(d)])`},
	}}).Shuffle("kept")
	line := `{"ts":"2031-01-05T20:00:00Z","items":[{"price":0.10},{"price":0.20}]}`
	result, err := jobtest.Complete(t.Context(), b, jobtest.Feed{Spout: "in", Tuples: [][]any{{line}}})
	if err != nil {
		t.Fatal(err)
	}
	const want = `["2031-01-06T01:30:00+05:30",1,0.30,0.10,1.5,1500,1500000000]`
	if got := result.Emitted("second"); len(got) != 1 || got[0].String("seen") != want {
		t.Errorf("got %v; want %s", got, want)
	}
}

func TestATimeThatCannotBeReadOrEmittedIsABadRecord(t *testing.T) {
	d := bolttest.Open(t, transform.Map{Fields: []transform.Field{{Name: "at", Expr: "date(text, layout)"}}}, jobtest.From("a", "text", "layout"))
	wantBad(t, d, d.Feed("2031-01-05", "yyyy-MM-dd"), `write "2006-01-02"`)
	wantBad(t, d, d.Feed("09:30", "15:04"), "a time of day has no date")
}

func TestAComparisonOfKnownKindsIsRefusedAtSubmit(t *testing.T) {
	for _, c := range []struct {
		types   map[string]string
		where   string
		json    bool
		refused bool
	}{
		{where: "status == 200", refused: true},
		{where: "code in 200..299", refused: true},
		{where: "parsed == 200 && path == 1"},
		{where: "status == 200", types: map[string]string{"status": "int"}},
		{where: "status == 200", json: true},
	} {
		b := topology.New("typed")
		b.UseSpout("in", file.Spout{Path: "/in.csv", Format: file.CSV, Fields: []string{"status", "path"}, Types: c.types})
		b.UseBolt("all", transform.Filter{Where: "true"}).Shuffle("in")
		b.UseBolt("routed", transform.Route{Routes: []transform.Rule{{Stream: "none", When: "false"}}}).Shuffle("all")
		b.UseBolt("mapped", transform.Map{Keep: true, Fields: []transform.Field{
			{Name: "code", Expr: "status"}, {Name: "parsed", Expr: "int(status)"}, {Name: "path", Expr: "len(path)"},
		}}).Shuffle("routed")
		last := b.UseBolt("last", transform.Filter{Where: c.where}).Shuffle("mapped")
		if c.json {
			b.UseSpout("other", file.Spout{Path: "/in.jsonl", Format: file.JSONL, Fields: []string{"status"}})
			last.Shuffle("other")
		}
		if _, err := b.Build(); (err != nil) != c.refused || err != nil && !strings.Contains(err.Error(), "cannot compare text and a number") {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
