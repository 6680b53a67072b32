package dataplane_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
)

func exactly(workers int) *topology.Builder {
	b := topology.New("exact")
	b.Workers, b.Config.Guarantee, b.Config.CheckpointInterval = workers, topology.ExactlyOnce, topology.Duration(20*time.Millisecond)
	return b
}

// book is an outside system that takes batches in transactions, and counts how often it has each line.
type book struct {
	mu      sync.Mutex
	lines   map[string]int
	markers map[string]uint64
	down    atomic.Bool
}

type bookWriter struct {
	*book
	pending []byte
}

func (k *book) open(topology.Task) (topology.Bolt, error) { return &bookWriter{book: k}, nil }

func (w *bookWriter) Execute(in topology.Tuple, _ topology.Output) error {
	w.pending = fmt.Appendln(w.pending, in.Values()...)
	return nil
}

func (w *bookWriter) Prepare() (data []byte, _ error) {
	data, w.pending = w.pending, nil
	return data, nil
}

func (k *book) Commit(_ context.Context, batch topology.Batch) error {
	if k.down.Load() {
		return errors.New("the book is closed")
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.lines == nil {
		k.lines, k.markers = map[string]int{}, map[string]uint64{}
	}
	if shard := fmt.Sprint(batch.Run, batch.Shard); batch.Checkpoint > k.markers[shard] {
		k.markers[shard] = batch.Checkpoint
		for line := range strings.Lines(string(batch.Data)) {
			k.lines[strings.TrimSpace(line)]++
		}
	}
	return nil
}

func (k *book) read() map[string]int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return maps.Clone(k.lines)
}

func (k *book) want(t *testing.T, lines ...string) {
	t.Helper()
	got := k.read()
	for _, line := range lines {
		if got[line] != 1 {
			t.Fatalf("%q is there %d times, among %d lines for %d", line, got[line], len(got), len(lines))
		}
		delete(got, line)
	}
	if len(got) > 0 {
		t.Fatalf("there are strangers: %.300v", fmt.Sprint(got))
	}
}

// ranker numbers the tuples of each key, and gives the totals at the end. It fails after its effects.
type ranker struct {
	totals *topology.State[int]
	fails  func(n int64) error
}

func ranking(b *topology.Builder, from string, fails func(n int64) error) *topology.BoltNode {
	return b.Bolt("rank", func(t topology.Task) (topology.Bolt, error) {
		return ranker{topology.NewState[int](t, "totals"), fails}, nil
	}).ByFields(from, "key").Fields("key", "rank").Stateful()
}

func (r ranker) Execute(in topology.Tuple, out topology.Output) error {
	n := r.totals.At(in)
	*n++
	out.Emit(in.Field("key"), *n)
	if r.fails == nil {
		return nil
	}
	return r.fails(in.Int("n"))
}

func (r ranker) Finish(out topology.Output) error {
	for key, n := range r.totals.All() {
		out.Emit(key.At(0), fmt.Sprint("total ", n))
	}
	return nil
}

const keys = 50

func keying(in topology.Tuple, out topology.Output) error {
	out.Emit(in.Int("n")%keys, in.Field("n"))
	return nil
}

// ranks returns what a ranker makes of the numbers below n, but for some.
func ranks(n int, missing ...int) (lines []string) {
	totals := map[int]int{}
	for i := range n {
		if !slices.Contains(missing, i) {
			totals[i%keys]++
			lines = append(lines, fmt.Sprint(i%keys, totals[i%keys]))
		}
	}
	for key, total := range totals {
		lines = append(lines, fmt.Sprint(key, " total ", total))
	}
	return lines
}

// sometimes fails one call in so many, and never the same number twice.
func sometimes(odds int) func(int64) error {
	var failed sync.Map
	return func(n int64) error {
		if rand.IntN(odds) == 0 {
			if _, again := failed.LoadOrStore(n, true); !again {
				return errors.New("unlucky")
			}
		}
		return nil
	}
}

// remote settles its tuples from a goroutine, as a shell bolt does.
func remote(fails func(int64) error) func(topology.Task) (topology.Bolt, error) {
	return func(t topology.Task) (topology.Bolt, error) {
		held := make(chan *topology.Held, 100)
		t.Go(func() error {
			for {
				select {
				case h := <-held:
					var receivers []int
					_ = keying(h.Tuple, h.Output().Receivers(&receivers))
					if len(receivers) != 1 {
						return topology.Fatal(fmt.Errorf("it went to %v", receivers))
					} else if err := fails(h.Int("n")); err != nil {
						h.Fail(err)
					} else {
						h.Ack()
					}
				case <-t.Context().Done():
					return nil
				}
			}
		})
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			select {
			case held <- in.Hold():
			case <-t.Context().Done():
			}
			return nil
		}), nil
	}
}

