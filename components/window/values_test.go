package window_test

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/components/internal/bolttest"
	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

func dec(text string) value.Decimal {
	d, err := value.ParseDecimal(text)
	if err != nil {
		panic(err)
	}
	return d
}

// nine returns 09:00 UTC, and some minutes, at an offset in hours.
func nine(minutes, offset int) time.Time {
	return time.Date(2025, time.March, 1, 9, minutes, 0, 0, time.UTC).In(time.FixedZone("", offset*3600))
}

// spell writes a value so that its kind, its digits and its offset show.
func spell(v any) string {
	var parts []string
	switch v := v.(type) {
	case string:
		return fmt.Sprintf("%q", v)
	case float64:
		return fmt.Sprint(v, "f")
	case value.Decimal:
		return v.String() + "d"
	case time.Time:
		return v.Format("15:04Z07")
	case []any:
		for _, item := range v {
			parts = append(parts, spell(item))
		}
		return "[" + strings.Join(parts, " ") + "]"
	case map[string]any:
		for key, item := range v {
			parts = append(parts, key+":"+spell(item))
		}
		slices.Sort(parts)
		return "{" + strings.Join(parts, " ") + "}"
	}
	return fmt.Sprint(v)
}

// lastField spells the last field of the last result.
func lastField(d *jobtest.BoltDriver) string {
	emits := d.Take()
	last := emits[len(emits)-1].Values
	return spell(last[len(last)-1])
}

// aggregate returns the result of one window, and what was reported. The values go to two panes at random, and the
// bolt is restored from a checkpoint after each.
func aggregate(t *testing.T, random *rand.Rand, a window.Aggregate, values []any) (result string, reported error) {
	t.Helper()
	spans := []window.Span{window.Session(10 * time.Millisecond), window.Counted(int64(len(values)), int64(len(values)))}
	bolt := window.Bolt{Span: spans[random.IntN(2)].By("ts"), Aggregates: []window.Aggregate{a}}
	d := bolttest.Open(t, bolt, keyed, jobtest.Exact())
	for i, v := range values {
		must(t, d.Feed("a", 9+random.IntN(2), v).Err())
		if i < len(values)-1 {
			saved, err := d.Checkpoint()
			must(t, err)
			reported = errors.Join(reported, errors.Join(d.Reported()...))
			d = bolttest.Open(t, bolt, keyed, jobtest.Exact(), jobtest.Restored(saved))
		}
	}
	must(t, d.Finish())
	return lastField(d), errors.Join(reported, errors.Join(d.Reported()...))
}

func of(op window.Op) window.Aggregate { return window.Aggregate{Op: op, Field: "v"} }

var (
	sum, mean, least, most = of(window.Sum), of(window.Mean), of(window.Min), of(window.Max)
	commonest, largest     = of(window.Top), window.Aggregate{Op: window.Top, By: "v", N: 2}
	mostAsText             = window.Aggregate{Op: window.Max, Field: "v", Order: window.TextOrder}
)

