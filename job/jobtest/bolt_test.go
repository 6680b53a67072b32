package jobtest_test

import (
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

var errBroken = errors.New("broken")

// opened returns a function that takes the results of opening a driver, and closes it with the test.
func opened[D io.Closer](t *testing.T) func(D, error) D {
	return func(d D, err error) D {
		t.Helper()
		check(t, err)
		t.Cleanup(func() { check(t, d.Close()) })
		return d
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func boltFunc(t *testing.T, f topology.BoltFunc, options ...jobtest.Option) *jobtest.BoltDriver {
	t.Helper()
	return opened[*jobtest.BoltDriver](t)(jobtest.BoltFunc(f, append([]jobtest.Option{jobtest.From("in", "n"), jobtest.Fields("n")}, options...)...))
}

func TestMistakesFailTheInput(t *testing.T) {
	for want, f := range map[string]topology.BoltFunc{
		"broken":              func(topology.Tuple, topology.Output) error { return errBroken },
		"panic: oh\npanic(":   func(topology.Tuple, topology.Output) error { panic("oh") },
		`asked for field "m"`: func(in topology.Tuple, _ topology.Output) error { in.Int("m"); return nil },
		"emitted 2 values":    func(_ topology.Tuple, out topology.Output) error { out.Emit(1, 2); return nil },
		`stream "other"`:      func(_ topology.Tuple, out topology.Output) error { out.Stream("other").Emit(1); return nil },
		"directly to task 9":  func(_ topology.Tuple, out topology.Output) error { out.Direct(9).Emit(1); return nil },
	} {
		d := boltFunc(t, f)
		in := d.Feed(1)
		wantError(t, in.Wait(), want)
		equal(t, in.Outcome(), jobtest.Failed)
		equal(t, len(d.Take()), 0)
	}
}

func TestHandlesGoStale(t *testing.T) {
	var kept *topology.Tuple
	var view []byte
	d := boltFunc(t, func(in topology.Tuple, _ topology.Output) error {
		if kept == nil {
			kept = &in
		}
		view = kept.Bytes("n")
		return nil
	})
	check(t, d.Feed("abc").Wait())
	equal(t, view, []byte{0, 0, 0})
	wantError(t, d.Feed("abc").Err(), "used after Execute returned")
}

func TestRoutesAndSources(t *testing.T) {
	var d *jobtest.BoltDriver
	d = boltFunc(t, func(in topology.Tuple, out topology.Output) error {
		out.Stream("picked").Direct(d.Task().Tasks("next")[1]).Emit(in.Source(), in.Stream())
		out.Untracked().Emit(in.At(0))
		return nil
	}, jobtest.Read(topology.Input{From: "in", Stream: "side"}, "s"), jobtest.Stream("picked", "from", "on"), jobtest.DirectTo("next", "picked", 2))
	in := d.FeedFrom("in", "side", "x")
	equal(t, d.Take(), []jobtest.Emit{
		{Stream: "picked", Task: 4, Values: []any{"in", "side"}, Tracked: true, Anchors: []*jobtest.Input{in}},
		{Stream: "default", Values: []any{"x"}},
	})
}

func TestFeedChecksValues(t *testing.T) {
	d := boltFunc(t, func(topology.Tuple, topology.Output) error { return nil })
	defer func() { equal(t, recover(), `jobtest: fed 2 values, but stream "default" of in has the fields ["n"]`) }()
	d.Feed(1, 2)
}

func TestHeldTuples(t *testing.T) {
	var held []*topology.Held
	d := boltFunc(t, func(in topology.Tuple, _ topology.Output) error {
		held = append(held, in.Hold())
		return nil
	})
	acked, failed, rejected, extended, forgotten := d.Feed(0), d.Feed(1), d.Feed(2), d.Feed(3), d.Feed(4)
	equal(t, acked.Outcome(), jobtest.Held)
	d.Task().Go(func() error {
		held[0].Output().Anchor(held[1]).Emit(held[1].Int("n"))
		held[0].Ack()
		held[1].Fail(errBroken)
		held[2].Output().Emit()
		held[2].Ack()
		return nil
	})
	emits, err := d.Await(1)
	check(t, err)
	equal(t, emits[0].Anchors, []*jobtest.Input{acked, failed})
	check(t, acked.Wait())
	equal(t, failed.Wait(), errBroken)
	wantError(t, rejected.Wait(), "emitted 0 values")

	held[0].Fail(errBroken)
	held[0].Output().Emit(1)
	if reported := d.Reported(); len(reported) != 3 || !errors.Is(reported[1], host.ErrSettled) || !errors.Is(reported[2], host.ErrSettled) {
		t.Errorf("reported %v", reported)
	}
	equal(t, acked.Outcome(), jobtest.Acked)

	check(t, d.Advance(20*time.Second))
	held[3].Extend()
	check(t, d.Advance(20*time.Second))
	equal(t, extended.Outcome(), jobtest.Held)
	equal(t, forgotten.Err(), jobtest.ErrTimedOut)
}

// lifecycle emits the name and the time of each call.
type lifecycle struct {
	topology.BoltFunc
	task  topology.Task
	start time.Time
}

func (l lifecycle) note(call string, out topology.Output) error {
	out.Emit(call + " " + l.task.Now().Sub(l.start).String())
	return nil
}

func (l lifecycle) Tick(_ time.Time, out topology.Output) error { return l.note("tick", out) }
func (l lifecycle) Flush(out topology.Output) error             { return l.note("flush", out) }
func (l lifecycle) Finish(out topology.Output) error            { return l.note("finish", out) }
func (l lifecycle) Close() error                                { return l.note("close", l.task.Output()) }

func TestLifecycle(t *testing.T) {
	d := opened[*jobtest.BoltDriver](t)(jobtest.Bolt(func(task topology.Task) (topology.Bolt, error) {
		task.Go(func() error {
			<-task.Context().Done()
			panic(errBroken)
		})
		return lifecycle{task: task, start: task.Now()}, nil
	}, jobtest.From("in"), jobtest.Fields("call"), jobtest.Tick(2*time.Second)))
	check(t, errors.Join(d.Advance(time.Second), d.Advance(4*time.Second), d.Flush(), d.Finish(), d.Close()))
	equal(t, jobtest.Values(d.Take()), [][]any{{"tick 2s"}, {"tick 4s"}, {"flush 5s"}, {"finish 5s"}, {"close 5s"}})
	wantError(t, d.AwaitReport(), "panic: broken")
}

func TestOpenErrors(t *testing.T) {
	_, err := jobtest.BoltFunc(nil)
	wantError(t, err, "needs an input")
	_, err = jobtest.BoltFunc(nil, jobtest.From("in"), jobtest.Tick(time.Second))
	wantError(t, err, "has no method Tick")
	_, err = jobtest.BoltFunc(nil, jobtest.From("in"), jobtest.AsTask(2, 2))
	wantError(t, err, "no task 2 among 2")
	_, err = jobtest.Bolt(func(topology.Task) (topology.Bolt, error) { return nil, errBroken }, jobtest.From("in"))
	wantError(t, err, "broken")
}

func TestOptionsReachTheTask(t *testing.T) {
	describe := func(task topology.Task) []any { return []any{task.Resources(), task.Restarted(), task.Durable()} }
	equal(t, describe(boltFunc(t, nil).Task()), []any{"", false, true})
	equal(t, describe(boltFunc(t, nil, jobtest.Resources("/data"), jobtest.Restarted(), jobtest.Volatile()).Task()), []any{"/data", true, false})
}