func TestEveryRecordCountsOnceThroughFaultsFailuresAndRebalances(t *testing.T) {
	t.Parallel()
	const n = 24_000
	b := exactly(3)
	var gate atomic.Int64
	gatedNumbers(b, n, &gate)
	b.Bolt("key", remote(sometimes(500))).Shuffle("numbers").Fields("key", "n").Parallelism(3)
	ranking(b, "key", sometimes(500)).Parallelism(2).Tasks(5)
	var out book
	b.Bolt("out", out.open).Shuffle("rank").Parallelism(2)
	r := start(t, b)
	last := func() int { return r.topology().LastWorker }
	rebalance := func(workers, tasks int) func() {
		return func() {
			r.apply(fsm.Command{Rebalance: &fsm.Rebalance{Name: "exact", Workers: &workers, Executors: map[string]int{"rank": tasks, "out": tasks}, Tasks: map[string]int{"rank": tasks}}})
			r.await("rest", func() bool { return len(r.topology().Workers) == 0 })
			r.schedule(workers)
		}
	}
	faults := []func(){
		func() { r.cutLinks(3) },
		func() { r.restart(1) },
		func() { r.restart(2); r.restart(3) },
		rebalance(1, 1),
		func() {
			out.down.Store(true)
			r.awaitError("the book is closed")
			r.restart(last())
			out.down.Store(false)
		},
		rebalance(3, 3),
		func() { r.workers[last()].stop(); r.schedule(0, last()) },
		rebalance(2, 2),
		func() { r.restart(last()) },
	}
	for _, fault := range faults {
		before := len(out.read())
		gate.Add(n / 10)
		r.await("output", func() bool { return len(out.read()) > before+50 && r.topology().Status() == fsm.Active })
		epoch := r.topology().Epoch
		gate.Add(50)
		fault()
		r.await("a new epoch", func() bool { return r.topology().Epoch > epoch })
	}
	gate.Store(n)
	r.awaitStatus(fsm.Finished)
	out.want(t, ranks(n)...)
	if in, rank := r.metricsOf("numbers"), r.metricsOf("rank"); in.Emitted != n || in.Acked != n || rank.Acked != n || rank.Emitted != n+keys || len(r.deadLetters()) > 0 {
		t.Fatalf("got %+v and %+v", in, rank)
	}
}

func TestABadRecordCountsNothingUntilItIsReplayed(t *testing.T) {
	t.Parallel()
	b := exactly(2)
	b.Config.MaxAttempts = 2
	gatedNumbers(b, 1000, wideOpen())
	b.BoltFunc("key", keying).Shuffle("numbers").Fields("key", "n")
	var fixed atomic.Bool
	ranking(b, "key", func(n int64) error {
		if n == 300 && !fixed.Load() {
			return errors.New("unlucky")
		} else if n == 301 && !fixed.Load() {
			panic(topology.BadRecord(errors.New("bad")))
		}
		return nil
	}).Parallelism(3)
	var out book
	var others tally
	b.Bolt("out", out.open).Shuffle("rank")
	b.Bolt("other", others.open).Shuffle("key")
	r := run(t, b)
	out.want(t, ranks(1000, 300, 301)...)
	if letters := r.deadLetters(); len(letters) != 2 || letters[0].Attempts+letters[1].Attempts != 3 || letters[0].Bolt != "rank" {
		t.Fatalf("got %+v", letters)
	}
	fixed.Store(true)
	r.apply(fsm.Command{Letters: &fsm.LettersOp{Name: "exact"}})
	r.schedule(2)
	r.awaitStatus(fsm.Finished)
	if got := out.read(); got["0 20"] != 1 || got["1 total 20"] != 1 || len(r.deadLetters()) > 0 {
		t.Fatalf("got %v", got)
	}
	others.check(t, 1000, 1, 1)
}

func wideOpen() *atomic.Int64 {
	gate := new(atomic.Int64)
	gate.Store(1 << 60)
	return gate
}