func TestAResultHasItsDigitsWhateverTheOrderOfArrival(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, c := range []struct {
		window.Aggregate
		values []any
		want   string
		// mixed says that a mix of numbers, times and words is to be reported.
		mixed bool
	}{
		{Aggregate: sum, values: slices.Repeat([]any{dec("0.10")}, 10), want: "1.00d"},
		{Aggregate: sum, values: []any{dec("0.00"), 2}, want: "2.00d"},
		{Aggregate: sum, values: []any{dec("1.25"), dec("-1.25")}, want: "0.00d"},
		{Aggregate: sum, values: []any{dec("0.5"), -3, math.MinInt64, math.MinInt64}, want: "-18446744073709551618.5d"},
		{Aggregate: sum, values: []any{" 12.50 ", "", "  ", "3", nil, "1e2"}, want: "115.50d"},
		{Aggregate: sum, values: []any{"007", "-2"}, want: "5"},
		{Aggregate: sum, values: []any{""}, want: "<nil>"},
		{Aggregate: sum, values: []any{0.1, 0.2, dec("0.3")}, want: "0.6f"},
		{Aggregate: sum, values: []any{1e300, 1.0, -1e300}, want: "1f"},
		{Aggregate: sum, values: []any{dec("1e30"), dec("1e-30"), dec("-1e30")}, want: "0.000000000000000000000000000001d"},
		{Aggregate: sum, values: []any{dec("1e40"), dec("2e40")}, want: "3e+40d"},
		{Aggregate: sum, values: []any{dec("1e37"), dec("0.4"), dec("0.4")}, want: "10000000000000000000000000000000000001d"},
		{Aggregate: sum, values: []any{dec("1e308"), dec("1e308"), dec("-1e308")}, want: "1e+308d"},
		{Aggregate: sum, values: []any{time.Second, 500 * time.Millisecond, 0}, want: "1.5s"},
		{Aggregate: sum, values: []any{time.Duration(math.MaxInt64), time.Duration(1)}, want: "9223372036854775808"},
		{Aggregate: mean, values: []any{dec("0.1"), "0.2", "", dec("0.30")}, want: "0.2f"},
		{Aggregate: mean, values: []any{1e308, 1e308}, want: "1e+308f"},
		{Aggregate: mean, values: []any{time.Second, time.Second, time.Duration(0)}, want: "666.666667ms"},

		{Aggregate: most, values: []any{"9.50", " 100.00", "", "25.00"}, want: "100.00d"},
		{Aggregate: least, values: []any{"9.50", "100.00", "", "25.00"}, want: "9.50d"},
		{Aggregate: least, values: []any{"007", "12"}, want: `"007"`},
		{Aggregate: most, values: []any{"+14155550100", "+442071234567"}, want: `"+442071234567"`},
		{Aggregate: most, values: []any{"12e45", "1234567"}, want: `"12e45"`},
		{Aggregate: most, values: []any{"1e+05", "+5.2"}, want: "100000d"},
		{Aggregate: most, values: []any{dec("1.5"), dec("1.50"), 1.5, "1.5"}, want: "1.50d"},
		{Aggregate: least, values: []any{dec("0.00"), 0, dec("-0.00"), 1}, want: "0.00d"},
		{Aggregate: most, values: []any{dec("0.12345678901234567890123"), dec("0.12345678901234567890122")}, want: "0.12345678901234567890123d"},
		{Aggregate: most, values: []any{time.Minute, time.Second}, want: "1m0s"},
		{Aggregate: most, values: []any{nine(0, 9), nine(1, -5)}, want: "04:01-05"},
		{Aggregate: least, values: []any{nine(0, 0), nine(0, 2), nine(0, -5)}, want: "11:00+02"},
		{Aggregate: most, values: []any{"2025-03-01T10:00:00+02:00", "2025-03-01 09:00:00Z", "2025-03-01"}, want: `"2025-03-01 09:00:00Z"`},
		{Aggregate: most, values: []any{"Sat, 01 Mar 2025 09:00:00 GMT", "Mon, 03 Mar 2025 09:00:00 GMT"}, want: `"Mon, 03 Mar 2025 09:00:00 GMT"`},
		{Aggregate: least, values: []any{"10.0.0.1", "1.2.3", "09:30", "", "555-0100"}, want: `"09:30"`},
		{Aggregate: most, values: []any{"9.50", "N/A", "100.00"}, want: "100.00d", mixed: true},
		{Aggregate: least, values: []any{"-", nine(0, 1)}, want: "10:00+01", mixed: true},
		{Aggregate: mostAsText, values: []any{"1e5", "9", "1,234", "0a"}, want: `"9"`},

		{Aggregate: largest, values: []any{"9.50", "100.00", "", "25"}, want: "[{v:100.00d} {v:25}]"},
		{Aggregate: largest, values: []any{dec("1.5"), dec("1.50"), dec("1.500")}, want: "[{v:1.500d} {v:1.50d}]"},
		{Aggregate: largest, values: []any{"1", "N/A", "2"}, want: "[{v:2} {v:1}]", mixed: true},
		{Aggregate: commonest, values: []any{dec("1.5"), dec("1.50"), 1.5, dec("0.00")}, want: "[{count:3 v:1.50d} {count:1 v:0.00d}]"},
		{Aggregate: commonest, values: []any{nine(0, 0), nine(0, 2), time.Hour}, want: "[{count:2 v:11:00+02} {count:1 v:1h0m0s}]"},
		{Aggregate: commonest, values: []any{[]any{dec("1.5")}, []any{dec("2.50")}, []any{dec("2.50")}}, want: "[{count:2 v:[2.50d]} {count:1 v:[1.5d]}]"},
		{
			Aggregate: commonest, values: []any{"007", "7", "1e5", "100000", "a", "7"},
			want: `[{count:2 v:"7"} {count:1 v:"007"} {count:1 v:"100000"} {count:1 v:"1e5"} {count:1 v:"a"}]`,
		},
	} {
		for range 20 {
			random.Shuffle(len(c.values), func(i, j int) { c.values[i], c.values[j] = c.values[j], c.values[i] })
			got, reported := aggregate(t, random, c.Aggregate, c.values)
			if got != c.want || c.mixed != (reported != nil) || c.mixed && !strings.Contains(reported.Error(), `field "v" mixes`) {
				t.Errorf("the %s of %s is %s, want %s; it reported %v", c.Op, spell(c.values), got, c.want, reported)
				break
			}
		}
	}
}

