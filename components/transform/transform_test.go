package transform_test

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/components/internal/bolttest"
	"github.com/galestream/gale/components/transform"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

const largest = uint64(math.MaxUint64)

// wantEmit checks that an input was acked and gave one tuple.
func wantEmit(t *testing.T, d *jobtest.BoltDriver, in *jobtest.Input, stream string, values ...any) {
	t.Helper()
	emits := d.Take()
	if in.Err() != nil || len(emits) != 1 || emits[0].Stream != stream || !reflect.DeepEqual(emits[0].Values, values) {
		t.Errorf("got %+v and the error %v; want %v on %s", emits, in.Err(), values, stream)
	}
}

func wantBad(t *testing.T, d *jobtest.BoltDriver, in *jobtest.Input, text string) {
	t.Helper()
	if emits := d.Take(); len(emits) > 0 || !topology.IsBadRecord(in.Err()) || !strings.Contains(in.Err().Error(), text) {
		t.Errorf("got %+v and the error %v; want a bad record with %q", emits, in.Err(), text)
	}
}

func TestFilterReadsInputsWithDifferentFields(t *testing.T) {
	d := bolttest.Open(t, transform.Filter{Where: "id > 9007199254740992"}, jobtest.From("a", "id", "blob"), jobtest.From("b", "name", "id"))
	wantEmit(t, d, d.FeedFrom("a", "default", largest, []byte{0xff}), "default", largest, []byte{0xff}, nil)
	wantEmit(t, d, d.FeedFrom("b", "default", "x", 1<<53+1), "default", int64(1<<53+1), nil, "x")
	wantBad(t, d, d.Feed(nil, nil), `at column 4 of "id > 9007199254740992": cannot compare nil and an integer`)
	if err := d.Feed(1<<53, nil).Err(); err != nil || len(d.Take()) > 0 || d.Task().Counter("dropped").Value() != 1 {
		t.Errorf("the tuple was not dropped and counted: %v", err)
	}
	d = bolttest.Open(t, transform.Filter{Where: "ok"}, jobtest.From("a", "ok"))
	wantBad(t, d, d.Feed("yes"), "must give true or false, but this gave text")
}

func TestMapOrdersItsFields(t *testing.T) {
	computed := []transform.Field{{Name: "n", Expr: "n + 1"}, {Name: "was", Expr: "n"}, {Name: "user id"}}
	from := jobtest.From("a", "n", "user id", "secret", "at")
	at := time.Date(2030, 1, 1, 0, 0, 0, 1, time.UTC)
	for _, c := range []struct {
		bolt transform.Map
		want []any
	}{
		{transform.Map{Fields: computed}, []any{largest, largest - 1, "u"}},
		{transform.Map{Fields: computed, Keep: true}, []any{"s", at, largest, largest - 1, "u"}},
		{transform.Map{Fields: computed, Drop: []string{"secret"}}, []any{at, largest, largest - 1, "u"}},
	} {
		d := bolttest.Open(t, c.bolt, from)
		wantBad(t, d, d.Feed(largest, "u", "s", at), `field "n": at column 3 of "n + 1": 18446744073709551615 + 1 does not fit`)
		wantEmit(t, d, d.Feed(largest-1, "u", "s", at), "default", c.want...)
	}
}

func TestAResultThatCannotBeEmittedIsABadRecord(t *testing.T) {
	fields := []transform.Field{{Name: "copy", Expr: `s == "zone" ? timezone("UTC") : s`}}
	d := bolttest.Open(t, transform.Map{Fields: fields, Keep: true}, jobtest.From("a", "s"))
	wantBad(t, d, d.Feed("zone"), `cannot emit field "copy"`)
	wantBad(t, d, d.Feed(strings.Repeat("x", 5<<20)), "the limit is")
	wantEmit(t, d, d.Feed("x"), "default", "x", "x")

	d = bolttest.Open(t, transform.JSON{Fields: []string{"a"}, Keep: true}, jobtest.From("a", "s"))
	wantBad(t, d, d.Feed(`{"a":"`+strings.Repeat("x", 5<<20)+`"}`), "the limit is")
}

func TestRouteTakesTheFirstMatchAndLosesNothingUnnoticed(t *testing.T) {
	route := transform.Route{Routes: []transform.Rule{{Stream: "high", When: "n > 10"}, {Stream: "low", When: "n > 1"}, {Stream: "high", When: "n < 0"}}}
	d := bolttest.Open(t, bolttest.ReadOn(route, "high"), jobtest.From("a", "n"))
	wantEmit(t, d, d.Feed(11), "high", int64(11))
	wantEmit(t, d, d.Feed(-1), "high", int64(-1))
	wantEmit(t, d, d.Feed(2), "low", int64(2))
	wantBad(t, d, d.Feed(0), "no route matches")
	wantBad(t, d, d.Feed("x"), `"n > 10"`)
	if dropped := d.Task().Counter("dropped").Value(); dropped != 1 {
		t.Errorf("%d tuples count as dropped; want the one on the stream that nothing reads", dropped)
	}
	d = bolttest.Open(t, bolttest.ReadOn(route, "default"), jobtest.From("a", "n"))
	wantEmit(t, d, d.Feed(0), "default", int64(0))
}

