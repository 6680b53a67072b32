package dataplane_test

import (
	"fmt"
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
	var mended atomic.Bool
	// Each key's tuples must come once each, and in order.
	b.Bolt("slow", func(task topology.Task) (topology.Bolt, error) {
		counts := topology.NewState[int64](task, "counts")
		return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
			n, count := in.Int("n"), counts.At(in)
			if want := (*count/copies*keys+in.Int("key"))*copies + *count%copies; n != want {
				return topology.Fatal(fmt.Errorf("got %d in place of %d", n, want))
			}
			*count++
			if n >= slowFrom && !mended.Load() {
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
	r.apply(fsm.Command{Rest: &fsm.Rest{Topology: runID, Epoch: r.topology().Epoch}})
	r.await("rest", func() bool { return len(r.topology().Workers) == 0 })
	r.schedule(2)
	goesOn()

	mended.Store(true)
	r.awaitStatus(fsm.Finished)
	if got := r.figures("slow"); got.Acked != records*copies || len(r.deadLetters()) > 0 {
		t.Errorf("got %+v", got)
	}
	for line, times := range out.read() {
		if times != 1 {
			t.Fatalf("%s was published %d times", line, times)
		}
	}
}
