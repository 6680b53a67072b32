package dataplane_test

import (
	"errors"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
)

type loop struct{ Next *loop }

func TestABoltsMistakeFailsItsTupleAndIsNamed(t *testing.T) {
	var kept topology.Tuple
	var keptOut topology.Output
	cycle := new(loop)
	cycle.Next = cycle
	for want, mistake := range map[string]func(topology.Tuple, topology.Output){
		`bolt emitted 2 values on stream "default", which declares the fields ["n"]`: func(_ topology.Tuple, out topology.Output) { out.Emit(1, 2) },
		`bolt emitted on stream "other", which it does not declare`:                  func(_ topology.Tuple, out topology.Output) { out.Stream("other").Emit(1) },
		`bolt, reading from numbers: field "n" holds an integer, not text`:           func(in topology.Tuple, _ topology.Output) { _ = in.String("n") },
		`asked for field "m", but the fields are ["n"]`:                              func(in topology.Tuple, _ topology.Output) { in.Int("m") },
		`bolt cannot emit field "n": msgpack: Encode(unsupported chan int)`:          func(_ topology.Tuple, out topology.Output) { out.Emit(make(chan int)) },
		`refers to itself`:                       func(_ topology.Tuple, out topology.Output) { out.Emit(cycle) },
		`hidden of struct { hidden int } is not`: func(_ topology.Tuple, out topology.Output) { out.Emit([]struct{ hidden int }{{1}}) },
		`the limit is 8388608`:                   func(_ topology.Tuple, out topology.Output) { out.Emit(make([]byte, 9<<20)) },
		`emitted directly to task 3`:             func(_ topology.Tuple, out topology.Output) { out.Direct(3).Emit(1) },
		`only a spout can`:                       func(_ topology.Tuple, out topology.Output) { out.WithID(1).Emit(1) },
		`used after Execute returned`:            func(topology.Tuple, topology.Output) { kept.Int("n") },
		`used after its call returned`:           func(topology.Tuple, topology.Output) { keptOut.Emit(1) },
		"panic: kaput\npanic(":                   func(topology.Tuple, topology.Output) { panic("kaput") },
		"TestABoltsMistakeFailsItsTupleAndIsNa":  func(topology.Tuple, topology.Output) { panic(errors.New("with its stack")) },
		`held tuple too late`: func(in topology.Tuple, out topology.Output) {
			h := in.Hold()
			h.Ack()
			out.Anchor(h).Emit(1)
		},
	} {
		b := topology.New("misuse")
		numbers(b, "numbers", 10)
		var mistakes once
		b.BoltFunc("bolt", func(in topology.Tuple, out topology.Output) error {
			if in.Int("n") == 5 && mistakes.first(0) {
				mistake(in, out)
				return nil
			}
			kept, keptOut = in, out
			return forward(in, out)
		}).Fields("n").Shuffle("numbers")
		var got tally
		b.Bolt("sink", got.open).Shuffle("bolt")
		r := run(t, b)
		got.check(t, 10, 1, 1)
		if r.metricsOf("bolt").Failed != 1 || !strings.Contains(r.errors(), want) {
			t.Errorf("want %q; got %+v and %s", want, r.metricsOf("bolt"), r.errors())
		}
	}
}

func TestASecondAckIsReportedAndHarmsNoTree(t *testing.T) {
	b := topology.New("twice")
	numbers(b, "numbers", 10)
	b.BoltFunc("bolt", func(in topology.Tuple, _ topology.Output) error {
		h := in.Hold()
		h.Ack()
		if h.Int("n") == 5 {
			h.Fail(errors.New("too late"))
		}
		return nil
	}).Shuffle("numbers")
	r := run(t, b)
	if f := r.metricsOf("numbers"); f.Acked != 10 || f.Failed != 0 || !strings.Contains(r.errors(), "bolt settled {n=5} from numbers twice") {
		t.Fatalf("got %+v and %s", f, r.errors())
	}
}

