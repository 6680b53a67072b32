package dataplane_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

// once reports true the first time for each key.
type once struct{ seen sync.Map }

func (o *once) first(key any) bool {
	_, seen := o.seen.LoadOrStore(key, true)
	return !seen
}

// ownReplay is a spout that replays for itself, as Storm's do.
type ownReplay struct {
	queue         []int64
	acked, failed map[int64]int
}

func newOwnReplay(n int64) *ownReplay {
	s := &ownReplay{acked: map[int64]int{}, failed: map[int64]int{}}
	for i := range n {
		s.queue = append(s.queue, i)
	}
	return s
}

func (s *ownReplay) open(topology.Task) (topology.Spout, error) { return s, nil }

func (s *ownReplay) Next(out topology.Output) error {
	if len(s.queue) == 0 {
		return topology.ErrEnd
	}
	out.WithID(s.queue[0]).Emit(s.queue[0])
	s.queue = s.queue[1:]
	return nil
}

func (s *ownReplay) Ack(id any) { s.acked[id.(int64)]++ }

func (s *ownReplay) Fail(id any) {
	s.failed[id.(int64)]++
	s.queue = append(s.queue, id.(int64))
}

func TestAFailureDeepInATreeReplaysItsRoot(t *testing.T) {
	const n = 500
	for _, own := range []bool{false, true} {
		t.Run(fmt.Sprint("own replay ", own), func(t *testing.T) {
			b := topology.New("replay")
			b.Workers = 3
			spout := newOwnReplay(n)
			if own {
				b.Spout("numbers", spout.open).Fields("n")
			} else {
				numbers(b, "numbers", n)
			}
			b.BoltFunc("fan", forward).Fields("n").Parallelism(2).All("numbers")
			var failures once
			var got tally
			b.BoltFunc("flaky", func(in topology.Tuple, _ topology.Output) error {
				if n := in.Int("n"); n%50 == 0 && failures.first(n) {
					return errors.New("not this time")
				}
				got.add(0, in.Int("n"))
				return nil
			}).Parallelism(2).Shuffle("fan")
			r := run(t, b)
			got.check(t, n, 2, 3)
			if s, f := r.metricsOf("numbers"), r.metricsOf("flaky"); s.Acked != n || s.Failed != 10 || s.TimedOut != 0 || s.Emitted != n+10 ||
				f.Failed != 10 || f.Executed != 2*(n+10) || f.Acked != f.Executed-10 {
				t.Errorf("the spout has %+v and the bolt %+v", s, f)
			}
			if own && (len(spout.acked) != n || len(spout.failed) != 10 || spout.acked[50] != 1 || spout.failed[50] != 1) {
				t.Errorf("the spout was acked for %d ids and failed for %v", len(spout.acked), spout.failed)
			}
		})
	}
}

// pairs joins its inputs two at a time, in a goroutine of its own.
func pairs(t topology.Task) (topology.Bolt, error) {
	held := make(chan *topology.Held)
	t.Go(func() error {
		for {
			var pair [2]*topology.Held
			for i := range pair {
				select {
				case pair[i] = <-held:
				case <-t.Context().Done():
					return nil
				}
			}
			t.Output().Anchor(pair[:]...).Emit(pair[0].Int("n"), pair[1].Int("n"))
			pair[0].Ack()
			pair[1].Ack()
		}
	})
	return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
		held <- in.Hold()
		return nil
	}), nil
}

func TestATupleWithTwoAnchorsFailsBothTrees(t *testing.T) {
	b := topology.New("anchors")
	b.Workers = 2
	spout := newOwnReplay(100)
	b.Spout("numbers", spout.open).Fields("n")
	b.Bolt("pairs", pairs).Fields("n", "m").Shuffle("numbers")
	b.BoltFunc("relay", func(in topology.Tuple, out topology.Output) error {
		out.Emit(in.Values()...)
		return nil
	}).Fields("n", "m").Shuffle("pairs")
	var failures once
	b.BoltFunc("sink", func(in topology.Tuple, _ topology.Output) error {
		if in.Int("n") == 10 && in.Int("m") == 11 && failures.first(0) {
			return errors.New("no")
		}
		return nil
	}).Shuffle("relay")
	r := run(t, b)
	if len(spout.acked) != 100 || fmt.Sprint(spout.failed) != "map[10:1 11:1]" || r.metricsOf("pairs").Acked != 102 {
		t.Fatalf("%d acked, %v failed, %+v", len(spout.acked), spout.failed, r.metricsOf("pairs"))
	}
}

