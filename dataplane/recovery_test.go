package dataplane_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
)

// gated emits the numbers below n, but only as many as its gate allows, so that a test decides when
// the input may end. Its one split is resumable.
type gated struct {
	next, n int64
	gate    *atomic.Int64
}

func gatedNumbers(b *topology.Builder, n int64, gate *atomic.Int64) *topology.SpoutNode {
	return b.Spout("numbers", func(t topology.Task) (topology.Spout, error) {
		position, _ := t.Position("all")
		next, _ := strconv.ParseInt(position, 10, 64)
		return &gated{next, n, gate}, nil
	}).Fields("n")
}

func (g *gated) Next(out topology.Output) error {
	if g.next == g.n {
		return topology.ErrEnd
	}
	if g.next < g.gate.Load() {
		out.Emit(g.next)
		g.next++
	}
	return nil
}

func (g *gated) Positions() map[string]string { return map[string]string{"all": fmt.Sprint(g.next)} }

// upset lets the input through in steps, and injects one fault at a random point of each.
func upset(r *rig, n int64, gate *atomic.Int64, progress func() int64, seed uint64) {
	const faults = 12
	random := rand.New(rand.NewPCG(seed, 0))
	for i := range int64(faults) {
		gate.Store(n * (i + 1) / (faults + 1))
		point := gate.Load() - random.Int64N(n/(faults+1))
		for deadline := time.Now().Add(patience); progress() < point; time.Sleep(50 * time.Microsecond) {
			if time.Now().After(deadline) {
				r.t.Fatalf("stuck at %d of %d after %d faults: %s", progress(), point, i, r.errors())
			}
		}
		workers := r.topology().Workers
		switch victim := workers[random.IntN(len(workers))].ID; {
		case i%4 == 3:
			// The first move finds a free slot, and the others go into the survivors.
			r.workers[victim].stop()
			r.schedule(int(max(0, 4-i)), victim)
		case i%2 == 0:
			r.cutLinks(workers[len(workers)-1].ID)
		default:
			r.restart(victim)
		}
	}
	gate.Store(n)
}

func TestNothingIsLostToBrokenLinksRestartsAndMoves(t *testing.T) {
	for seed := range uint64(3) {
		const n = 60_000
		b := topology.New("faults")
		// With this timeout, only the notice of a loss can bring a replay.
		b.Workers, b.Config.MessageTimeout = 4, topology.Duration(time.Hour)
		var gate, highest atomic.Int64
		gatedNumbers(b, n, &gate)
		b.BoltFunc("relay", forward).Fields("n").Parallelism(4).Shuffle("numbers")
		var got tally
		b.BoltFunc("sink", func(in topology.Tuple, _ topology.Output) error {
			got.add(0, in.Int("n"))
			if n := in.Int("n") + 1; n > highest.Load() {
				highest.Store(n)
			}
			return nil
		}).Parallelism(3).ByFields("relay", "n")
		r := start(t, b)
		upset(r, n, &gate, func() int64 { return highest.Load() + 2000 }, seed)
		r.awaitStatus(fsm.Finished)
		got.check(t, n, 1, math.MaxInt)
		if len(r.deadLetters()) > 0 {
			t.Fatalf("got %+v", r.deadLetters())
		}
	}
}

func TestARestartedSpoutResumesNearWhereItWas(t *testing.T) {
	t.Parallel()
	b := topology.New("resume")
	var gate atomic.Int64
	gate.Store(500)
	gatedNumbers(b, 1000, &gate)
	var got tally
	b.Bolt("sink", got.open).Shuffle("numbers")
	r := start(t, b)
	r.await("stored position", func() bool { return r.topology().Positions["numbers"]["all"] == "500" })
	r.restart(1)
	gate.Store(1000)
	r.awaitStatus(fsm.Finished)
	got.check(t, 1000, 1, 1)
}

// watched is a spout that records its calls.
type watched struct {
	gated
	mu    *sync.Mutex
	calls *[]string
}

func (w *watched) note(call string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if n := len(*w.calls); n == 0 || (*w.calls)[n-1] != call {
		*w.calls = append(*w.calls, call)
	}
}

func (w *watched) Next(out topology.Output) error { w.note("next"); return w.gated.Next(out) }
func (w *watched) Activate()                      { w.note("activate") }
func (w *watched) Deactivate()                    { w.note("deactivate") }
func (w *watched) Close() error                   { w.note("close"); return nil }

