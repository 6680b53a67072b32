package dataplane_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
)

// awaitCommits waits for so many more checkpoints.
func (r *rig) awaitCommits(n int) {
	r.t.Helper()
	last := r.topology().Checkpoint
	r.await("checkpoints", func() bool {
		if now := r.topology().Checkpoint; now != nil && (last == nil || now.ID > last.ID) {
			last = now
			n--
		}
		return n <= 0
	})
}

// The slow bolt's queue is minutes long, and so is that of the fast bolt before it, which emits four tuples for each.
func TestCheckpointsOvertakeTheQueueOfABoltThatTurnsSlow(t *testing.T) {
	t.Parallel()
	const records, copies, slowFrom = 20_000, 4, 12_000
	// Long tuples fill a queue with few, so that storing it takes no time even on a busy machine.
	padding := strings.Repeat(" ", 200)
	b := exactly(2)
	b.Config.CheckpointTimeout = topology.Duration(2 * time.Second)
	gatedNumbers(b, records, wideOpen())
	b.BoltFunc("pad", func(in topology.Tuple, out topology.Output) error {
		out.Emit(in.Field("n"), padding)
		return nil
	}).Shuffle("numbers").Fields("n", "padding")
	b.BoltFunc("spread", func(in topology.Tuple, out topology.Output) error {
		for i := range int64(copies) {
			out.Emit(in.Int("n")%keys, in.Int("n")*copies+i, padding)
		}
		return nil
	}).Shuffle("pad").Fields("key", "n", "padding")
	var slowed atomic.Int64
	var fixed atomic.Bool
	// Each key's tuples must come once each, and in order.
	b.Bolt("slow", func(task topology.Task) (topology.Bolt, error) {
		counts := topology.NewState[int64](task, "counts")
		return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
			n, count := in.Int("n"), counts.At(in)
			if want := (*count/copies*keys+in.Int("key"))*copies + *count%copies; n != want {
				return topology.Fatal(fmt.Errorf("got %d in place of %d", n, want))
			}
			*count++
			if n >= slowFrom && !fixed.Load() {
				slowed.Add(1)
				time.Sleep(100 * time.Millisecond)
				out.Emit(n)
			}
			return nil
		}), nil
	}).ByFields("spread", "key").Fields("n").Parallelism(2).Stateful()
	var out book
	b.Bolt("out", out.open).Shuffle("slow")
	r := start(t, b)
	r.await("the slowdown", func() bool { return slowed.Load() > 0 })
	goesOn := func() {
		t.Helper()
		before := len(out.read())
		r.awaitCommits(2)
		r.await("output", func() bool { return len(out.read()) > before })
	}
	goesOn()

	r.await("checkpoint that adds nothing to the queues", func() bool {
		emitted := r.topology().Checkpoint.Counts["pad"].Emitted
		r.awaitCommits(1)
		return r.topology().Checkpoint.Counts["pad"].Emitted == emitted && emitted < records
	})

	r.restart(2)
	goesOn()
	r.apply(fsm.Command{Rebalance: &fsm.Rebalance{Name: "exact", Wait: new(topology.Duration(0)), Executors: map[string]int{"slow": 3}, Tasks: map[string]int{"slow": 3}}})
	r.apply(fsm.Command{ForceStop: &fsm.ForceStop{Topology: runID, Epoch: r.topology().Epoch}})
	r.await("rest", func() bool { return len(r.topology().Workers) == 0 })
	r.schedule(2)
	goesOn()

	fixed.Store(true)
	r.awaitStatus(fsm.Finished)
	if got := r.metricsOf("slow"); got.Acked != records*copies || len(r.deadLetters()) > 0 {
		t.Errorf("got %+v", got)
	}
	for line, times := range out.read() {
		if times != 1 {
			t.Fatalf("%s was published %d times", line, times)
		}
	}
}

// dawdler makes a bolt slow from some number on, until it is fixed.
type dawdler struct {
	from  int64
	fixed atomic.Bool
}

func (d *dawdler) pass(n int64) {
	if n >= d.from && !d.fixed.Load() {
		time.Sleep(20 * time.Millisecond)
	}
}

// overtaking returns a topology whose barriers overtake after half a second.
func overtaking(workers int) *topology.Builder {
	b := exactly(workers)
	b.Config.CheckpointTimeout = topology.Duration(2 * time.Second)
	return b
}

// awaitStored waits for a checkpoint that has at least so many tuples of a bolt.
func (r *rig) awaitStored(bolt string, tuples int) {
	r.t.Helper()
	r.await("checkpoint with queued tuples", func() bool { return r.topology().Checkpoint.Undelivered()[bolt].Held >= tuples })
}

// halt stops the workers for a change, without waiting for their queues.
func (r *rig) halt(change fsm.Command) {
	r.t.Helper()
	r.apply(change)
	r.apply(fsm.Command{ForceStop: &fsm.ForceStop{Topology: runID, Epoch: r.topology().Epoch}})
	r.await("rest", func() bool { return len(r.topology().Workers) == 0 })
	for _, w := range r.workers {
		w.stop()
	}
}