func TestTwoAnchorsInOneTreeKeepItOpen(t *testing.T) {
	b := topology.New("diamond")
	spout := newOwnReplay(1)
	b.Spout("numbers", spout.open).Fields("n")
	b.BoltFunc("twice", forward).Fields("n").Parallelism(2).All("numbers")
	b.Bolt("pairs", pairs).Fields("n", "m").Shuffle("twice")
	last := make(chan *topology.Held, 1)
	b.BoltFunc("sink", func(in topology.Tuple, _ topology.Output) error {
		last <- in.Hold()
		return nil
	}).Shuffle("pairs")
	r := start(t, b)
	r.await("ack of both anchors", func() bool { return r.metricsOf("pairs").Acked == 2 && r.metricsOf("sink").Held == 1 })
	if f := r.metricsOf("numbers"); f.Acked != 0 || f.Pending != 1 {
		t.Fatalf("the spout has %+v while a tuple is held", f)
	}
	(<-last).Ack()
	r.awaitStatus(fsm.Finished)
}

func TestAForgottenTupleTimesOutUnlessItIsExtended(t *testing.T) {
	const timeout = 800 * time.Millisecond
	b := topology.New("timeouts")
	b.Workers, b.Config.MessageTimeout = 2, topology.Duration(timeout)
	spout := newOwnReplay(2)
	b.Spout("numbers", spout.open).Fields("n")
	var forgotten atomic.Int32
	b.Bolt("slow", func(task topology.Task) (topology.Bolt, error) {
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			if in.Int("n") == 0 {
				if forgotten.Add(1) <= 2 {
					in.Hold()
				}
				return nil
			}
			held := in.Hold()
			task.Go(func() error {
				for forgotten.Load() <= 2 && task.Context().Err() == nil {
					held.Extend()
					time.Sleep(timeout / 50)
				}
				held.Ack()
				return nil
			})
			return nil
		}), nil
	}).Shuffle("numbers")
	r := run(t, b)
	if f := r.metricsOf("numbers"); fmt.Sprint(spout.failed) != "map[0:2]" || f.TimedOut != 2 || f.Acked != 2 {
		t.Fatalf("failed %v, with %+v", spout.failed, f)
	}
}

func TestBestEffortTuplesAreNeverReplayed(t *testing.T) {
	for _, how := range []string{"no ackers", "untracked spout", "unanchored bolt"} {
		t.Run(how, func(t *testing.T) {
			b := topology.New("best-effort")
			b.Workers = 2
			if how == "no ackers" {
				b.Config.Ackers = new(0)
			}
			loosen := func(out topology.Output, when string) topology.Output {
				if how == when {
					return out.Untracked()
				}
				return out
			}
			spout := newOwnReplay(200)
			b.Spout("numbers", func(topology.Task) (topology.Spout, error) {
				return struct {
					topology.Acker
					topology.SpoutFunc
				}{spout, func(out topology.Output) error { return spout.Next(loosen(out, "untracked spout")) }}, nil
			}).Fields("n")
			b.BoltFunc("relay", func(in topology.Tuple, out topology.Output) error {
				return forward(in, loosen(out, "unanchored bolt"))
			}).Fields("n").Shuffle("numbers")
			var got tally
			b.BoltFunc("fails", func(in topology.Tuple, _ topology.Output) error {
				got.add(0, in.Int("n"))
				return errors.New("always")
			}).Shuffle("relay")
			r := run(t, b)
			got.check(t, 200, 1, 1)
			if len(spout.acked) != 200 || r.metricsOf("numbers").Failed != 0 {
				t.Fatalf("%d acked, with %+v", len(spout.acked), r.metricsOf("numbers"))
			}
		})
	}
}

func TestMaxPendingIsExactEvenWithinOneCall(t *testing.T) {
	const n, limit = 2000, 7
	b := topology.New("limit")
	b.Workers, b.Config.MaxPending = 2, limit
	var emitted, done, most atomic.Int64
	b.Spout("numbers", func(topology.Task) (topology.Spout, error) {
		return topology.SpoutFunc(func(out topology.Output) error {
			for i := range n {
				out.Emit(i)
				most.Store(max(most.Load(), emitted.Add(1)-done.Load()))
			}
			return topology.ErrEnd
		}), nil
	}).Fields("n")
	b.BoltFunc("sink", func(topology.Tuple, topology.Output) error {
		done.Add(1)
		return nil
	}).Shuffle("numbers")
	run(t, b)
	if most.Load() > limit || done.Load() != n {
		t.Fatalf("%d were in flight at once, and %d done", most.Load(), done.Load())
	}
}

