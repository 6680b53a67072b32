package topology_test

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"pgregory.net/rapid"

	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

func decimal(text string) value.Decimal {
	d, err := value.ParseDecimal(text)
	if err != nil {
		panic(err)
	}
	return d
}

type payment struct {
	Amount value.Decimal
	At     time.Time
}

type ledger struct {
	payment
	Pair     [2]payment
	List     []payment
	Times    []time.Time
	ByTime   map[time.Time]value.Decimal
	ByAmount map[value.Decimal]time.Time
	Amount2  *value.Decimal
	At2      *time.Time
	None     *time.Time
}

func ledgerOf(p payment, key time.Time) ledger {
	return ledger{
		p, [2]payment{p}, []payment{p}, []time.Time{p.At}, map[time.Time]value.Decimal{key: p.Amount},
		map[value.Decimal]time.Time{p.Amount: p.At}, &p.Amount, &p.At, nil,
	}
}

// money encodes itself as a decimal.
type money struct{ amount value.Decimal }

func (m money) EncodeMsgpack(enc *msgpack.Encoder) error  { return enc.Encode(m.amount) }
func (m *money) DecodeMsgpack(dec *msgpack.Decoder) error { return dec.Decode(&m.amount) }

func drawPayment(t *rapid.T) (given, stored payment) {
	paris, _ := value.Zone("Europe/Paris")
	zone := rapid.SampledFrom([]*time.Location{time.UTC, time.Local, paris, time.FixedZone("NPT", 20700)}).Draw(t, "zone")
	given.At = time.Unix(rapid.Int64Range(0, 1<<35).Draw(t, "seconds"), rapid.Int64Range(0, 1e9-1).Draw(t, "nanos")).In(zone)
	if rapid.Bool().Draw(t, "monotonic") {
		given.At = time.Now()
	}
	given.Amount = decimal(rapid.StringMatching(`-?[0-9]{1,19}\.[0-9]{1,19}`).Draw(t, "amount"))
	return given, payment{given.Amount, given.At.Round(0).In(value.FixedZone(value.Offset(given.At)))}
}

// checkComesBack checks a State and a Table after the call that set a value, after one that failed, and after a restore.
func checkComesBack[V any](t *rapid.T, given, want V) {
	var got []V
	open := func(task topology.Task) (topology.Bolt, error) {
		state, table := topology.NewState[V](task, "state"), topology.NewTable[int, V](task, "table")
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			switch in.String("body") {
			case "set":
				*state.At(in) = given
				table.Set(in, 1, given)
			case "fail":
				state.Set(in, *new(V))
				table.Set(in, 1, *new(V))
				return errors.New("it failed")
			default:
				got = append(got, *state.At(in), *table.At(in, 1))
			}
			return nil
		}), nil
	}
	d, err := jobtest.Bolt(open, withBody...)
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []string{"set", "read", "fail", "read"} {
		d.Feed("a", step)
	}
	saved, err := d.Checkpoint()
	if err == nil {
		d, err = jobtest.Bolt(open, append(slices.Clone(withBody), jobtest.Restored(saved))...)
	}
	if err != nil {
		t.Fatal(err)
	}
	d.Feed("a", "read")
	if !reflect.DeepEqual(got, slices.Repeat([]V{want}, 6)) {
		t.Fatalf("%v comes back as %v", want, got)
	}
}

func TestDecimalsAndTimesAreTheSameBeforeARestoreAsAfterIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		given, stored := drawPayment(t)
		checkComesBack(t, given.Amount, stored.Amount)
		checkComesBack(t, given.At, stored.At)
		checkComesBack(t, given, stored)
		checkComesBack(t, ledgerOf(given, given.At.UTC()), ledgerOf(stored, stored.At.UTC()))
		checkComesBack(t, money{given.Amount}, money{stored.Amount})
		checkComesBack(t, payment{}, payment{})

		spout := topology.NewSpoutState[payment](&clockTask{}, "last")
		spout.Set("a", given)
		if got, _ := spout.Get("a"); got != stored {
			t.Fatalf("a spout's %v comes back as %v", stored, got)
		}
	})
}

