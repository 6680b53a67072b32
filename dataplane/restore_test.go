package dataplane_test

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
)

// awaitCheckpoints waits until one that began after the call has been committed, in a topology with one worker.
func (r *rig) awaitCheckpoints() {
	r.t.Helper()
	for range 2 {
		now := time.Now()
		r.await("a checkpoint", func() bool { return r.checkpoints().Last.After(now) })
	}
}

type forgetful struct {
	*gated
	broken *atomic.Bool
}

func (f forgetful) Positions() map[string]string {
	if f.broken.Load() {
		panic("no idea")
	}
	return f.gated.Positions()
}

func TestNoCheckpointIsTakenWithoutASpoutsPositions(t *testing.T) {
	t.Parallel()
	b := exactly(1)
	var gate atomic.Int64
	var broken atomic.Bool
	b.Spout("numbers", func(t topology.Task) (topology.Spout, error) {
		spout := &gated{0, 200, &gate}
		if position, ok := t.Position("all"); ok {
			_, _ = fmt.Sscan(position, &spout.next)
		}
		return forgetful{spout, &broken}, nil
	}).Fields("n")
	b.BoltFunc("key", keying).Shuffle("numbers").Fields("key", "n")
	ranking(b, "key", nil)
	var out book
	b.Bolt("out", out.open).Shuffle("rank")
	broken.Store(true)
	gate.Store(100)
	r := start(t, b)
	r.await("a checkpoint or a rollback", func() bool { return len(out.read()) == 100 || r.topology().Rollbacks.Count > 0 })
	r.workers[1].stop()
	broken.Store(false)
	gate.Store(200)
	r.launch(1)
	r.awaitStatus(fsm.Finished)
	out.want(t, ranks(200)...)
}

// lingerer is a ranker whose second task cannot finish until it is let.
type lingerer struct {
	ranker
	stuck func() bool
}

func (l lingerer) Finish(out topology.Output) error {
	if l.stuck() {
		return topology.Transient(errors.New("not yet"))
	}
	return l.ranker.Finish(out)
}

func TestAFinishThatACheckpointCoversIsNotRepeated(t *testing.T) {
	t.Parallel()
	for _, killed := range []bool{false, true} {
		b := exactly(1)
		var gate atomic.Int64
		gate.Store(100)
		n := int64(100)
		if killed {
			n++
		}
		gatedNumbers(b, n, &gate)
		b.BoltFunc("key", keying).Shuffle("numbers").Fields("key", "n")
		var let atomic.Bool
		b.Bolt("rank", func(t topology.Task) (topology.Bolt, error) {
			return lingerer{ranker{totals: topology.NewState[int](t, "totals")}, func() bool { return t.Index() == 1 && !let.Load() }}, nil
		}).ByFields("key", "key").Fields("key", "rank").Stateful().Tasks(2)
		var out book
		b.Bolt("out", out.open).Shuffle("rank")
		r := start(t, b)
		r.await("output", func() bool { return len(out.read()) >= 100 })
		if killed {
			r.apply(fsm.Command{Kill: &fsm.Kill{Name: "exact"}})
		}
		r.await("the first task's totals", func() bool { return len(out.read()) > 100 })
		r.workers[1].stop()
		let.Store(true)
		r.launch(1)
		r.await("the end", func() bool { return r.topology().Terminated() })
		out.want(t, ranks(100)...)
	}
}

func TestATupleThatWaitsForARetryIsNotLateAfterARestore(t *testing.T) {
	t.Parallel()
	b := exactly(1)
	b.Config.MaxAttempts = 100
	var gate atomic.Int64
	gate.Store(1000)
	gatedNumbers(b, 1001, &gate).EventTime(topology.EventTime{Field: "n"})
	b.BoltFunc("key", keying).Shuffle("numbers").Fields("key", "n")
	var fixed atomic.Bool
	b.Bolt("timed", func(t topology.Task) (topology.Bolt, error) {
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			if n := in.Int("n"); n < t.Watermark().UnixMilli() {
				return topology.Fatal(fmt.Errorf("%d is late at %d", n, t.Watermark().UnixMilli()))
			} else if n == 100 && !fixed.Load() {
				return errors.New("unlucky")
			}
			return nil
		}), nil
	}).ByFields("key", "key").Stateful().Parallelism(2)
	r := start(t, b)
	r.await("the input", func() bool { return r.metricsOf("timed").Acked == 999 })
	r.awaitCheckpoints()
	r.workers[1].stop()
	fixed.Store(true)
	gate.Store(1001)
	r.launch(1)
	r.awaitStatus(fsm.Finished)
}

func TestNoTupleOvertakesOneFromACheckpoint(t *testing.T) {
	t.Parallel()
	b := exactly(1)
	var gate atomic.Int64
	gate.Store(1)
	gatedNumbers(b, 3, &gate)
	var over atomic.Bool
	var got []int64
	var r atomic.Pointer[rig]
	b.Bolt("sink", func(topology.Task) (topology.Bolt, error) {
		if over.Load() {
			r.Load().await("tuples in the inbox", func() bool { return r.Load().metricsOf("numbers").Emitted == 3 })
		}
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			if !over.Load() {
				in.Hold()
				return nil
			}
			got = append(got, in.Int("n"))
			return nil
		}), nil
	}).Shuffle("numbers")
	r.Store(start(t, b))
	r.Load().await("a checkpoint", func() bool { return r.Load().topology().Positions["numbers"]["all"] == "1" })
	r.Load().workers[1].stop()
	over.Store(true)
	gate.Store(3)
	r.Load().launch(1)
	r.Load().awaitStatus(fsm.Finished)
	if !slices.Equal(got, []int64{0, 1, 2}) {
		t.Fatalf("got %v", got)
	}
}

func TestAnUpdateNeedNotWaitOutALongCheckpointInterval(t *testing.T) {
	t.Parallel()
	var gate atomic.Int64
	b, _ := countingBook(1, 10, &gate)
	b.Config.CheckpointInterval = topology.Duration(time.Hour)
	r := start(t, b)
	r.apply(fsm.Command{Replace: &fsm.Replace{Job: fsm.Job{Spec: r.topology().Spec}}})
	r.await("rest", func() bool { return len(r.topology().Workers) == 0 })
	r.schedule(1)
	r.await("the end of the trial", func() bool { return r.topology().Update.Is(fsm.Updated) })
}