// batcher holds tuples until it has a batch, with no timer to save it.
type batcher struct {
	size int
	held []*topology.Held
}

func (b *batcher) Execute(in topology.Tuple, out topology.Output) error {
	b.held = append(b.held, in.Hold())
	if len(b.held) == b.size {
		return b.Flush(out)
	}
	return nil
}

func (b *batcher) Flush(topology.Output) error {
	for _, h := range b.held {
		h.Ack()
	}
	b.held = nil
	return nil
}

func TestABoltThatWaitsForALargeBatchGetsIt(t *testing.T) {
	b := topology.New("batches")
	b.Workers, b.Config.MessageTimeout = 2, topology.Duration(time.Hour)
	numbers(b, "numbers", 50_123).Parallelism(2)
	b.Bolt("batcher", func(topology.Task) (topology.Bolt, error) { return &batcher{size: 5000}, nil }).Parallelism(3).Shuffle("numbers")
	if f := run(t, b).metricsOf("numbers"); f.Acked != 50_123 || f.Failed != 0 {
		t.Fatalf("got %+v", f)
	}
}

func TestASlowBoltNeedsNoTuning(t *testing.T) {
	// All the work takes five times the timeout.
	const n = 1250
	b := topology.New("slow")
	b.Workers, b.Config.MessageTimeout = 2, topology.Duration(time.Second)
	numbers(b, "numbers", n).Parallelism(2)
	b.BoltFunc("slow", func(topology.Tuple, topology.Output) error {
		time.Sleep(4 * time.Millisecond)
		return nil
	}).Shuffle("numbers")
	t.Parallel()
	if r := run(t, b); r.metricsOf("numbers").Acked != n || float64(r.metricsOf("slow").Executed) >= 1.05*n {
		t.Fatalf("the spout has %+v and the bolt %+v", r.metricsOf("numbers"), r.metricsOf("slow"))
	}
}

func poisoned(policy topology.FailurePolicy, bad func(n int64) bool, got *tally) *topology.Builder {
	b := topology.New("poison")
	b.Workers, b.Config.OnFailure, b.Config.MaxAttempts = 2, policy, 3
	numbers(b, "numbers", 1000).Parallelism(2)
	b.BoltFunc("picky", func(in topology.Tuple, _ topology.Output) error {
		if bad(in.Int("n")) {
			return fmt.Errorf("cannot bear %d", in.Int("n"))
		}
		got.add(0, in.Int("n"))
		return nil
	}).Parallelism(2).Shuffle("numbers")
	return b
}

func TestABadRecordBecomesADeadLetterAndCanBeReplayed(t *testing.T) {
	t.Parallel()
	var fixed atomic.Bool
	var got tally
	r := run(t, poisoned("", func(n int64) bool { return n == 321 && !fixed.Load() }, &got))
	letters := r.deadLetters()
	if len(letters) != 1 || got.size() != 999 {
		t.Fatalf("%d done, and letters %+v", got.size(), letters)
	}
	if l := letters[0]; wire.ToAny(l.Values) != int64(321) || l.Bolt != "picky" || l.Error != "cannot bear 321" || l.Attempts != 3 {
		t.Fatalf("got %+v", l)
	}
	fixed.Store(true)
	r.apply(fsm.Command{Letters: &fsm.LettersOp{Name: "poison"}})
	r.schedule(2)
	r.awaitStatus(fsm.Finished)
	got.check(t, 1000, 1, 1)
	if len(r.deadLetters()) != 0 {
		t.Fatalf("%+v are left", r.deadLetters())
	}
}

func TestTheHaltPolicyFailsTheTopology(t *testing.T) {
	t.Parallel()
	r := start(t, poisoned(topology.Halt, func(n int64) bool { return n == 321 }, new(tally)))
	r.awaitStatus(fsm.Failed)
	if reason := r.topology().Reason; !strings.Contains(reason, "{n=321}") || !strings.Contains(reason, "picky: cannot bear 321") || len(r.deadLetters()) > 0 {
		t.Fatalf("the reason is %q", reason)
	}
}