func TestAnOutageKeepsTheOrderAndMakesNoDeadLetter(t *testing.T) {
	t.Parallel()
	b := exactly(1)
	b.Config.MaxAttempts, b.Config.CheckpointTimeout = 1, topology.Duration(200*time.Millisecond)
	gatedNumbers(b, 500, wideOpen())
	var over atomic.Bool
	var next int64
	b.BoltFunc("sink", func(in topology.Tuple, _ topology.Output) error {
		if next == 100 && !over.Load() {
			return topology.Transient(errors.New("no database"))
		}
		next++
		if in.Int("n") != next-1 {
			return topology.Fatal(errors.New("out of order"))
		}
		return nil
	}).Shuffle("numbers")
	r := start(t, b)
	r.await("a blocked checkpoint", func() bool {
		f := r.metricsOf("sink")
		return f.Blocking != nil && strings.Contains(f.Blocking.Why, "no database")
	})
	over.Store(true)
	r.awaitStatus(fsm.Finished)
	if next != 500 || len(r.deadLetters()) > 0 {
		t.Fatalf("%d came", next)
	}
}

// summer emits the sum of each batch, anchored to it. It has no Flush, like a shell bolt.
type summer struct {
	held  []*topology.Held
	fails func(int64) error
}

func (s *summer) Execute(in topology.Tuple, out topology.Output) error {
	s.held = append(s.held, in.Hold())
	if len(s.held) < 7 {
		return nil
	}
	return s.Tick(time.Time{}, out)
}

func (s *summer) Tick(_ time.Time, out topology.Output) error {
	var sum int64
	for _, h := range s.held {
		sum += h.Int("n")
	}
	if len(s.held) > 0 {
		out.Anchor(s.held...).Emit(sum)
	}
	for _, h := range s.held {
		if err := s.fails(h.Int("n")); err != nil {
			h.Fail(err)
		} else {
			h.Ack()
		}
	}
	s.held = nil
	return nil
}

type adder struct{ sum *topology.State[int64] }

func (a adder) Execute(in topology.Tuple, _ topology.Output) error {
	*a.sum.At(in) += in.Int("n")
	return nil
}

func (a adder) Finish(out topology.Output) error {
	for _, sum := range a.sum.All() {
		out.Emit(sum)
	}
	return nil
}

func TestABatchWithAFailedTupleIsDoneAgainWholeAndHeldTuplesOutlastACrash(t *testing.T) {
	t.Parallel()
	const n = 2000
	b := exactly(2)
	var gate atomic.Int64
	gate.Store(3)
	gatedNumbers(b, n, &gate)
	fails := sometimes(100)
	b.Bolt("batch", func(topology.Task) (topology.Bolt, error) { return &summer{fails: fails}, nil }).Shuffle("numbers").Fields("n").Tick(time.Second)
	b.Bolt("add", func(t topology.Task) (topology.Bolt, error) { return adder{topology.NewState[int64](t, "sum")}, nil }).
		Global("batch").Fields("sum").Stateful().Parallelism(2)
	var out book
	b.Bolt("out", out.open).Shuffle("add")
	r := start(t, b)
	r.await("a checkpoint past the held tuples", func() bool { return r.topology().Positions["numbers"]["all"] == "3" })
	r.restart(1)
	r.restart(2)
	gate.Store(n)
	r.awaitStatus(fsm.Finished)
	out.want(t, fmt.Sprint(n*(n-1)/2))
	if r.metricsOf("batch").Failed == 0 {
		t.Fatal("nothing failed")
	}
}

func TestAFailedHeldTupleThatChangedTheStateCausesARollback(t *testing.T) {
	t.Parallel()
	for _, always := range []bool{false, true} {
		b := exactly(1)
		gatedNumbers(b, 100, wideOpen())
		var failures once
		b.Bolt("add", func(t topology.Task) (topology.Bolt, error) {
			a := adder{topology.NewState[int64](t, "sum")}
			return struct {
				topology.Finisher
				topology.BoltFunc
			}{a, func(in topology.Tuple, out topology.Output) error {
				if h := in.Hold(); in.Int("n") == 50 && (always || failures.first(0)) {
					h.Fail(topology.BadRecord(errors.New("bad")))
				} else {
					h.Ack()
				}
				return a.Execute(in, out)
			}}, nil
		}).Global("numbers").Fields("sum").Stateful()
		var out book
		b.Bolt("out", out.open).Shuffle("add")
		r := start(t, b)
		if always {
			r.awaitStatus(fsm.Failed)
			if !strings.Contains(r.topology().Reason, "after acting on it: bad") {
				t.Fatal(r.topology().Reason)
			}
		} else {
			r.awaitStatus(fsm.Finished)
			if r.topology().Rollbacks.Count != 1 {
				t.Fatalf("got %+v", r.topology().Rollbacks)
			}
			out.want(t, "4950")
		}
	}
}