func TestAnUpdateThatSetsTheOrderKeepsTheOpenWindows(t *testing.T) {
	d := bolttest.Open(t, window.Bolt{Span: tens, Aggregates: []window.Aggregate{most}}, keyed)
	must(t, d.Feed("a", 0, "Zorba").Err())
	saved, err := d.Checkpoint()
	must(t, err)
	d = bolttest.Open(t, window.Bolt{Span: tens, Aggregates: []window.Aggregate{mostAsText}}, keyed, jobtest.Restored(saved))
	must(t, d.Feed("a", 1, "1984").Err())
	must(t, d.Finish())
	if got := lastField(d); got != `"Zorba"` {
		t.Errorf("the max is %s", got)
	}
}

func TestTopListsAFieldAsItCame(t *testing.T) {
	d := bolttest.Open(t, window.Bolt{Span: tens, Aggregates: []window.Aggregate{{Op: window.Top, Field: "v", By: "ts"}}}, keyed, jobtest.Exact())
	for ts, v := range []any{"1e5", " 7", dec("2.50"), nine(0, 2), map[string]any{"p": dec("1.10")}, nil, true} {
		must(t, d.Feed("a", ts, v).Err())
	}
	must(t, d.Finish())
	want := `[{ts:6 v:true} {ts:5 v:<nil>} {ts:4 v:{p:1.10d}} {ts:3 v:11:00+02} {ts:2 v:2.50d} {ts:1 v:" 7"} {ts:0 v:"1e5"}]`
	if got := lastField(d); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestSumsAndMeansAgreeWithFractions(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 150 {
		var values []any
		exact, spread := new(big.Rat), []int{3, 15, 200}[random.IntN(3)]
		for range 1 + random.IntN(8) {
			d := dec(fmt.Sprint(random.Int64()>>random.IntN(63)*int64(1-2*random.IntN(2)), "e", random.IntN(2*spread)-spread))
			values = append(values, d)
			exact.Add(exact, d.Rat())
		}
		got, _ := aggregate(t, random, sum, values)
		slices.Reverse(values)
		again, _ := aggregate(t, random, sum, values)
		off := new(big.Rat).Sub(dec(strings.TrimSuffix(got, "d")).Rat(), exact)
		allowed := new(big.Rat).Mul(exact, dec("5e-38").Rat())
		if got != again || off.Abs(off).Cmp(allowed.Abs(allowed)) > 0 || spread == 3 && off.Sign() != 0 {
			t.Fatalf("the sum of %v is %s or %s, want %s", values, got, again, exact.FloatString(spread))
		}
		nearest, _ := exact.Quo(exact, big.NewRat(int64(len(values)), 1)).Float64()
		if got, _ := aggregate(t, random, mean, values); got != spell(nearest) {
			t.Fatalf("the mean of %v is %s, want %v", values, got, nearest)
		}
	}
}

func TestTextThatWouldGiveAWrongResultIsRefused(t *testing.T) {
	refused := map[string]string{"03/01/2025": "date(", "1.3.2025 09:00": "date(", "0." + strings.Repeat("3", 40): "float"}
	for _, text := range []string{"1,234.50", "1,5", "1.234,50", "1 234", "1\u00a0234,5", "1'234.50", "12,34,567", "$5.00", "-$5", "5 €", "12%", "(12.50)", "12.50-", "−3"} {
		refused[text] = "decimal_comma"
	}
	for _, a := range []window.Aggregate{sum, mean, least, most, largest} {
		d := bolttest.Open(t, window.Bolt{Span: tens, Aggregates: []window.Aggregate{a}}, keyed)
		for text, remedy := range refused {
			if err := d.Feed("a", 0, text).Err(); !topology.IsBadRecord(err) || !strings.Contains(err.Error(), remedy) || !strings.Contains(err.Error(), `"v"`) {
				t.Errorf("%s of %q: got %v, want a bad record that mentions %s", a.Op, text, err, remedy)
			}
		}
	}
}

// tapped lets a test call the bolt that it wraps, with a task's own state.
type tapped struct {
	topology.BoltType
	execute func(inner topology.Bolt, in topology.Tuple, out topology.Output) error
}

func (b tapped) OpenBolt(task topology.Task) (topology.Bolt, error) {
	inner, err := b.BoltType.OpenBolt(task)
	return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error { return b.execute(inner, in, out) }), err
}

