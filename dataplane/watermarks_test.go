package dataplane_test

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
)

// logs is a source whose splits a test appends times to. A split is idle only once the test allows that.
type logs struct {
	mu    sync.Mutex
	times [2][]int64
	// naming is "at open", "when read" or "never".
	naming  string
	mayIdle atomic.Bool
}

func (l *logs) add(split int, times ...int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.times[split] = append(l.times[split], times...)
}

type logReader struct {
	*logs
	task topology.Task
	next map[int]int
	// read has the splits that have been named.
	read map[int]bool
}

func (l *logs) open(t topology.Task) (topology.Spout, error) {
	r := &logReader{l, t, map[int]int{}, map[int]bool{}}
	for split := t.Index(); split < len(l.times); split += t.Count() {
		position, _ := t.Position(fmt.Sprint(split))
		r.next[split], _ = strconv.Atoi(position)
		if l.naming == "at open" {
			r.name(split)
		}
	}
	return r, nil
}

func (r *logReader) name(split int) {
	if r.naming != "never" {
		r.read[split] = true
		r.task.Reading(fmt.Sprint("log ", split))
	}
}

func (r *logReader) Next(out topology.Output) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for split, next := range r.next {
		if next < len(r.times[split]) {
			r.name(split)
			out.Emit(r.times[split][next])
			r.next[split]++
			return nil
		}
	}
	if !r.mayIdle.Load() {
		// Gale does not count a call that fails as idle time.
		return topology.Transient(errors.New("not yet"))
	}
	for split := range r.read {
		r.task.Idle(fmt.Sprint("log ", split))
	}
	return nil
}

func (r *logReader) Positions() map[string]string {
	positions := map[string]string{}
	for split, next := range r.next {
		positions[fmt.Sprint(split)] = fmt.Sprint(next)
	}
	return positions
}

// windowsOver counts the times of the logs in hundreds. The source of watermarks is the spout, or else a bolt behind it.
func windowsOver(l *logs, timeInBolt bool) (*topology.Builder, *book) {
	b := exactly(2)
	settings := topology.EventTime{Field: "n", Idle: topology.Duration(time.Millisecond)}
	b.Spout("logs", l.open).Fields("n").EventTime(settings)
	relay := b.BoltFunc("relay", forward).Global("logs").Fields("n")
	if timeInBolt {
		relay.EventTime(settings)
	}
	return b, hundreds(b, "relay")
}

func (r *rig) awaitLogs(first, second string) {
	r.t.Helper()
	r.await("a checkpoint", func() bool {
		positions := r.topology().Positions["logs"]
		return positions["0"] == first && positions["1"] == second
	})
}

func (r *rig) rebalance(tasks map[string]int) {
	r.t.Helper()
	r.apply(fsm.Command{Rebalance: &fsm.Rebalance{Name: "exact", Executors: tasks, Tasks: tasks}})
	r.reschedule(r.code, 2)
}

func (r *rig) restartAll() {
	for _, w := range r.topology().Workers {
		r.workers[w.ID].stop()
	}
	for _, w := range r.topology().Workers {
		r.launch(w.ID)
	}
}

func TestWindowsThatAreDueCloseAfterARestoreWithNoNewInput(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(*rig, *topology.Builder){
		"two crashes": func(r *rig, _ *topology.Builder) {
			r.restartAll()
			id := r.topology().Checkpoint.ID
			r.await("a checkpoint", func() bool { return r.topology().Checkpoint.ID > id })
			r.restartAll()
		},
		"an update":   func(r *rig, b *topology.Builder) { r.update(b) },
		"more spouts": func(r *rig, _ *topology.Builder) { r.rebalance(map[string]int{"logs": 2}) },
		"more bolts":  func(r *rig, _ *topology.Builder) { r.rebalance(map[string]int{"relay": 2, "window": 3}) },
	} {
		for _, source := range []string{"at open", "when read", "never", "a bolt"} {
			t.Run(name+"/"+source, func(t *testing.T) {
				t.Parallel()
				l := &logs{naming: source}
				l.add(0, 10, 110, 210)
				b, out := windowsOver(l, source == "a bolt")
				r := start(t, b)
				r.awaitLogs("3", "0")
				interrupt(r, b)
				out.want(t)
				l.mayIdle.Store(true)
				r.await("the windows", func() bool { return len(out.read()) == 2 })
				out.want(t, "100 1", "200 1")
			})
		}
	}
}