func rescale(bolt string, tasks int) fsm.Command {
	each := map[string]int{bolt: tasks}
	return fsm.Command{Rebalance: &fsm.Rebalance{Name: "exact", Wait: new(topology.Duration(0)), Executors: each, Tasks: each}}
}

// The watermark of the task that is not slow is far ahead of the tuples that the checkpoint has for the other.
func TestOvertakenTuplesAreNotLateAfterARescale(t *testing.T) {
	t.Parallel()
	const slowFrom, records = 20_000, 24_000
	b := overtaking(1)
	var gate, late, lastSeen atomic.Int64
	gate.Store(records - 1)
	gatedNumbers(b, records, &gate).EventTime(topology.EventTime{Field: "n"})
	b.BoltFunc("key", keying).Shuffle("numbers").Fields("key", "n")
	slow := dawdler{from: slowFrom}
	b.Bolt("window", func(task topology.Task) (topology.Bolt, error) {
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			n, watermark := in.Int("n"), task.Watermark().UnixMilli()
			if n < watermark {
				late.Add(1)
			}
			if n == records-1 {
				lastSeen.Store(watermark)
			}
			if task.Index() == 0 && task.Count() == 2 {
				slow.pass(n)
			}
			return nil
		}), nil
	}).ByFields("key", "key").Parallelism(2).Stateful()
	r := start(t, b)
	r.await("checkpoint with one task behind", func() bool {
		c := r.topology().Checkpoint
		return c.Undelivered()["window"].Held > 500 && c.Shards[0].Covers["window"].Watermarks[1] > records-10
	})
	r.halt(rescale("window", 1))
	gate.Store(records)
	r.schedule(1)
	r.awaitStatus(fsm.Finished)
	if got := r.metricsOf("window"); late.Load() > 0 || got.Acked != records {
		t.Errorf("%d were late, and %d of %d were acked", late.Load(), got.Acked, records)
	}
	if lastSeen.Load() <= records-10 {
		t.Errorf("a new tuple met the watermark %d, so a window that had closed could open again", lastSeen.Load())
	}
}

func TestOvertakenTuplesStayInOrderThroughAnOutageAfterARestore(t *testing.T) {
	t.Parallel()
	const records = 30_000
	b := overtaking(1)
	gatedNumbers(b, records, wideOpen())
	slow := dawdler{from: 10_000}
	var outages atomic.Int64
	b.Bolt("slow", func(task topology.Task) (topology.Bolt, error) {
		counts := topology.NewState[int64](task, "counts")
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			if outages.Add(-1) >= 0 {
				return topology.Transient(errors.New("it is away"))
			}
			count := counts.At(in)
			if in.Int("n") != *count {
				return topology.Fatal(fmt.Errorf("got %d in place of %d", in.Int("n"), *count))
			}
			*count++
			slow.pass(in.Int("n"))
			return nil
		}), nil
	}).Global("numbers").Stateful()
	r := start(t, b)
	r.awaitStored("slow", 500)
	r.workers[1].stop()
	slow.fixed.Store(true)
	outages.Store(2)
	r.launch(1)
	r.awaitStatus(fsm.Finished)
}

// The queue is longer than that of the retries may be.
func TestCheckpointsGoOnAfterALongQueueIsRestored(t *testing.T) {
	t.Parallel()
	const queued = 80_000
	b := exactly(1)
	var gate atomic.Int64
	gate.Store(1)
	gatedNumbers(b, 4, &gate)
	b.BoltFunc("spread", func(in topology.Tuple, out topology.Output) error {
		for range []int{queued, queued, 1}[in.Int("n")] {
			out.Emit(in.Field("n"))
		}
		return nil
	}).Shuffle("numbers").Fields("n")
	slow := dawdler{from: 1}
	b.BoltFunc("slow", func(in topology.Tuple, _ topology.Output) error {
		slow.pass(in.Int("n"))
		return nil
	}).Shuffle("spread")
	r := start(t, b)
	r.await("credit for large batches", func() bool { return r.metricsOf("slow").Executed == queued })
	gate.Store(2)
	r.awaitStored("slow", 70_000)
	r.restart(1)
	gate.Store(3)
	r.await("checkpoint behind a new tuple", func() bool { return r.topology().Checkpoint.Counts["spread"].Emitted > 2*queued })
}

