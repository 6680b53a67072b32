package drpc_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/components/drpc"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// served is a local run of a topology whose function is called f.
type served struct {
	*local.Running
	t *testing.T
}

func serve(t *testing.T, b *topology.Builder) served {
	t.Helper()
	top, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	s := served{local.Start(context.Background(), top, local.Options{Log: slog.New(slog.DiscardHandler)}), t}
	t.Cleanup(func() { s.stop() })
	return s
}

func (s served) stop() local.Result {
	s.t.Helper()
	result, err := s.Stop()
	if err != nil || result.Dead > 0 {
		s.t.Errorf("the run ended with %v and the dead letters %v", err, result.DeadLetters)
	}
	return result
}

func (s served) gives(argument, want string) {
	s.t.Helper()
	if got, err := s.Call(s.t.Context(), "f", argument); got != want || err != nil {
		s.t.Errorf("f(%.40q) = %.40q, %v; want %.40q", argument, got, err, want)
	}
}

func (s served) refuses(argument, kind, part string) {
	s.t.Helper()
	got, err := s.Call(s.t.Context(), "f", argument)
	if refusal := new(types.CallError); !errors.As(err, &refusal) || refusal.Type != kind || !strings.Contains(refusal.Message, part) {
		s.t.Errorf("f(%.40q) = %.40q, %v; want %s with %q", argument, got, err, kind, part)
	}
}

// plain is a function of one ordinary bolt, which emits a result, the return info and an error.
func plain(function drpc.Spout, execute func(argument string, id topology.Value, out topology.Output) error) *topology.Builder {
	b := topology.New("plain")
	function.Function = "f"
	b.UseSpout("calls", function)
	b.BoltFunc("work", func(in topology.Tuple, out topology.Output) error {
		return execute(in.String(drpc.Args), in.Field(drpc.ReturnInfo), out)
	}).Shuffle("calls").Fields("result", drpc.ReturnInfo, "error")
	b.UseBolt("return", drpc.Return{}).Shuffle("work")
	return b
}

func TestAnOrdinaryBoltServesAFunction(t *testing.T) {
	var mu sync.Mutex
	runs := map[string]int{}
	s := serve(t, plain(drpc.Spout{}, func(argument string, id topology.Value, out topology.Output) error {
		mu.Lock()
		runs[argument]++
		mu.Unlock()
		switch argument {
		case "fail":
			return errors.New("no good")
		case "explain":
			out.Emit(nil, id, "no such user")
		case "object":
			out.Emit(map[string]any{"n": []int{1, 2}}, id, "")
		case "exact":
			out.Emit([]any{value.NewDecimal(9007199254740993010, 3), time.Unix(0, 0).In(value.FixedZone(3600))}, id, nil)
		case "largest", "too large":
			out.Emit(strings.Repeat("x", drpc.MaxResult+strings.Count(argument, "too")), id, nil)
		case "swap":
			out.Emit(id, "result", nil)
		default:
			out.Emit(argument+"!", id, nil)
		}
		return nil
	}))
	for _, argument := range []string{"", "two words\n\x00é🌬", strings.Repeat("a", drpc.MaxArgument)} {
		s.gives(argument, argument+"!")
	}
	s.gives("object", `{"n":[1,2]}`)
	s.gives("exact", `[9007199254740993.010,"1970-01-01T01:00:00+01:00"]`)
	s.gives("largest", strings.Repeat("x", drpc.MaxResult))
	s.refuses("too large", types.FailedRequest, "the limit is 4194304")
	s.refuses(strings.Repeat("a", drpc.MaxArgument+1), types.TooLarge, "1048576")
	s.refuses("explain", types.FailedRequest, "work: no such user")
	s.refuses("fail", types.FailedRequest, "work: no good")
	s.refuses("swap", types.FailedRequest, "return_info belongs")
	if _, err := s.Call(t.Context(), "g", ""); err == nil || !strings.HasPrefix(err.Error(), types.UnknownFunction) {
		t.Errorf("an unknown function gave %v", err)
	}
	result := s.stop()
	if errs := strings.Join(result.Errors, "\n"); runs["fail"] != 1 || !strings.Contains(errs, "no good") || !strings.Contains(errs, "where a request's return_info belongs") {
		t.Errorf("the failed request ran %d times, and the errors are %s", runs["fail"], errs)
	}
	s.refuses("late", types.ServerShutdown, "ended")
}