// countTwice counts a key in a stored map, in two calls.
func countTwice[K comparable](t *testing.T, key K) (count int, err error) {
	t.Helper()
	d, err := jobtest.Bolt(func(task topology.Task) (topology.Bolt, error) {
		state := topology.NewState[map[K]int](task, "counts")
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			counts := state.At(in)
			if *counts == nil {
				*counts = map[K]int{}
			}
			(*counts)[key]++
			count = (*counts)[key]
			return nil
		}), nil
	}, withBody...)
	if err != nil {
		t.Fatal(err)
	}
	d.Feed("a", "")
	d.Feed("a", "")
	_, err = d.Checkpoint()
	return count, err
}

func TestATimeInAMapsKeyIsFoundAgainOrRefused(t *testing.T) {
	paris, _ := value.Zone("Europe/Paris")
	local := time.Unix(1e9, 0)
	for _, key := range []time.Time{{}, local.UTC(), local.In(value.FixedZone(7200))} {
		if count, err := countTwice(t, key); count != 2 || err != nil {
			t.Errorf("%v is counted %d times (error %v)", key, count, err)
		}
	}
	for _, key := range []time.Time{local, local.In(paris)} {
		_, err := countTwice(t, key)
		wantFatal(t, err, "would not be found again")
		_, err = countTwice(t, payment{At: key})
		wantFatal(t, err, "the time's method UTC")
	}
}

func TestDecimalsAndTimesInStateAndKeysAllocateNothing(t *testing.T) {
	d, err := jobtest.Bolt(func(task topology.Task) (topology.Bolt, error) {
		sums, times := topology.NewState[value.Decimal](task, "sums"), topology.NewState[time.Time](task, "times")
		payments := topology.NewState[payment](task, "payments")
		store := task.Store().(interface{ Keep() })
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			allocations := testing.AllocsPerRun(100, func() {
				p := payment{in.Decimal("key"), in.Time("body")}
				sums.Set(in, p.Amount)
				times.Set(in, p.At)
				payments.Set(in, p)
				store.Keep()
			})
			if allocations > 0 {
				return fmt.Errorf("a call allocates %v times", allocations)
			}
			return nil
		}), nil
	}, withBody...)
	if err == nil {
		err = d.Feed(decimal("19.90"), time.Now().In(value.FixedZone(3600))).Err()
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestANumberMayBecomeADecimalButNoDigitIsLost(t *testing.T) {
	wide, noon := decimal("0.12345678901234567890"), time.Date(2026, 7, 1, 12, 0, 0, 0, time.FixedZone("", 7200))
	for _, c := range []struct {
		old, next version
		want      string
	}{
		{storing(19.99), reading[value.Decimal](), "19.99"},
		{storing(uint64(math.MaxUint64)), reading[value.Decimal](), "18446744073709551615"},
		{storing(in[[]float64]{[]float64{0.1, 3}}), reading[in[[]value.Decimal]](), "{[0.1 3]}"},
		{storing(decimal("19.99")), reading[float64](), "19.99"},
		{storing(payment{decimal("0.00"), noon}), reading[struct{ At time.Time }](), "{2026-07-01 12:00:00 +0200 +0200}"},
		{storing(wide), readingFrom[string]("t", topology.MigrateFrom("s", func(d value.Decimal) (string, error) { return d.String(), nil })), wide.String()},
		{storing(1), readingFrom[time.Time]("t", topology.MigrateFrom("s", func(int) (time.Time, error) { return time.Unix(0, 0), nil })), "1970-01-01 00:00:00 +0000 UTC"},
	} {
		_, saved := c.old.step(t, nil)
		if got, _ := c.next.step(t, saved); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
	for _, c := range []struct {
		old, next version
		want      string
	}{
		{storing(wide), reading[float64](), "the value holds 0.12345678901234567890, which does not fit float64"},
		{storing(in[[]value.Decimal]{[]value.Decimal{wide}}), reading[in[[]*float64]](), "the field In holds 0.12345678901234567890"},
		{storing(decimal("9007199254740993")), reading[float64](), "does not fit float64"},
		{storing(decimal("0.1")), reading[float32](), "does not fit float32"},
		{storing(decimal("1.50")), reading[int](), "holds 1.50, which does not fit int"},
		{storing(math.NaN()), reading[value.Decimal](), "holds NaN, which does not fit value.Decimal"},
		{storing(in[float64]{math.Inf(1)}), reading[in[value.Decimal]](), "the field In holds +Inf"},
		{storing(decimal("1.5")), reading[time.Time](), "does not fit time.Time"},
		{storing(1700000000000), reading[time.Time](), "does not fit time.Time"},
		{storing(noon), reading[value.Decimal](), "does not fit value.Decimal"},
		{storing(payment{Amount: decimal("1e-390")}), reading[struct{ At time.Time }](), "the field Amount holds 1e-390, but is gone"},
	} {
		_, saved := c.old.step(t, nil)
		_, err := c.next.start(saved)
		wantFatal(t, err, c.want)
	}
}

// givingKeysBack emits each key from a timer and from a State. Its State is migrated from any of another name.
func givingKeysBack(name, formerName string) func(topology.Task) (topology.Bolt, error) {
	return func(task topology.Task) (topology.Bolt, error) {
		counts := topology.NewState[int](task, name, topology.MigrateFrom(formerName, func(n int) (int, error) { return n, nil }))
		timers := topology.NewTimers(task, "timers", topology.ProcessingTime, func(key topology.Tuple, _ time.Time, out topology.Output) error {
			out.Emit(fmt.Sprintf("timer %T %[1]v", key.At(0).Exact()))
			return nil
		})
		return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
			switch in.String("body") {
			case "list":
				for key, n := range counts.All() {
					out.Emit(fmt.Sprintf("%d of %T %[2]v", n, key.At(0).Exact()))
				}
			case "delete":
				counts.Delete(in)
			case "replace and fail":
				counts.Delete(in)
				counts.Set(in, 9)
				return errors.New("it failed")
			default:
				*counts.At(in)++
				timers.Set(in, topology.EndOfTime)
			}
			return nil
		}), nil
	}
}

