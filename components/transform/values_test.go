package transform_test

import (
	"testing"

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