func TestAnOutageMakesNoDeadLetters(t *testing.T) {
	t.Parallel()
	var got tally
	var over atomic.Bool
	var mu sync.Mutex
	failures, most := map[int64]int{}, 0
	r := start(t, poisoned("", func(n int64) bool {
		if got.size() < 100 || over.Load() {
			return false
		}
		mu.Lock()
		defer mu.Unlock()
		failures[n]++
		most = max(most, failures[n])
		return true
	}, &got))
	r.await("record past its attempts while the spout backs off", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return most > 3 && r.metricsOf("numbers").BackingOff
	})
	over.Store(true)
	r.awaitStatus(fsm.Finished)
	got.check(t, 1000, 1, 1)
	if len(r.deadLetters()) > 0 {
		t.Fatalf("got %+v", r.deadLetters())
	}
}

func TestABatchIsFedByWhicheverSpoutHasRecordsLeft(t *testing.T) {
	b := topology.New("batches")
	b.Config.MessageTimeout = topology.Duration(time.Hour)
	numbers(b, "many", 2000)
	numbers(b, "few", 20)
	b.Bolt("batcher", func(topology.Task) (topology.Bolt, error) { return &batcher{size: 500}, nil }).Shuffle("many").Shuffle("few")
	if f := run(t, b).metricsOf("batcher"); f.Executed != 2020 {
		t.Fatalf("got %+v", f)
	}
}

func TestASlowQueueBehindAHoldCausesNoReplays(t *testing.T) {
	t.Parallel()
	// With no limit to hold them back, the last trees wait for over twenty timeouts.
	const n = 5000
	b := topology.New("queue")
	b.Config.MessageTimeout, b.Config.MaxPending = topology.Duration(250*time.Millisecond), n
	numbers(b, "numbers", n)
	b.Bolt("async", func(task topology.Task) (topology.Bolt, error) {
		queue := make(chan *topology.Held, 4*n)
		task.Go(func() error {
			for {
				select {
				case h := <-queue:
					time.Sleep(1100 * time.Microsecond)
					h.Ack()
				case <-task.Context().Done():
					return nil
				}
			}
		})
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			queue <- in.Hold()
			return nil
		}), nil
	}).Shuffle("numbers")
	if f := run(t, b).metricsOf("async"); float64(f.Executed) >= 1.05*n {
		t.Fatalf("got %+v", f)
	}
}

func TestALongCallToNextStoresDeadLettersAndPauses(t *testing.T) {
	t.Parallel()
	b := topology.New("long")
	b.Config.MaxAttempts = 1
	var emitted atomic.Int64
	var stop atomic.Bool
	b.Spout("numbers", func(topology.Task) (topology.Spout, error) {
		return topology.SpoutFunc(func(out topology.Output) error {
			for !stop.Load() {
				out.Emit(emitted.Add(1))
			}
			return topology.ErrEnd
		}), nil
	}).Fields("n")
	b.BoltFunc("picky", func(in topology.Tuple, _ topology.Output) error {
		if in.Int("n") == 2000 {
			return errors.New("bad")
		}
		return nil
	}).Shuffle("numbers")
	r := start(t, b)
	defer stop.Store(true)
	r.await("dead letter", func() bool { return len(r.deadLetters()) == 1 })
	r.apply(fsm.Command{Pause: &fsm.Pause{Name: "long", Paused: true}})
	// Reports lag, so they can match the live count only once it stands still.
	r.await("pause", func() bool { return r.metricsOf("numbers").Acked == uint64(emitted.Load()-2) })
	stop.Store(true)
	r.apply(fsm.Command{Pause: &fsm.Pause{Name: "long"}})
	r.await("end", func() bool { return r.topology().Terminated() })
}

func TestRecordsThatAreSurelyBadDieThoughNoneSucceeds(t *testing.T) {
	t.Parallel()
	for attempts, execute := range map[int]topology.BoltFunc{
		1: func(topology.Tuple, topology.Output) error { return topology.BadRecord(errors.New("does not parse")) },
		2: func(in topology.Tuple, _ topology.Output) error { return errors.New(in.String("n")) },
	} {
		b := topology.New("bad")
		b.Config.MaxAttempts = 2
		numbers(b, "numbers", 3)
		b.BoltFunc("picky", execute).Shuffle("numbers")
		if letters := run(t, b).deadLetters(); len(letters) != 3 || letters[0].Attempts != attempts {
			t.Errorf("got %+v", letters)
		}
	}
}