func stuckInAVeryLongCall(release chan struct{}) { <-release }

func TestAStuckTaskIsNamedWithItsStackAndHoldsUpNoOtherBranch(t *testing.T) {
	t.Parallel()
	b := exactly(2)
	b.Config.CheckpointTimeout = topology.Duration(200 * time.Millisecond)
	var gate atomic.Int64
	gatedNumbers(b, 1000, &gate)
	b.Spout("one", func(t topology.Task) (topology.Spout, error) { return topology.Items(t, []int{1000}), nil }).Fields("n")
	release := make(chan struct{})
	free := sync.OnceFunc(func() { close(release) })
	defer free()
	b.BoltFunc("stuck", func(in topology.Tuple, out topology.Output) error {
		stuckInAVeryLongCall(release)
		return forward(in, out)
	}).Shuffle("one").Fields("n")
	b.BoltFunc("key", keying).Shuffle("numbers").Shuffle("stuck").Fields("key", "n")
	ranking(b, "key", nil)
	var out book
	b.Bolt("out", out.open).Shuffle("rank")
	r := start(t, b)
	r.await("the culprit", func() bool { return r.metricsOf("stuck").Blocking != nil })
	for range 4 {
		want := uint64(gate.Add(200))
		r.await("tuples between the aborts", func() bool { return r.metricsOf("rank").Executed == want })
	}
	if blocking := r.metricsOf("stuck").Blocking; !strings.Contains(blocking.Stack, "stuckInAVeryLongCall") || blocking.Task != 3 ||
		r.metricsOf("key").Blocking != nil || r.metricsOf("numbers").Blocking != nil || len(out.read()) > 0 {
		t.Fatalf("got %+v, and %+v", blocking, r.metricsOf("key").Blocking)
	}
	free()
	r.await("a commit of what the aborts left", func() bool { return len(out.read()) == 801 })
	r.restart(1)
	gate.Store(1000)
	r.awaitStatus(fsm.Finished)
	out.want(t, ranks(1001)...)
}

func TestATaskThatWaitsToOpenAgainIsNamedWithItsErrorAndNoStack(t *testing.T) {
	t.Parallel()
	b := exactly(1)
	b.Config.CheckpointTimeout = topology.Duration(200 * time.Millisecond)
	var gate atomic.Int64
	gatedNumbers(b, 10, &gate)
	var fixed atomic.Bool
	b.Bolt("key", func(topology.Task) (topology.Bolt, error) {
		if !fixed.Load() {
			return nil, errors.New("no database")
		}
		return topology.BoltFunc(keying), nil
	}).Shuffle("numbers").Fields("key", "n")
	ranking(b, "key", nil)
	r := start(t, b)
	r.await("the cause", func() bool {
		blocking := r.metricsOf("key").Blocking
		return blocking != nil && strings.Contains(blocking.Why, "no database") && blocking.Stack == ""
	})
	fixed.Store(true)
	gate.Store(10)
	r.awaitStatus(fsm.Finished)
}

func TestASlowBoltStillTakesCheckpoints(t *testing.T) {
	t.Parallel()
	b := exactly(1)
	gatedNumbers(b, 1<<40, wideOpen())
	b.BoltFunc("fast", forward).Shuffle("numbers").Fields("n")
	b.BoltFunc("slow", func(topology.Tuple, topology.Output) error { time.Sleep(20 * time.Millisecond); return nil }).Shuffle("fast")
	r := start(t, b)
	r.await("checkpoints", func() bool { c := r.topology().Checkpoint; return c != nil && c.ID >= 4 })
	if ahead := r.metricsOf("numbers").Emitted - r.metricsOf("slow").Executed; ahead > 100 {
		t.Fatalf("%d tuples are ahead of a barrier", ahead)
	}
}

func countingBook(workers int, n int64, gate *atomic.Int64) (*topology.Builder, *book) {
	b, out := exactly(workers), new(book)
	gatedNumbers(b, n, gate)
	b.BoltFunc("key", keying).Shuffle("numbers").Fields("key", "n")
	ranking(b, "key", nil).Parallelism(2)
	b.Bolt("out", out.open).Shuffle("rank")
	return b, out
}

func TestWithNoClusterItKeepsCountingAndPublishesLater(t *testing.T) {
	t.Parallel()
	var gate atomic.Int64
	gate.Store(100)
	b, out := countingBook(2, 5000, &gate)
	r := start(t, b)
	r.await("output", func() bool { return len(out.read()) == 100 })
	r.away.Lock()
	gate.Store(5000)
	r.await("counting", func() bool { return r.metricsOf("out").Executed == 5000+keys })
	early := len(out.read())
	r.away.Unlock()
	r.awaitStatus(fsm.Finished)
	out.want(t, ranks(5000)...)
	if early != 100 || r.topology().Rollbacks.Count > 0 {
		t.Fatalf("%d lines were published early, with %+v", early, r.topology().Rollbacks)
	}
}

