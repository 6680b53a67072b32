package window_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/components/internal/bolttest"
	"github.com/galestream/gale/components/join"
	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

func rows(tuples []topology.Tuple) (values [][]any) {
	for _, tuple := range tuples {
		values = append(values, tuple.Values())
	}
	return values
}

// numbers starts a topology in which three tasks emit the times up to count, and "keyed" gives each one of five keys.
func numbers(count int64) *topology.Builder {
	b := topology.New("windows")
	b.UseSpout("numbers", sequence.Spout{Count: &count}).Parallelism(3).EventTime(topology.EventTime{Field: "n"})
	b.BoltFunc("keyed", func(in topology.Tuple, out topology.Output) error {
		out.Emit(in.Int("n")%5, in.Int("n"))
		return nil
	}).Shuffle("numbers").Fields("key", "ts").Parallelism(2)
	return b
}

func TestTwoStagesOnSeveralTasksLoseNothing(t *testing.T) {
	b := numbers(20_000)
	b.UseBolt("fine", window.Bolt{Span: window.Sliding(300*time.Millisecond, 100*time.Millisecond).By("ts")}).ByFields("keyed", "key").Parallelism(3)
	b.UseBolt("coarse", window.Bolt{
		Span: window.Tumbling(time.Second).By(window.Results), Aggregates: []window.Aggregate{{Op: window.Sum, Field: "count"}},
	}).Global("fine")
	result, err := jobtest.Complete(t.Context(), b)
	must(t, err)
	// The first two sliding windows and the last two are partly empty.
	want := [][]any{{at(0), at(1000), 2700}, {at(20_000), at(21_000), 300}}
	for start := int64(1000); start < 20_000; start += 1000 {
		want = append(want, []any{at(start), at(start + 1000), 3000})
	}
	bolttest.Same(t, "sums", rows(result.Emitted("coarse")), want)
}

func TestTheResultsOfTwoStagesCanBeJoined(t *testing.T) {
	b := numbers(2000)
	second := window.Tumbling(time.Second).By("ts")
	b.UseBolt("least", window.Bolt{Span: second, Aggregates: []window.Aggregate{{Op: window.Min, Field: "ts"}}}).ByFields("keyed", "key").Parallelism(2)
	b.UseBolt("most", window.Bolt{Span: second, Aggregates: []window.Aggregate{{Op: window.Max, Field: "ts"}}}).ByFields("keyed", "key")
	b.UseBolt("both", join.Bolt{Size: second.Size, Time: window.Results}).ByFields("least", "key").ByFields("most", "key").Parallelism(3)
	result, err := jobtest.Complete(t.Context(), b)
	must(t, err)
	var got, want [][]any
	for _, r := range result.Emitted("both") {
		got = append(got, []any{r.Int("key"), r.Time("start"), r.Int("min_ts"), r.Int("max_ts")})
	}
	for key := range int64(5) {
		want = append(want, []any{key, at(0), key, 995 + key}, []any{key, at(1000), 1000 + key, 1995 + key})
	}
	bolttest.Same(t, "pairs", got, want)
}

func TestTheEndOfTheInputClosesWindowsThatNoWatermarkWould(t *testing.T) {
	for name, span := range map[string]window.Span{"counted": window.Counted(1000, 1000), "session": window.Session(time.Hour)} {
		for _, timed := range []bool{false, true} {
			b := topology.New("end")
			spout := b.Spout("in", nil).Fields("ts")
			if timed {
				spout.EventTime(topology.EventTime{Field: "ts"})
			}
			b.UseBolt("window", window.Bolt{Span: span}).Global("in")
			b.UseBolt("total", window.Bolt{Span: window.Counted(9, 9), Aggregates: []window.Aggregate{{Op: window.Sum, Field: "count"}}}).Global("window")
			result, err := jobtest.Complete(t.Context(), b, jobtest.Feed{Spout: "in", Tuples: [][]any{{1}, {2}, {3}}})
			must(t, err)
			if got := result.Emitted("total"); len(got) != 1 || got[0].Int("sum_count") != 3 {
				t.Errorf("%s, with watermarks %v: got %v", name, timed, got)
			}
		}
	}
}

// live is a spout that emits the times it is sent, and ends when its channel is closed.
type live chan int64

func (l live) open(topology.Task) (topology.Spout, error) { return l, nil }
func (live) Positions() map[string]string                 { return nil }

func (l live) Next(out topology.Output) error {
	select {
	case ts, open := <-l:
		if !open {
			return topology.ErrEnd
		}
		out.Emit(ts)
	default:
	}
	return nil
}

func TestNeitherAnIdleInputNorAFutureTimeDisturbsALiveStream(t *testing.T) {
	future := time.Date(2999, time.January, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
	busy, quiet, results := make(live, 100), make(live, 1), make(chan string, 100)
	b := topology.New("live")
	eventTime := topology.EventTime{Field: "ts", Idle: topology.Duration(50 * time.Millisecond)}
	b.Spout("busy", busy.open).Fields("ts").EventTime(eventTime)
	b.Spout("quiet", quiet.open).Fields("ts").EventTime(eventTime)
	b.UseBolt("window", window.Bolt{Span: tens}).Global("busy").Global("quiet")
	b.BoltFunc("watch", func(in topology.Tuple, _ topology.Output) error {
		results <- fmt.Sprint(in.Time("start").UnixMilli(), in.Int("count"))
		return nil
	}).Shuffle("window")
	top, err := b.Build()
	must(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var result local.Result
	ended := make(chan error, 1)
	go func() {
		var err error
		result, err = local.Run(ctx, top, local.Options{})
		ended <- err
	}()
	expect := func(want string) {
		t.Helper()
		select {
		case got := <-results:
			if got != want {
				t.Fatalf("the next start and count are %s, want %s", got, want)
			}
		case <-ctx.Done():
			t.Fatalf("no window closed with %s", want)
		}
	}
	for _, ts := range []int64{1, 2, future, 3, 11, 12} {
		busy <- ts
	}
	expect("0 3")
	quiet <- 4
	close(quiet)
	busy <- 13
	close(busy)
	expect("10 3")
	expect(fmt.Sprint(future, 1))
	must(t, <-ended)
	if letters := result.DeadLetters; len(letters) != 1 || !strings.Contains(letters[0].Error, "is late") {
		t.Errorf("the dead letters are %+v, want the one late tuple", letters)
	}
}

func TestWindowsCloseBehindABoltThatAlwaysHoldsATuple(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
	defer cancel()
	closed := errors.New("a window closed")
	b := topology.New("holding")
	b.Config.CheckpointInterval = topology.Duration(time.Hour)
	b.UseSpout("numbers", sequence.Spout{Rate: 1000}).EventTime(topology.EventTime{Field: "n"})
	var previous *topology.Held
	b.BoltFunc("hold", func(in topology.Tuple, _ topology.Output) error {
		if previous != nil {
			previous.Output().Emit(previous.Int("n"))
			previous.Ack()
		}
		previous = in.Hold()
		return nil
	}).Shuffle("numbers").Fields("ts")
	b.UseBolt("window", window.Bolt{Span: tens}).Global("hold")
	b.BoltFunc("watch", func(in topology.Tuple, _ topology.Output) error {
		if in.Time("start").Before(at(200)) {
			return nil
		}
		return topology.Fatal(closed)
	}).Shuffle("window")
	top, err := b.Build()
	must(t, err)
	if result, err := local.Run(ctx, top, local.Options{}); err == nil || !strings.Contains(err.Error(), closed.Error()) || result.Dead > 0 {
		t.Errorf("the run ended with %v, and %d late tuples", err, result.Dead)
	}
}
