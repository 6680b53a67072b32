package dataplane_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
)

// alarms is a bolt that sets a timer for each number below crowd, all for that time, and emits the number when it fires.
// Firing takes minutes until it is hurried. It fails the topology if it is given a tuple while one of them is due.
type alarms struct {
	clock   topology.Clock
	fired   atomic.Int64
	hurried atomic.Bool
}

const crowd = 5000

func (a *alarms) open(task topology.Task) (topology.Bolt, error) {
	due := time.UnixMilli(crowd)
	if a.clock == topology.ProcessingTime {
		due = time.Now().Add(time.Hour)
	}
	waiting := topology.NewState[bool](task, "waiting")
	timers := topology.NewTimers(task, "alarms", a.clock, func(key topology.Tuple, _ time.Time, out topology.Output) error {
		if !a.hurried.Load() {
			time.Sleep(20 * time.Millisecond)
		}
		a.fired.Add(1)
		waiting.Delete(key)
		out.Row().Tuple(key).Emit()
		return nil
	})
	return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
		if !task.Watermark().Before(due) && waiting.Len() > 0 {
			return topology.Fatal(fmt.Errorf("%v came before %d timers", in, waiting.Len()))
		}
		if in.Int("n") < crowd {
			waiting.Set(in, true)
			timers.Set(in, due)
		}
		return nil
	}), nil
}

// startAlarms lets so many of some numbers through, and returns once the timers have begun to fire. The bolt
// downstream fails the topology if the watermark passes one of them.
func startAlarms(t *testing.T, a *alarms, records int64, gate *atomic.Int64) (*rig, *book) {
	b := overtaking(1)
	gatedNumbers(b, records, gate).EventTime(topology.EventTime{Field: "n", Idle: topology.Duration(time.Hour)})
	b.Bolt("alarms", a.open).ByFields("numbers", "n").Fields("n").Parallelism(2).Stateful()
	b.Bolt("check", func(task topology.Task) (topology.Bolt, error) {
		return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
			if task.Watermark().UnixMilli() >= crowd {
				return topology.Fatal(fmt.Errorf("%v is late", in))
			}
			return forward(in, out)
		}), nil
	}).Global("alarms").Fields("n").Stateful()
	out := new(book)
	b.Bolt("out", out.open).Shuffle("check")
	r := start(t, b)
	r.await("timer", func() bool { return a.fired.Load() > 0 })
	return r, out
}

// awaitMore waits for two checkpoints, and for more lines.
func (k *book) awaitMore(r *rig) {
	r.t.Helper()
	before := len(k.read())
	r.awaitCommits(2)
	r.await("output", func() bool { return len(k.read()) > before })
}

func TestCheckpointsGoOnWhileTimersFire(t *testing.T) {
	t.Parallel()
	const records = crowd + 3000
	a := &alarms{clock: topology.Watermarks}
	var gate atomic.Int64
	gate.Store(crowd + 10)
	r, out := startAlarms(t, a, records, &gate)
	out.awaitMore(r)

	gate.Store(records - 1)
	r.awaitStored("alarms", 500)
	r.restart(1)
	out.awaitMore(r)
	for _, tasks := range []int{3, 1} {
		r.halt(rescale("alarms", tasks))
		r.schedule(1)
		out.awaitMore(r)
	}

	a.hurried.Store(true)
	gate.Store(records)
	r.awaitStatus(fsm.Finished)
	out.want(t, numerals(crowd)...)
	if got := r.metricsOf("alarms"); got.Acked != records {
		t.Errorf("got %+v", got)
	}
}

func TestCheckpointsGoOnWhileTheLastTimersFire(t *testing.T) {
	t.Parallel()
	for name, clock := range map[string]topology.Clock{"event time": topology.Watermarks, "processing time": topology.ProcessingTime} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := &alarms{clock: clock}
			r, out := startAlarms(t, a, crowd, wideOpen())
			out.awaitMore(r)
			r.restart(1)
			out.awaitMore(r)
			r.halt(rescale("alarms", 3))
			r.schedule(1)
			out.awaitMore(r)
			a.hurried.Store(true)
			r.awaitStatus(fsm.Finished)
			out.want(t, numerals(crowd)...)
		})
	}
}

// Each timer takes longer than a turn, and is due again by the time that it returns.
func TestTimersThatKeepComingDueLetTuplesAndTicksIn(t *testing.T) {
	t.Parallel()
	var gate, fired, ticks atomic.Int64
	gate.Store(3)
	b := exactly(1)
	gatedNumbers(b, 100, &gate)
	b.Bolt("busy", func(task topology.Task) (topology.Bolt, error) {
		var timers *topology.Timers
		timers = topology.NewTimers(task, "beats", topology.ProcessingTime, func(key topology.Tuple, _ time.Time, _ topology.Output) error {
			timers.Set(key, task.Now().Add(time.Millisecond))
			time.Sleep(15 * time.Millisecond)
			fired.Add(1)
			return nil
		})
		return tickCounter{func(in topology.Tuple, _ topology.Output) error {
			if in.Int("n") < 3 {
				timers.Set(in, task.Now())
			}
			return nil
		}, &ticks}, nil
	}).ByFields("numbers", "n").Tick(10 * time.Millisecond).Stateful()
	r := start(t, b)
	r.await("timers", func() bool { return fired.Load() > 10 })
	before := ticks.Load()
	gate.Store(99)
	r.await("tuples and ticks", func() bool { return r.metricsOf("busy").Executed == 99 && ticks.Load() > before })
}

type tickCounter struct {
	topology.BoltFunc
	ticks *atomic.Int64
}

func (c tickCounter) Tick(time.Time, topology.Output) error {
	c.ticks.Add(1)
	return nil
}