func TestPauseRebalanceAndKillWaitOnlyForWhatIsPending(t *testing.T) {
	b := topology.New("life")
	b.Workers, b.Config.MessageTimeout = 2, topology.Duration(time.Hour)
	var gate atomic.Int64
	var mu sync.Mutex
	var calls []string
	b.Spout("numbers", func(t topology.Task) (topology.Spout, error) {
		position, _ := t.Position("all")
		next, _ := strconv.ParseInt(position, 10, 64)
		return &watched{gated{next, math.MaxInt64, &gate}, &mu, &calls}, nil
	}).Fields("n")
	var got tally
	b.Bolt("sink", got.open).Parallelism(2).Shuffle("numbers")
	// Nothing but a flush makes this bolt ack.
	b.Bolt("batcher", func(topology.Task) (topology.Bolt, error) { return &batcher{size: -1}, nil }).Shuffle("numbers")
	r := start(t, b)
	emit := func(n int64) {
		gate.Add(n)
		r.await("tuples", func() bool { return int64(got.size()) == gate.Load() })
	}
	emit(100)
	r.apply(fsm.Command{Pause: &fsm.Pause{Name: "life", Paused: true}})
	r.await("acks while paused", func() bool { return r.metricsOf("numbers").Acked == 100 })
	r.apply(fsm.Command{Pause: &fsm.Pause{Name: "life"}})
	emit(100)
	r.apply(fsm.Command{Rebalance: &fsm.Rebalance{Name: "life", Workers: new(3), Executors: map[string]int{"sink": 8}}})
	r.await("drain", func() bool { return r.topology().Stop == nil })
	r.workers[1].stop()
	r.schedule(3)
	emit(100)
	r.apply(fsm.Command{Kill: &fsm.Kill{Name: "life"}})
	r.await("drain", func() bool { return r.topology().Terminated() })
	r.workers[3].stop()
	got.check(t, 300, 1, 1)
	want := "[activate next deactivate activate next deactivate close activate next deactivate close]"
	if f := r.metricsOf("numbers"); f.Acked != 300 || len(got.byTask) != 8 || fmt.Sprint(calls) != want {
		t.Fatalf("got %+v over %d tasks, with calls %v", f, len(got.byTask), calls)
	}
}

func TestTheEndWaitsForUntrackedTuplesThatAreHeld(t *testing.T) {
	b := topology.New("tail")
	b.Config.Ackers = new(0)
	numbers(b, "numbers", 1)
	held := make(chan *topology.Held, 1)
	b.BoltFunc("async", func(in topology.Tuple, _ topology.Output) error {
		held <- in.Hold()
		return nil
	}).Fields("n").Shuffle("numbers")
	var got tally
	b.Bolt("sink", got.open).Shuffle("async")
	r := start(t, b)
	r.await("report of the hold", func() bool { return r.metricsOf("async").HeldFor > 100*time.Millisecond || r.topology().Terminated() })
	h := <-held
	h.Output().Emit(0)
	h.Ack()
	r.awaitStatus(fsm.Finished)
	got.check(t, 1, 1, 1)
}

func TestASupersededWorkerStops(t *testing.T) {
	b := topology.New("fence")
	b.Workers = 2
	var gate atomic.Int64
	gatedNumbers(b, 100, &gate)
	var open atomic.Int32
	var got tally
	b.Bolt("sink", func(task topology.Task) (topology.Bolt, error) {
		open.Add(1)
		task.Go(func() error {
			<-task.Context().Done()
			open.Add(-1)
			return nil
		})
		return got.open(task)
	}).Shuffle("numbers")
	r := start(t, b)
	r.awaitStatus(fsm.Active)
	defer r.workers[2].stop()
	r.launch(2)
	r.await("hand-over", func() bool { w := r.topology().Worker(2); return w.Incarnation == 2 && w.Up > 0 && open.Load() == 1 })
	gate.Store(100)
	r.awaitStatus(fsm.Finished)
	got.check(t, 100, 1, 2)
}

func TestPositionFollowsWhatTheTaskStores(t *testing.T) {
	t.Parallel()
	for _, guarantee := range []topology.Guarantee{topology.AtLeastOnce, topology.ExactlyOnce} {
		b := topology.New("follow")
		b.Config.Guarantee = guarantee
		var gate atomic.Int64
		gate.Store(5)
		tasks := make(chan topology.Task, 1)
		b.Spout("numbers", func(t topology.Task) (topology.Spout, error) {
			tasks <- t
			return &gated{0, 10, &gate}, nil
		}).Fields("n")
		r := start(t, b)
		task := <-tasks
		r.await("the task to see its position", func() bool {
			position, _ := task.Position("all")
			return position == "5"
		})
		if stored := r.topology().Positions["numbers"]["all"]; stored != "5" {
			t.Errorf("%s: the task saw its position while %q was stored", guarantee, stored)
		}
	}
}

// endless emits in one call to Next until it is stopped, and then once more. Its position is its count of emits.
type endless struct {
	task           topology.Task
	emitted        atomic.Int64
	askedAfterStop atomic.Bool
}

func (s *endless) Next(out topology.Output) error {
	for stopped := false; !stopped; {
		stopped = s.task.Context().Err() != nil
		out.Emit(s.emitted.Add(1))
	}
	return nil
}

func (s *endless) Positions() map[string]string {
	s.askedAfterStop.Store(s.task.Context().Err() != nil)
	return map[string]string{"all": strconv.FormatInt(s.emitted.Load(), 10)}
}

// A stop drops the emits of a call that is under way, so the spout's position is then past records that nobody got.
func TestASpoutThatIsStoppedInACallIsNotAskedForItsPositions(t *testing.T) {
	t.Parallel()
	b := topology.New("endless")
	s := new(endless)
	b.Spout("numbers", func(t topology.Task) (topology.Spout, error) {
		s.task = t
		return s, nil
	}).Fields("n")
	b.BoltFunc("sink", discard).Shuffle("numbers")
	r := start(t, b)
	r.await("a long call", func() bool { return s.emitted.Load() > 2000 })
	r.workers[1].stop()
	if s.askedAfterStop.Load() {
		t.Fatal("it was asked")
	}
}
