package nimbus

import (
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/sched"
	"github.com/galestream/gale/topology"
)

type scripted func([]sched.Topology, sched.Cluster) sched.Plan

func (scripted) Prepare(config json.RawMessage) error {
	if string(config) != "{}" {
		return errors.New("it takes none")
	}
	return nil
}

func (f scripted) Schedule(topologies []sched.Topology, cluster sched.Cluster) sched.Plan {
	return f(topologies, cluster)
}

func plannerOf(f scripted) *Planner {
	return NewPlanner(sched.Registry{"own": func() sched.Scheduler { return f }})
}

func smallSnapshot() ([]sched.Topology, sched.Cluster) {
	spec := &topology.Spec{Name: "job", Workers: 1, Spouts: []topology.Component{{ID: "in", Parallelism: 1, Declared: topology.Fields("n")}}}
	return []sched.Topology{{ID: "job", Spec: spec, Executors: spec.Executors()}},
		sched.Cluster{Nodes: []sched.Node{{ID: "n", Slots: 1, Labels: map[string]string{"zone": "a"}}}}
}

func TestAWaywardSchedulerGivesNoPlanAndChangesNothing(t *testing.T) {
	for want, f := range map[string]scripted{
		"own panicked: runtime error: index out of range [1] with length 1, at ": func(topologies []sched.Topology, _ sched.Cluster) sched.Plan {
			return sched.Plan{topologies[1].ID: {}}
		},
		"planner_test.go:":    func([]sched.Topology, sched.Cluster) sched.Plan { panic("here") },
		"ended its goroutine": func([]sched.Topology, sched.Cluster) sched.Plan { runtime.Goexit(); return nil },
		// It would be valid for the snapshot as the scheduler leaves it.
		"not valid: job is given slot 3": func(topologies []sched.Topology, cluster sched.Cluster) sched.Plan {
			cluster.Nodes[0].Slots, cluster.Nodes[0].Labels["zone"] = 9, "b"
			topologies[0].Spec.Spouts[0].Declared.Streams[0].Fields[0] = "spoilt"
			return sched.Plan{"job": {Workers: []sched.Worker{{Slot: sched.Slot{Node: "n", Number: 3}, Executors: []int{0, 1}}}}}
		},
	} {
		topologies, cluster := smallSnapshot()
		before := fmt.Sprint(*topologies[0].Spec, cluster)
		plan, err := plannerOf(f).schedule(t.Context(), fsm.SchedulerChoice{Name: "own"}, topologies, cluster)
		if plan != nil || err == nil || !strings.Contains(err.Error(), want) || fmt.Sprint(*topologies[0].Spec, cluster) != before {
			t.Errorf("want %q; got %v, %v", want, plan, err)
		}
	}
}

func TestAHungSchedulerIsCalledAgainOnlyOnceItReturns(t *testing.T) {
	var calls atomic.Int32
	release := make(chan struct{})
	p := plannerOf(func([]sched.Topology, sched.Cluster) sched.Plan {
		calls.Add(1)
		<-release
		return sched.Plan{"job": {Reason: "none"}}
	})
	p.registry["even"], p.limit = sched.Builtin()["even"], time.Millisecond
	topologies, cluster := smallSnapshot()
	schedule := func(name string) error {
		_, err := p.schedule(t.Context(), fsm.SchedulerChoice{Name: name}, topologies, cluster)
		return err
	}
	for range 3 {
		if err := schedule("own"); err == nil || !strings.Contains(err.Error(), "has not returned") {
			t.Fatal(err)
		}
	}
	p.limit = time.Minute
	if err := schedule("even"); err != nil {
		t.Fatal(err)
	}
	close(release)
	<-p.hung["own"].returned
	if err := schedule("own"); err != nil || calls.Load() != 2 {
		t.Fatalf("%v, after %d calls", err, calls.Load())
	}
}

func TestAChoiceIsChecked(t *testing.T) {
	for want, choice := range map[string]fsm.SchedulerChoice{
		`no scheduler called "default"; it has own`: {},
		"own refuses its settings: it takes none":   {Name: "own", Config: []byte(`{"a":1}`)},
	} {
		if err := plannerOf(nil).Check(t.Context(), choice); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestANodesClockStartsAgainWhenItReturns(t *testing.T) {
	l, state, now := newLiveness(), fsm.NewState(), time.Unix(1e9, 0).UTC()
	for i, step := range []struct {
		alive, drained bool
		pid, upFor     int
	}{{true, false, 1, 0}, {true, false, 1, 1}, {false, false, 1, -1}, {true, false, 1, 0}, {true, false, 1, 1}, {true, false, 2, 0}, {true, true, 2, -1}, {true, false, 2, 0}} {
		now = now.Add(time.Second)
		state.Departures = nil
		if step.drained {
			state.Departures = map[string]fsm.Departure{"n": fsm.Drain}
		}
		node := l.record(state, consensus.Member{ID: "n", Alive: step.alive, PID: step.pid}, now)
		state.Nodes = []fsm.Node{node}
		if node.Since.IsZero() != (step.upFor < 0) || step.upFor >= 0 && now.Sub(node.Since) != time.Duration(step.upFor)*time.Second {
			t.Fatalf("step %d: up since %v at %v", i, node.Since, now)
		}
	}
}