func TestARestoreMakesNoRecordLate(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(*rig){
		"a crash":   (*rig).restartAll,
		"rescaling": func(r *rig) { r.rebalance(map[string]int{"logs": 2}) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := &logs{naming: "at open"}
			// The second log is far ahead, and the first ends with a stray time.
			l.add(0, 10, 11, 12, 5000)
			l.add(1, 910, 911, 912)
			b, out := windowsOver(l, false)
			r := start(t, b)
			r.awaitLogs("4", "3")
			interrupt(r)
			r.await("the tasks", func() bool { return r.metricsOf("logs").Time != nil })
			l.add(0, 13, 110, 111, 112)
			r.awaitLogs("8", "3")
			if name == "a crash" {
				// The second log has had nothing since, and holds time back no further than it did.
				r.await("a window", func() bool { return len(out.read()) == 1 })
			}
			l.mayIdle.Store(true)
			r.await("the windows", func() bool { return len(out.read()) == 2 })
			l.add(0, 950, 1000)
			r.await("the last window", func() bool { return len(out.read()) == 3 })
			out.want(t, "100 4", "200 3", "1000 4")
		})
	}
}

func TestTheTimesOfTuplesFromACheckpointCountInABolt(t *testing.T) {
	t.Parallel()
	l := &logs{naming: "at open"}
	l.add(0, 10, 110, 210)
	l.mayIdle.Store(true)
	var restored atomic.Bool
	b := exactly(1)
	b.Spout("logs", l.open).Fields("n")
	b.BoltFunc("relay", func(in topology.Tuple, out topology.Output) error {
		if !restored.Load() {
			in.Hold()
			return nil
		}
		return forward(in, out)
	}).Global("logs").Fields("n").EventTime(topology.EventTime{Field: "n"})
	out := hundreds(b, "relay")
	r := start(t, b)
	r.awaitLogs("3", "0")
	r.workers[1].stop()
	restored.Store(true)
	r.launch(1)
	r.await("the windows", func() bool { return len(out.read()) == 2 })
	out.want(t, "100 1", "200 1")
}

func TestInputThatIsReadAgainIsNotLateForItsOldTimes(t *testing.T) {
	t.Parallel()
	l := &logs{naming: "at open"}
	l.add(0, 10, 110, 210)
	l.mayIdle.Store(true)
	b, out := windowsOver(l, true)
	r := start(t, b)
	r.await("the windows", func() bool { return len(out.read()) == 2 })
	l.mu.Lock()
	l.times[0] = nil
	l.mu.Unlock()

	b, out = windowsOver(l, true)
	r.update(b, "logs", "window")
	r.await("an idle source", func() bool { shown := r.metricsOf("relay").Time; return shown != nil && shown.Idle })
	l.add(0, 10, 11, 110)
	r.await("a window", func() bool { return len(out.read()) == 1 || r.topology().Status() == fsm.Failed })
	out.want(t, "100 2")
}

func TestTheTimesInACheckpointDoNotGrowWithTheSquareOfTheTasks(t *testing.T) {
	t.Parallel()
	const n, tasks = 5000, 24
	b := exactly(1)
	var gate atomic.Int64
	gate.Store(n)
	gatedNumbers(b, 2*n, &gate)
	b.BoltFunc("spread", forward).Shuffle("numbers").Fields("n").Parallelism(tasks)
	b.BoltFunc("relay", forward).ByFields("spread", "n").Fields("n").Parallelism(tasks).EventTime(topology.EventTime{Field: "n", Lag: topology.Duration(time.Hour)})
	hundreds(b, "relay")
	r := start(t, b)
	r.awaitPosition(n)
	splits := 0
	for _, source := range r.topology().Checkpoint.Shards[0].Times {
		splits += len(source.Splits) + len(source.Found)
	}
	if splits < tasks || splits > 4*tasks {
		t.Fatalf("%d tasks have stored %d splits", tasks, splits)
	}
}