func TestNoAggregateAllocatesForATimeOrADecimal(t *testing.T) {
	const tuples = 300
	for name, c := range map[string]struct {
		value      func(n int) any
		aggregates []window.Aggregate
	}{
		"decimals": {func(n int) any { return value.NewDecimal(math.MaxInt64-tuples+int64(n), 2) }, []window.Aggregate{sum, mean, least, most, largest}},
		"text":     {func(n int) any { return fmt.Sprint(n, ".50") }, []window.Aggregate{sum, mean, least, most, largest}},
		"times":    {func(n int) any { return nine(n, 2) }, []window.Aggregate{least, most, largest}},
		"repeats":  {func(n int) any { return []any{nine(0, n%3), value.NewDecimal(150, 2)}[n%2] }, []window.Aggregate{commonest}},
	} {
		for _, a := range c.aggregates {
			var kept []topology.Tuple
			d := bolttest.Open(t, tapped{window.Bolt{Span: tens, Aggregates: []window.Aggregate{a}}, func(inner topology.Bolt, in topology.Tuple, out topology.Output) error {
				kept = append(kept, in.Clone())
				if len(kept) < tuples {
					return nil
				}
				allocations := testing.AllocsPerRun(tuples-1, func() {
					must(t, inner.Execute(kept[0], out))
					kept = kept[1:]
				})
				if allocations > 0 {
					t.Errorf("%s of %s allocates %v times for each tuple", a.Op, name, allocations)
				}
				return nil
			}}, keyed)
			for n := range tuples {
				must(t, d.Feed("a", nine(0, 1), c.value(n)).Err())
			}
		}
	}
}