func TestAMistakenEmitFromAnotherGoroutineFailsItsAnchor(t *testing.T) {
	b := topology.New("async")
	numbers(b, "numbers", 1)
	var mistakes once
	b.Bolt("bolt", func(task topology.Task) (topology.Bolt, error) {
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			h := in.Hold()
			task.Go(func() error {
				if mistakes.first(0) {
					h.Output().Emit(1, 2)
				}
				h.Ack()
				panic("after the work")
			})
			return nil
		}), nil
	}).Fields("n").Shuffle("numbers")
	r := run(t, b)
	r.awaitError("emitted 2 values", "panic: after the work")
	if r.metricsOf("numbers").Failed != 1 {
		t.Fatalf("got %+v", r.metricsOf("numbers"))
	}
}

func TestWhatNoRetryCanCureFailsTheTopology(t *testing.T) {
	spout := func(next topology.SpoutFunc) func(topology.Task) (topology.Spout, error) {
		return func(topology.Task) (topology.Spout, error) { return next, nil }
	}
	emit := func(f func(topology.Output)) func(topology.Task) (topology.Spout, error) {
		return spout(func(out topology.Output) error { f(out); return topology.ErrEnd })
	}
	for want, open := range map[string]func(topology.Task) (topology.Spout, error){
		"spout: no such file":       func(topology.Task) (topology.Spout, error) { return nil, topology.Fatal(errors.New("no such file")) },
		"neither an instance":       func(topology.Task) (topology.Spout, error) { return nil, nil },
		"spout: corrupt":            spout(func(topology.Output) error { return topology.Fatal(errors.New("corrupt")) }),
		"spout emitted 0 values":    emit(func(out topology.Output) { out.Emit() }),
		"must be comparable":        emit(func(out topology.Output) { out.WithID([]int{1}).Emit(1) }),
		"ended its goroutine":       emit(func(topology.Output) { runtime.Goexit() }),
		"is not UTF-8 text":         func(t topology.Task) (topology.Spout, error) { _, err := t.Agree("key", "\xff"); return nil, err },
		"has no method Tick(time.T": emit(func(topology.Output) {}),
	} {
		b := topology.New("fatal")
		b.Spout("spout", open).Fields("n")
		if sink := b.BoltFunc("sink", discard).Shuffle("spout"); strings.Contains(want, "Tick") {
			sink.Tick(time.Second)
		}
		r := start(t, b)
		r.awaitStatus(fsm.Failed)
		if !strings.Contains(r.topology().Reason, want) {
			t.Errorf("want %q, got %q", want, r.topology().Reason)
		}
	}
}

type stubborn struct{ finishes, closes *atomic.Int32 }

func (stubborn) Execute(topology.Tuple, topology.Output) error { return nil }

func (s stubborn) Finish(topology.Output) error {
	if s.finishes.Add(1) < 3 {
		return errors.New("not durable yet")
	}
	return nil
}

func (s stubborn) Close() error {
	s.closes.Add(1)
	return nil
}

func TestOtherErrorsAreShownAndRetried(t *testing.T) {
	b := topology.New("retries")
	var opens, nexts, finishes, closes atomic.Int32
	b.Spout("spout", func(topology.Task) (topology.Spout, error) {
		if opens.Add(1) < 3 {
			return nil, errors.New("not listening yet")
		}
		return topology.SpoutFunc(func(out topology.Output) error {
			if nexts.Add(1) < 3 {
				panic("hiccup")
			}
			out.Emit(1)
			return topology.ErrEnd
		}), nil
	}).Fields("n")
	b.Bolt("sink", func(topology.Task) (topology.Bolt, error) { return stubborn{&finishes, &closes}, nil }).Shuffle("spout")
	r := run(t, b)
	r.awaitError("spout: not listening yet", "spout: panic: hiccup", "sink: not durable yet")
	r.await("Close", func() bool { return closes.Load() == 1 })
	if finishes.Load() != 3 || r.metricsOf("sink").Acked != 1 {
		t.Fatalf("%d calls to Finish, and %+v", finishes.Load(), r.metricsOf("sink"))
	}
}
