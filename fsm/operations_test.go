package fsm

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/sched"
)

// members lists nodes whose ids are their names.
func (r *replica) members(names ...string) {
	var nodes []Node
	for _, name := range names {
		nodes = append(nodes, Node{ID: name, Name: name, Peer: fmt.Sprint(r.Index())})
	}
	r.do(Command{Members: &Members{Nodes: nodes}})
}

func (r *replica) depart(name string, how Departure) Result {
	return r.do(Command{Depart: &Depart{Name: name, How: how}})
}

func (r *replica) restore(backup *State) Result {
	return r.do(Command{Restore: &Restore{Origin: fmt.Sprint(backup.Index), Suffix: fmt.Sprint("r", r.Index()), Topologies: backup.Current()}})
}

func wantRefusal(t *testing.T, result Result, why Refusal, text string) {
	t.Helper()
	if result.Refusal != why || !strings.Contains(result.Error, text) {
		t.Fatalf("want %q and %q, got %+v", why, text, result)
	}
}

func TestARemovalIsFinalOnceTheNodeIsEmpty(t *testing.T) {
	r := newReplica(t)
	r.members("m", "n")
	r.submit("job", false)
	r.bringUp("job")
	expel := Command{Expel: &Expel{Node: "n"}}
	wantRefusal(t, r.depart("x", Drain), NotFound, "the nodes are m, n")
	wantRefusal(t, r.depart("n", Remove), "", "")
	wantRefusal(t, r.depart("m", Remove), Conflict, "last node")
	wantRefusal(t, r.depart("n", Drain), Conflict, "--undo")
	wantRefusal(t, r.do(expel), Conflict, "not ready")
	r.do(Command{Kill: &Kill{Name: "job"}})
	r.everyWorker("job", ended)
	r.depart("n", Stay)
	wantRefusal(t, r.do(expel), Conflict, "not ready")
	r.depart("n", Remove)
	r.do(expel)
	wantRefusal(t, r.depart("n", Stay), Conflict, "no longer be undone")
	if !r.Expelled("n") || r.Gone("n") {
		t.Fatalf("got %s", persist(r.State()))
	}
	r.members("m")
	if !r.Gone("n") || len(r.State().Departures) > 0 {
		t.Fatalf("got %s", persist(r.State()))
	}
}

func TestOnlySoManyRemovedNodesAreKept(t *testing.T) {
	r := newReplica(t)
	for i := range maxExpelled + 1 {
		r.members("n", fmt.Sprint(i))
		r.depart(fmt.Sprint(i), Remove)
		r.do(Command{Expel: &Expel{Node: fmt.Sprint(i)}})
	}
	if len(r.State().ExpelledIDs) != maxExpelled || r.Expelled("0") || !r.Expelled("1") {
		t.Fatalf("%d are kept", len(r.State().ExpelledIDs))
	}
}

// busyState has topologies that are paused, rebalancing, being killed and being updated, each with a position and a dead letter.
func busyState(t *testing.T) *replica {
	r := newReplica(t)
	r.members("m", "n")
	for _, name := range []string{"paused", "rebalancing", "killed", "stateful"} {
		r.submit(name, name == "stateful")
		// The one node of schedule has too few slots for them all.
		job := r.State().Named(name)
		r.do(Command{Assign: &Assign{Plans: r.State().Plans, Plan: oneWorker(job)}})
		r.register(job, r.State().Named(name).Workers[0])
		r.everyWorker(name, up)
		for _, request := range []control.Request{
			{Save: &control.Save{Epoch: job.Epoch, Component: "in", Positions: map[string]string{"split": "7"}}},
			{StoreLetters: &control.StoreLetters{Epoch: job.Epoch, Batch: control.LetterBatch{Blob: name, Source: "in", Count: 1}}},
		} {
			r.everyWorker(name, func(*Topology) control.Request { return request })
		}
	}
	r.checkpoint("stateful", 1, "state")
	r.update("stateful", nil, func(*Job) {})
	r.do(Command{Pause: &Pause{Name: "paused", Paused: true}})
	r.do(Command{Rebalance: &Rebalance{Name: "rebalancing", Workers: new(3)}})
	r.do(Command{Kill: &Kill{Name: "killed"}})
	return r
}

func oneWorker(t *Topology) sched.Plan {
	return sched.Plan{t.ID: {Workers: []sched.Worker{{Slot: sched.Slot{Node: "n", Number: int(t.Born)}, Executors: []int{0}}}}}
}

func wantCarriedOver(t *testing.T, old, s *State) {
	t.Helper()
	for id, job := range s.Topologies {
		if old.Topologies[id] != nil || len(job.Workers) > 0 || job.Stop != nil || s.Orders(id).Index == 0 {
			t.Errorf("got %+v", job)
		}
	}
	paused, killed := s.Named("paused"), s.Named("killed")
	if paused.Status() != Inactive || paused.Positions["in"]["split"] != "7" || paused.DeadLetters() != 1 || s.Named("rebalancing").Spec.Workers != 3 ||
		killed.Status() != Killed || killed.DeadLetters() != 1 || s.Named("stateful").Checkpoint.ID != 1 || s.Named("stateful").Program != "" {
		t.Errorf("got %s", persist(s))
	}
}

func TestRestoreIsWholeAndSafeToRepeat(t *testing.T) {
	backup, r := busyState(t).State(), newReplica(t)
	r.submit("stateful", false)
	wantRefusal(t, r.restore(backup), Conflict, "in use: stateful;")
	if len(r.State().Topologies) != 1 {
		t.Fatalf("a refused restore left %s", persist(r.State()))
	}
	r.do(Command{Kill: &Kill{Name: "stateful"}})
	r.restore(backup)
	wantCarriedOver(t, backup, r.State())
	first := r.State().Names
	wantRefusal(t, r.restore(backup), "", "")
	if !maps.Equal(first, r.State().Names) {
		t.Fatalf("%v became %v", first, r.State().Names)
	}
	r.do(Command{Kill: &Kill{Name: "paused"}})
	r.restore(backup)
	wantCarriedOver(t, backup, r.State())
}

func TestARecoveredSurvivorTakesWorkWhateverWasAskedOfIt(t *testing.T) {
	r := busyState(t)
	r.depart("m", Remove)
	r.do(Command{Expel: &Expel{Node: "m"}})
	s := r.State().recovered("m", "new")
	wantCarriedOver(t, r.State(), s)
	if len(s.Nodes) != 1 || s.Expelled("m") || s.Departures["m"] != Stay || s.Index != r.Index() {
		t.Errorf("got %s", persist(s))
	}
}