func TestAtFullSpeedOnlyTheRecordsThatFailOrAreForgottenComeAgain(t *testing.T) {
	const n = 400_000
	b := topology.New("fast")
	b.Workers, b.Config.MessageTimeout = 2, topology.Duration(3*time.Second)
	numbers(b, "numbers", n)
	b.BoltFunc("relay", forward).Shuffle("numbers").Fields("n").Parallelism(2)
	var troubles once
	seen := make([]atomic.Int32, n)
	b.BoltFunc("sink", func(in topology.Tuple, _ topology.Output) error {
		number := in.Int("n")
		seen[number].Add(1)
		switch {
		case number%10_000 == 9_999 && troubles.first(number):
			return errors.New("unlucky")
		case number >= n-2000 && number%1000 == 0 && troubles.first(number):
			in.Hold()
		}
		return nil
	}).ByFields("relay", "n").Parallelism(3)
	r := run(t, b)
	for number := range n {
		want := int32(1)
		if number%10_000 == 9_999 || number >= n-2000 && number%1000 == 0 {
			want = 2
		}
		if got := seen[number].Load(); got != want {
			t.Fatalf("%d came %d times", number, got)
		}
	}
	if f := r.metricsOf("numbers"); f.Acked != n || f.Failed != 42 || f.TimedOut != 2 {
		t.Fatalf("got %+v", f)
	}
}

// oneStuck is a spout that sends one of its numbers to the stream "stuck", and gives up what fails.
type oneStuck struct {
	next, stuck, end int64
	givenUp          []any
	release          func()
}

func (s *oneStuck) Next(out topology.Output) error {
	s.next++
	switch {
	case s.next > s.end:
		return topology.ErrEnd
	case s.next == s.stuck:
		out = out.Stream("stuck")
	}
	out.WithID(s.next).Emit(s.next)
	return nil
}

func (s *oneStuck) giveUp(id any) {
	s.givenUp = append(s.givenUp, id)
	s.release()
}

type (
	stuckDropper struct{ *oneStuck }
	stuckFailer  struct{ *oneStuck }
)

func (s stuckDropper) Drop(id any, _ error) { s.giveUp(id) }
func (s stuckFailer) Fail(id any)           { s.giveUp(id) }

func TestASpoutIsNotToldThatARecordFailedForItsNeighboursTimeout(t *testing.T) {
	t.Parallel()
	for name, wrap := range map[string]func(*oneStuck) topology.Spout{
		"Dropper": func(s *oneStuck) topology.Spout { return stuckDropper{s} },
		"Failer":  func(s *oneStuck) topology.Spout { return stuckFailer{s} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			released := make(chan struct{})
			spout := &oneStuck{stuck: 49_000, end: 50_000, release: sync.OnceFunc(func() { close(released) })}
			b := topology.New("stuck")
			b.Config.MessageTimeout = topology.Duration(3 * time.Second)
			b.Spout("numbers", func(topology.Task) (topology.Spout, error) { return wrap(spout), nil }).Fields("n").Stream("stuck", "n")
			b.BoltFunc("quick", discard).Shuffle("numbers")
			b.BoltFunc("stuck", func(topology.Tuple, topology.Output) error {
				<-released
				return nil
			}).Read(topology.Input{From: "numbers", Stream: "stuck", Grouping: topology.Shuffle})
			run(t, b)
			if len(spout.givenUp) != 1 || spout.givenUp[0] != spout.stuck {
				t.Fatalf("it was told of %v", spout.givenUp)
			}
		})
	}
}

// A cluster that is being upgraded stores the letters that failed again in a request of its own, which a full store refuses.
func TestLettersThatAFullStoreRefusedStayGoneOnceTheyAreDiscarded(t *testing.T) {
	t.Parallel()
	m := spoil(t, 1, topology.New("exact"), 3)
	m.fillStore()
	m.replay(func(topology.Tuple, topology.Output) error { return topology.BadRecord(errors.New("again")) })
	m.awaitError("is full")
	m.apply(fsm.Command{Letters: &fsm.LettersOp{Name: "exact", Discard: true}})
	m.killAndWait()
	if letters := m.deadLetters(); len(letters) > 0 {
		t.Fatalf("got %+v", letters)
	}
}