func TestOvertakenTuplesOutliveAnUpdateThatGroupsByAKey(t *testing.T) {
	t.Parallel()
	const records = 12_000
	slow := dawdler{from: 10_000}
	var out book
	version := func(count func(*topology.Builder)) *topology.Builder {
		b := overtaking(1)
		gatedNumbers(b, records, wideOpen())
		b.BoltFunc("key", keying).Shuffle("numbers").Fields("key", "n")
		count(b)
		b.Bolt("out", out.open).Shuffle("count")
		return b
	}
	r := start(t, version(func(b *topology.Builder) {
		b.BoltFunc("count", func(in topology.Tuple, out topology.Output) error {
			slow.pass(in.Int("n"))
			return forward(in, out)
		}).Shuffle("key").Fields("n").Parallelism(2)
	}))
	r.awaitStored("count", 500)
	next, err := version(func(b *topology.Builder) {
		b.Bolt("count", func(task topology.Task) (topology.Bolt, error) {
			counts := topology.NewState[int](task, "counts")
			return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
				*counts.At(in)++
				return forward(in, out)
			}), nil
		}).ByFields("key", "key").Fields("n").Parallelism(2).Stateful()
	}).Build()
	if err != nil {
		t.Fatal(err)
	}
	r.halt(fsm.Command{Replace: &fsm.Replace{Job: fsm.Job{Spec: next.Spec}, Wait: new(topology.Duration(0))}})
	r.code = next.Code
	r.schedule(1)
	r.awaitStatus(fsm.Finished)
	// Those that were stored for a task that does not own their key.
	if letters := r.deadLetters(); len(letters) == 0 || !strings.Contains(letters[0].Error, "changed the bolt's grouping") {
		t.Fatalf("got %.300v", fmt.Sprint(letters))
	}
	r.apply(fsm.Command{Letters: &fsm.LettersOp{Name: "exact"}})
	r.schedule(1)
	r.awaitStatus(fsm.Finished)
	out.want(t, numerals(records)...)
}

// The end of the input arrives at once after the restore.
func TestTheEndWaitsForOvertakenTuples(t *testing.T) {
	t.Parallel()
	const records = 11_000
	b := overtaking(1)
	gatedNumbers(b, records, wideOpen()).EventTime(topology.EventTime{Field: "n"})
	slow := dawdler{from: 10_000}
	b.Bolt("total", func(task topology.Task) (topology.Bolt, error) {
		totals := topology.NewState[int](task, "totals")
		end := topology.NewTimers(task, "end", topology.Watermarks, func(key topology.Tuple, _ time.Time, out topology.Output) error {
			out.Emit(*totals.At(key))
			return nil
		})
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			slow.pass(in.Int("n"))
			*totals.At(in)++
			end.Set(in, time.UnixMilli(2*records))
			return nil
		}), nil
	}).Global("numbers").Fields("total").Stateful()
	var out book
	b.Bolt("out", out.open).Shuffle("total")
	r := start(t, b)
	r.awaitStored("total", 500)
	r.restart(1)
	r.awaitCommits(2)
	slow.fixed.Store(true)
	r.awaitStatus(fsm.Finished)
	out.want(t, fmt.Sprint(records))
}

func numerals(n int) (lines []string) {
	for i := range n {
		lines = append(lines, fmt.Sprint(i))
	}
	return lines
}

// The windows are full only if no record is lost, repeated or late.
func TestWindowsAreExactThroughOvertakingCrashesAndRescales(t *testing.T) {
	t.Parallel()
	const rounds, each = 6, 8000
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	b := exactly(2)
	b.Config.CheckpointTimeout = topology.Duration(time.Second)
	var gate, slowFrom atomic.Int64
	gatedNumbers(b, rounds*each, &gate).EventTime(topology.EventTime{Field: "n"})
	b.BoltFunc("key", keying).Shuffle("numbers").Fields("key", "n").Parallelism(2)
	b.Bolt("slow", func(task topology.Task) (topology.Bolt, error) {
		return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
			if in.Int("n") < task.Watermark().UnixMilli() {
				return topology.Fatal(fmt.Errorf("%v is late", in))
			}
			if task.Index() == 0 && in.Int("n") >= slowFrom.Load() {
				time.Sleep(20 * time.Millisecond)
			}
			return forward(in, out)
		}), nil
	}).ByFields("key", "key").Fields("n").Parallelism(2).Tasks(3).Stateful()
	out := hundreds(b, "slow")
	r := start(t, b)
	for round := range int64(rounds) {
		slowFrom.Store(round*each + each/2)
		gate.Store((round+1)*each - 1)
		r.await("the slowdown", func() bool {
			return r.topology().Checkpoint != nil && r.topology().Checkpoint.Counts["numbers"].Emitted > uint64(slowFrom.Load())
		})
		for range 2 {
			workers := r.topology().Workers
			if random.IntN(2) == 0 {
				r.restart(workers[random.IntN(len(workers))].ID)
			} else {
				r.halt(rescale("slow", 1+random.IntN(4)))
				r.schedule(2)
			}
			r.awaitCommits(1)
		}
	}
	slowFrom.Store(rounds * each)
	gate.Store(rounds * each)
	r.awaitStatus(fsm.Finished)
	out.want(t, fullHundreds(rounds*each)...)
}