func TestLayersAreMergedAndAnIdleTopologyWritesNothing(t *testing.T) {
	t.Parallel()
	var gate atomic.Int64
	b, out := countingBook(1, 4000, &gate)
	r := start(t, b)
	for range 39 {
		want := int(gate.Add(100))
		r.await("output", func() bool { return len(out.read()) == want })
	}
	r.await("checkpoints that are not stored", func() bool {
		c := r.topology().Checkpoint
		return r.checkpoints().Last.Sub(c.Time) > 200*time.Millisecond && len(c.Shards[0].Layers) < 16
	})
	r.restart(1)
	gate.Store(4000)
	r.awaitStatus(fsm.Finished)
	out.want(t, ranks(4000)...)
}

func TestLostStateIsStoredAgainOrElseStopsTheTopology(t *testing.T) {
	t.Parallel()
	var gate atomic.Int64
	b, out := countingBook(1, 1<<40, &gate)
	r := start(t, b)
	lose := func() (lost string) {
		want := int(gate.Add(10))
		r.await("output", func() bool { return len(out.read()) == want })
		blobs := r.topology().Checkpoint.Blobs()
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, name := range blobs {
			delete(r.blobs, name)
		}
		return blobs[0]
	}
	for lost := lose(); slices.Contains(r.topology().Checkpoint.Blobs(), lost); {
		want := int(gate.Add(1))
		r.await("output", func() bool { return len(out.read()) == want })
	}
	r.restart(1)
	lose()
	r.workers[1].stop()
	r.mu.Lock()
	clear(r.blobs)
	r.mu.Unlock()
	r.launch(1)
	r.awaitStatus(fsm.Failed)
	if !strings.Contains(r.topology().Reason, "none has a good copy") {
		t.Fatal(r.topology().Reason)
	}
	out.want(t, slices.DeleteFunc(ranks(int(gate.Load())), func(line string) bool { return strings.Contains(line, "total") })...)
}

// queue is a source that only knows ack and fail.
type queue struct {
	mu            sync.Mutex
	waiting       []int
	acked, failed int
}

type consumer struct{ *queue }

func (c consumer) Next(out topology.Output) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.waiting) > 0 {
		out.WithID(c.waiting[0]).Emit(c.waiting[0])
		c.waiting = c.waiting[1:]
	}
	return nil
}

func (q *queue) Ack(any) { q.update(func() { q.acked++ }) }
func (q *queue) Fail(id any) {
	q.update(func() { q.failed, q.waiting = q.failed+1, append(q.waiting, id.(int)) })
}

func (q *queue) update(change func()) (acked, failed int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	change()
	return q.acked, q.failed
}

func TestASpoutThatCannotRewindIsAckedByACommitAndFailedByARollback(t *testing.T) {
	t.Parallel()
	b, q := exactly(2), &queue{waiting: []int{0, 1, 2}}
	b.Config.CheckpointInterval, b.Config.MaxPending = topology.Duration(time.Hour), 2
	b.Spout("numbers", func(topology.Task) (topology.Spout, error) { return consumer{q}, nil }).Fields("n")
	var out book
	b.Bolt("out", out.open).Shuffle("numbers")
	r := start(t, b)
	r.await("a checkpoint for the limit", func() bool { return r.metricsOf("out").Executed == 3 && len(out.read()) == 2 })
	r.cutLinks(2)
	r.await("a fail", func() bool { acked, failed := q.update(func() {}); return acked == 2 && failed == 1 })
	q.update(func() { q.waiting = append(q.waiting, 3) })
	r.await("the rest", func() bool { acked, _ := q.update(func() {}); return acked == 4 && len(out.read()) == 4 })
	out.want(t, "0", "1", "2", "3")
	if r.topology().Guarantee() != topology.AtLeastOnce {
		t.Fatal(r.topology().Guarantee())
	}
}

func TestASpoutThatCouldNeitherRewindNorRepeatIsRefused(t *testing.T) {
	b := exactly(1)
	numbers(b, "numbers", 1)
	r := start(t, b)
	r.awaitStatus(fsm.Failed)
	if !strings.Contains(r.topology().Reason, "give it Positions") {
		t.Fatal(r.topology().Reason)
	}
}