func TestAKeyComesBackAsItFirstCame(t *testing.T) {
	noon := time.Date(2026, 7, 1, 12, 0, 0, 0, time.FixedZone("", 7200))
	for _, c := range []struct {
		first, second any
		want          string
	}{
		{decimal("1.50"), 1.5, "value.Decimal 1.50"},
		{decimal("2.00"), 2, "value.Decimal 2.00"},
		{2, decimal("2.00"), "int64 2"},
		{1.0 / 3, 1.0 / 3, "float64 0.3333333333333333"},
		{decimal("0.123456789012345678900"), decimal("0.1234567890123456789"), "value.Decimal 0.123456789012345678900"},
		{noon, noon.UTC(), "time.Time 2026-07-01 12:00:00 +0200 +0200"},
		{noon.UTC(), noon, "time.Time 2026-07-01 10:00:00 +0000 UTC"},
		{time.Minute, 60_000_000_000, "time.Duration 1m0s"},
		{[]any{"a", decimal("0.10")}, []any{"a", 0.1}, "[]interface {} [a 0.10]"},
	} {
		d := keysBack(t, "old", "new", nil)
		d.Feed(c.first, "add")
		d.Feed(c.second, "replace and fail")
		d.Feed(c.second, "add")
		saved := checkpoint(t, d)
		migrated := checkpoint(t, keysBack(t, "new", "old", saved))
		for _, d := range []*jobtest.BoltDriver{d, keysBack(t, "old", "new", saved), keysBack(t, "new", "old", migrated)} {
			d.Feed("", "list")
			if err := d.Finish(); err != nil {
				t.Fatal(err)
			}
			wantEmits(t, d, fmt.Sprintf("[[2 of %s] [timer %[1]s]]", c.want))
		}
	}
}

func TestAKeyThatWasAFloatKeepsItsDigitsAndBecomesExact(t *testing.T) {
	d := keysBack(t, "s", "none", nil)
	d.Feed(19.9, "add")
	d = keysBack(t, "s", "none", checkpoint(t, d))
	d.Feed(decimal("19.90"), "add")
	d = keysBack(t, "s", "none", checkpoint(t, d))
	d.Feed("", "list")
	wantEmits(t, d, "[[2 of value.Decimal 19.9]]")

	for _, key := range []any{decimal("19.900"), 19.9} {
		d.Feed(key, "delete")
		d.Feed(key, "add")
		d.Feed("", "list")
		wantEmits(t, d, fmt.Sprintf("[[1 of %T %[1]v]]", key))
	}
}

func keysBack(t *testing.T, name, formerName string, from *jobtest.Checkpoint) *jobtest.BoltDriver {
	t.Helper()
	d, err := jobtest.Bolt(givingKeysBack(name, formerName), append(slices.Clone(withBody), jobtest.Restored(from))...)
	if err != nil {
		t.Fatal(err)
	}
	return d
}