func TestJSONParsesTextAndBytes(t *testing.T) {
	d := bolttest.Open(t, transform.JSON{Field: "value", Fields: []string{"id", "user.name", "tags"}, Drop: []string{"value"}}, jobtest.From("a", "key", "value"))
	wantEmit(t, d, d.Feed("k", `{"id":18446744073709551615,"user":{"name":"Åsa"}}`), "default", "k", largest, "Åsa", nil)
	wantEmit(t, d, d.Feed("k", []byte(`{"id":1.5,"tags":[-1,{"a":null}]}`)), "default", "k", 1.5, nil, []any{int64(-1), map[string]any{"a": nil}})
	wantBad(t, d, d.Feed("k", `{"id":x}`), "invalid JSON at byte 7")
	wantBad(t, d, d.Feed("k", nil), `field "value" holds <nil>, not text`)
}

func TestExtractTypesItsGroups(t *testing.T) {
	extract := transform.Extract{
		Pattern: `^(?:(?P<who>\w+)|"(?P<who>[^"]*)") (?P<n>\S*)(?: (?P<f>\S+) (?P<ok>\S+) (?P<at>\S+))?$`,
		Types:   map[string]transform.Type{"who": transform.Text, "n": transform.Int, "f": transform.Float, "ok": transform.Bool, "at": transform.Time},
	}
	d := bolttest.Open(t, extract, jobtest.From("a", "line"))
	wantEmit(t, d, d.Feed("al 18446744073709551615 0.5 true 2030-01-01T01:00:00+01:00"), "default", "al", largest, 0.5, true, time.Date(2030, 1, 1, 1, 0, 0, 0, time.FixedZone("", 3600)))
	wantEmit(t, d, d.Feed(`"" `), "default", "", nil, nil, nil, nil)
	wantBad(t, d, d.Feed("al 1x"), `group "n": "1x" is not a number`)
	wantBad(t, d, d.Feed("al 1 NaN true x"), `group "f": "NaN" is not a number`)
	wantBad(t, d, d.Feed("?"), "does not match")
	d = bolttest.Open(t, bolttest.ReadOn(extract, transform.UnmatchedStream), jobtest.From("a", "line"))
	wantEmit(t, d, d.Feed("?"), transform.UnmatchedStream, "?")
}

func TestFaultsHaveTheirPath(t *testing.T) {
	sources := []topology.Source{{Input: topology.Input{From: "a"}, Available: []string{"n"}}}
	for want, bolt := range map[string]topology.BoltType{
		"with.where: an expression is required":        transform.Filter{},
		`with.where: in "len(n)": a condition must`:    transform.Filter{Where: "len(n)"},
		"with.fields: a map bolt needs":                transform.Map{Keep: true},
		"with.fields[1].expr: at column 5":             transform.Map{Fields: []transform.Field{{Name: "n"}, {Name: "m", Expr: "n + m"}}},
		`with.fields[1].name: the field "n" is listed`: transform.Map{Fields: []transform.Field{{Name: "n"}, {Name: "n"}}},
		`with.fields[0].name: "m" needs an expr`:       transform.Map{Fields: []transform.Field{{Name: "m"}}},
		`with.drop[0]: unknown field "m"`:              transform.Map{Drop: []string{"m"}},
		"with.routes: a route bolt needs":              transform.Route{},
		"with.routes[0].stream: ":                      transform.Route{Routes: []transform.Rule{{When: "true"}}},
		"with.routes[0].when: at column 3":             transform.Route{Routes: []transform.Rule{{Stream: "s", When: "n = 1"}}},
		"with.fields: list the fields":                 transform.JSON{},
		`with.field: unknown field "m"`:                transform.JSON{Field: "m", Fields: []string{"a"}},
		"with.pattern: error parsing regexp":           transform.Extract{Pattern: "("},
		"with.pattern: an extract bolt needs":          transform.Extract{Pattern: "(a)"},
		`with.types: unknown group "b"`:                transform.Extract{Pattern: "(?P<a>.)", Types: map[string]transform.Type{"b": transform.Int}},
		`with.types.a: unknown type "long"`:            transform.Extract{Pattern: "(?P<a>.)", Types: map[string]transform.Type{"a": "long"}},
	} {
		_, err := bolt.Declare(sources)
		if fault, ok := errors.AsType[*topology.SpecError](err); !ok || !strings.HasPrefix(fault.Error(), want) {
			t.Errorf("%+v gave %v; want %s", bolt, err, want)
		}
	}
}

func ExampleMap() {
	d, err := jobtest.UseBolt(transform.Map{Fields: []transform.Field{
		{Name: "order"},
		{Name: "cents", Expr: "price * (quantity ?? 1)"},
	}}, jobtest.From("orders", "order", "price", "quantity"))
	if err != nil {
		fmt.Println(err)
		return
	}
	defer d.Close()
	d.Feed("a-1", 250, 3)
	d.Feed("a-2", 999, nil)
	fmt.Println(jobtest.Values(d.Take()))
	// Output: [[a-1 750] [a-2 999]]
}