func TestABadRecordFailsItsCallAndIsNoDeadLetter(t *testing.T) {
	const calls = 40
	s := serve(t, plain(drpc.Spout{}, func(argument string, id topology.Value, out topology.Output) error {
		if argument == "fail" {
			return topology.BadRecord(errors.New("no good"))
		}
		out.Emit("fine", id, nil)
		return nil
	}))
	var wg sync.WaitGroup
	for range calls {
		wg.Go(func() { s.refuses("fail", types.FailedRequest, "no good") })
	}
	wg.Wait()
	s.gives("", "fine")
	if counts := s.stop().Counts["calls"]; counts.Failed != calls || counts.Acked != 1 || counts.Counters["calls_failed"] != calls {
		t.Errorf("the spout has %+v", counts)
	}
}

func TestWaitingCallsAreBoundedAndLateOnesMakeRoom(t *testing.T) {
	started := make(chan struct{}, 3)
	b := plain(drpc.Spout{MaxWaiting: 3}, func(argument string, id topology.Value, out topology.Output) error {
		if argument == "silence" {
			started <- struct{}{}
		} else {
			out.Emit("fine", id, nil)
		}
		return nil
	})
	s := serve(t, b)
	ctx, giveUp := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	for range 3 {
		wg.Go(func() {
			if _, err := s.Call(ctx, "f", "silence"); !errors.Is(err, context.Canceled) {
				t.Errorf("an abandoned call gave %v", err)
			}
		})
		<-started
	}
	s.refuses("", types.TooManyRequests, "3 calls are waiting")
	giveUp()
	wg.Wait()
	s.gives("", "fine")

	s = serve(t, plain(drpc.Spout{MaxWaiting: 1, Timeout: topology.Duration(20 * time.Millisecond)}, func(string, topology.Value, topology.Output) error { return nil }))
	s.refuses("", types.ServerTimeout, "20ms")
	s.refuses("", types.ServerTimeout, "20ms")
}

// sum adds up its field n, and misbehaves at a number that says so.
type sum struct{ total int64 }

func newSum(topology.Task) drpc.Batch { return new(sum) }

func (s *sum) Execute(in topology.Tuple, out drpc.Output) error {
	switch n := in.Int("n"); n {
	case -1:
		return errors.New("a bad number")
	case -2:
		panic("a worse number")
	case -3:
		out.Emit(1, 2)
	case -4:
		in.Int("missing")
	case -5:
		return topology.BadRecord(errors.New("a bad record"))
	default:
		s.total += n
	}
	return nil
}

func (s *sum) Finish(out drpc.Output) error {
	if s.total == 13 {
		return errors.New("an unlucky total")
	}
	out.Emit(s.total)
	return nil
}

func emitNumbers(in topology.Tuple, out drpc.Output) error {
	for word := range strings.FieldsSeq(in.String(drpc.Args)) {
		n, err := strconv.Atoi(word)
		if err != nil {
			return err
		}
		out.Emit(n)
	}
	return nil
}

func summing(grouping topology.Grouping, key ...string) *topology.Builder {
	b := topology.New("sum")
	drpc.Linear(b, drpc.Spout{Function: "f"},
		drpc.Step{ID: "numbers", Each: emitNumbers, Fields: []string{"n"}, Parallelism: 2},
		drpc.Step{ID: "part", Gather: newSum, Fields: []string{"n"}, Parallelism: 3, Grouping: grouping, Key: key},
		drpc.Step{ID: "merge", Gather: newSum, Fields: []string{"n"}, Parallelism: 2, Grouping: topology.Shuffle},
		drpc.Step{ID: "total", Gather: newSum, Parallelism: 2},
	).Parallelism(2)
	return b
}

func TestRequestsAreGatheredApartUnderEveryGrouping(t *testing.T) {
	for _, grouping := range []topology.Grouping{"", topology.Shuffle, topology.ByFields, topology.PartialKey, topology.All, topology.Global, topology.None, topology.LocalOrShuffle} {
		for _, ackers := range []int{0, 1} {
			t.Run(fmt.Sprintf("%s with %d ackers", grouping, ackers), func(t *testing.T) {
				var key []string
				copies := 1
				switch grouping {
				case topology.ByFields, topology.PartialKey:
					key = []string{"n"}
				case topology.All:
					copies = 3
				}
				b := summing(grouping, key...)
				b.Config.Ackers = &ackers
				s := serve(t, b)
				var wg sync.WaitGroup
				for n := range 20 {
					wg.Go(func() { s.gives(strings.Repeat("100 200 ", n*n), strconv.Itoa(300*n*n*copies)) })
				}
				wg.Wait()
			})
		}
	}
}

func TestAStepsFailureReachesItsCallerAndNotTheEngine(t *testing.T) {
	s := serve(t, summing(topology.Shuffle))
	var wg sync.WaitGroup
	for range 10 {
		for argument, cause := range map[string]string{
			"1 2 x": "numbers: strconv.Atoi", "1 -1 2 3": "part: a bad number", "-2": "part: panic: a worse number", "-3 4": "emitted 2 values",
			"-4": `field "missing"`, "-5": "a bad record", "13": "part: an unlucky total", "4 4 5": "an unlucky total",
		} {
			wg.Go(func() { s.refuses(argument, types.FailedRequest, cause) })
		}
		wg.Go(func() { s.gives("100 20 3", "123") })
	}
	wg.Wait()
	for id, counts := range s.stop().Counts {
		if counts.Failed > 0 || counts.Gauges["requests_open"] > 0 || counts.Gauges["calls_waiting"] > 0 {
			t.Errorf("%s is left with %+v", id, counts)
		}
	}
}

func TestTheLastStepGivesExactlyOneResult(t *testing.T) {
	b := topology.New("last")
	drpc.Linear(b, drpc.Spout{Function: "f"}, drpc.Step{ID: "only", Each: emitNumbers})
	s := serve(t, b)
	s.gives("7", "7")
	s.refuses("", types.FailedRequest, "only: it emitted no result")
	s.refuses("7 8", types.FailedRequest, "a second result")
	s.refuses("7 x", types.FailedRequest, "invalid syntax")
}

func TestAValueThatCannotBeSentIsNoPartialAnswer(t *testing.T) {
	b := topology.New("unsendable")
	drpc.Linear(b, drpc.Spout{Function: "f"},
		drpc.Step{ID: "numbers", Fields: []string{"n"}, Each: func(_ topology.Tuple, out drpc.Output) error {
			out.Emit(1)
			out.Emit(make(chan int))
			return nil
		}},
		drpc.Step{ID: "total", Gather: newSum})
	serve(t, b).refuses("", types.FailedRequest, "cannot be sent")
}

func TestMistakesAreRefusedByBuild(t *testing.T) {
	f, n := drpc.Spout{Function: "f"}, []string{"n"}
	first, last := drpc.Step{ID: "a", Each: emitNumbers, Fields: n}, drpc.Step{ID: "z", Gather: newSum}
	linear := func(function drpc.Spout, steps ...drpc.Step) func(*topology.Builder) {
		return func(b *topology.Builder) { drpc.Linear(b, function, steps...) }
	}
	for want, add := range map[string]func(*topology.Builder){
		"at least one step":     linear(f),
		"either Each or Gather": linear(f, drpc.Step{ID: "a"}),
		"the first step":        linear(f, drpc.Step{ID: "a", Each: emitNumbers, Fields: n, Grouping: topology.All}, last),
		"add a step":            linear(f, first, drpc.Step{ID: "z", Gather: newSum, Grouping: topology.Shuffle}),
		"needs a Grouping":      linear(f, first, drpc.Step{ID: "z", Gather: newSum, Key: n}),
		"takes no Fields":       linear(f, first),
		"needs Fields":          linear(f, drpc.Step{ID: "a", Each: emitNumbers}, last),
		"with.max_waiting":      linear(drpc.Spout{Function: "f", MaxWaiting: -1}, last),
		"with.timeout":          linear(drpc.Spout{Function: "f", Timeout: -1}, last),
		"needs a name":          func(b *topology.Builder) { b.UseSpout("calls", drpc.Spout{}) },
		"not a valid name":      func(b *topology.Builder) { b.UseSpout("calls", drpc.Spout{Function: "a/b"}) },
		"must be the result": func(b *topology.Builder) {
			b.UseSpout("calls", f)
			b.BoltFunc("work", nil).Shuffle("calls").Fields(drpc.ReturnInfo, "result")
			b.UseBolt("return", drpc.Return{}).Shuffle("work")
		},
	} {
		b := topology.New("wrong")
		add(b)
		if _, err := b.Build(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}
