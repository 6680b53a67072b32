package fsm

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/sched"
	"github.com/galestream/gale/topology"
	"pgregory.net/rapid"
)

type fataler interface{ Fatalf(string, ...any) }

// replica feeds commands to a machine as Raft would, and keeps the log.
type replica struct {
	*Machine
	t   fataler
	now time.Time
	log [][]byte
	// backup is an earlier state to restore.
	backup *State
}

func newReplica(t fataler) *replica {
	return &replica{Machine: NewMachine(), t: t, now: time.Unix(1e9, 0).UTC(), backup: NewState()}
}

func (r *replica) do(cmd Command) (result Result) {
	r.now = r.now.Add(time.Second)
	cmd.Format, cmd.Time = Format, r.now
	data, _ := json.Marshal(cmd)
	r.log = append(r.log, data)
	if err := json.Unmarshal(r.Apply(r.Index()+1, data), &result); err != nil {
		r.t.Fatalf("%v", err)
	}
	return result
}

func (r *replica) submit(name string, stateful bool) Result {
	return r.submitWith(name, stateful, Command{})
}

// submitWith adds the job to a command.
func (r *replica) submitWith(name string, stateful bool, cmd Command) Result {
	spec := &topology.Spec{Name: name, Workers: 2,
		Spouts: []topology.Component{{ID: "in", Parallelism: 1, Declared: topology.Fields("n")}},
		Bolts:  []topology.Component{{ID: "out", Parallelism: 2, Inputs: []topology.Input{{From: "in", Grouping: topology.ByFields, Fields: []string{"n"}}}, Declared: topology.Declaration{Stateful: stateful}}},
	}
	if err := spec.Validate(); err != nil {
		r.t.Fatalf("%v", err)
	}
	cmd.Submit = &Job{ID: fmt.Sprint(name, "-", r.Index()), Owner: "owner", Spec: spec}
	return r.do(cmd)
}

func (r *replica) schedule() {
	var topologies []sched.Topology
	for _, t := range r.State().All() {
		view := sched.Topology{ID: t.ID, Spec: t.Spec, Executors: t.Spec.Executors()}
		for _, w := range t.Workers {
			view.Workers = append(view.Workers, w.Worker)
		}
		if !t.Terminated() {
			topologies = append(topologies, view)
		}
	}
	r.do(Command{Assign: &Assign{Plans: r.State().Plans, Plan: sched.Even{}.Schedule(topologies, sched.Cluster{Nodes: []sched.Node{{ID: "n", Slots: 5}}})}})
}

func (r *replica) from(t *Topology, w Worker, request control.Request) Result {
	return r.do(Command{FromWorker: &FromWorker{Identity: control.Identity{Topology: t.ID, Worker: w.ID, Incarnation: w.Incarnation}, Request: request}})
}

func (r *replica) register(t *Topology, w Worker) Result {
	w.Incarnation++
	return r.from(t, w, control.Request{Register: &control.Register{Addr: "addr", PID: int(r.Index())}})
}

// everyWorker sends a request that is made from the latest state.
func (r *replica) everyWorker(name string, request func(*Topology) control.Request) {
	for _, w := range r.State().Named(name).Workers {
		r.from(r.State().Named(name), w, request(r.State().Named(name)))
	}
}

func up(t *Topology) control.Request { return control.Request{Up: &control.Up{Epoch: t.Epoch}} }

func ended(t *Topology) control.Request {
	return control.Request{Ended: &control.Ended{Generation: t.Generation, Counts: metrics.Totals{"in": {Acked: 5}}}}
}

func (r *replica) bringUp(name string) *Topology {
	r.schedule()
	for _, w := range r.State().Named(name).Workers {
		r.register(r.State().Named(name), w)
	}
	r.everyWorker(name, up)
	return r.State().Named(name)
}

func (r *replica) want(name string, status Status, workers int) {
	if t := r.State().Named(name); t.Status() != status || len(t.Workers) != workers {
		r.t.Fatalf("%s is %s on %d workers, not %s on %d", name, t.Status(), len(t.Workers), status, workers)
	}
}

func TestATopologyFinishesOnlyWhenEveryWorkerHasEndedSinceTheLastRestart(t *testing.T) {
	r := newReplica(t)
	r.submit("job", false)
	r.want("job", Starting, 0)
	job := r.bringUp("job")
	r.want("job", Active, 2)
	if result := r.submit("job", false); result.Refusal != Conflict {
		t.Fatalf("got %+v", result)
	}
	r.from(job, job.Workers[0], ended(job))
	r.register(job, job.Workers[1])
	if !r.from(job, job.Workers[1], ended(r.State().Named("job"))).Fenced {
		t.Fatal("a superseded worker was heard")
	}
	job = r.State().Named("job")
	r.from(job, job.Workers[1], ended(job))
	r.want("job", Starting, 2)
	r.from(job, job.Workers[0], ended(job))
	r.want("job", Finished, 0)
	if acked := r.State().Named("job").Totals["in"].Acked; acked != 10 || r.submit("job", false).Refusal != "" || len(r.State().Topologies) != 1 {
		t.Fatalf("%d acked; now %v", acked, r.State().Topologies)
	}
}

func TestAKilledTopologyFreesItsNameAtOnceAndItsSlotsWhenItHasDrained(t *testing.T) {
	r := newReplica(t)
	r.submit("job", false)
	r.bringUp("job")
	if result := r.do(Command{Kill: &Kill{Name: "job"}, OnlyOwner: "another"}); result.Refusal != Forbidden {
		t.Fatalf("got %+v", result)
	}
	r.do(Command{Kill: &Kill{Name: "job"}})
	r.want("job", Killed, 2)
	old := r.State().Named("job")
	if old.StopDue(r.now.Add(29*time.Second)) || !old.StopDue(r.now.Add(30*time.Second)) || r.State().Orders(old.ID).Mode != control.Drain {
		t.Fatalf("got %+v", old.Stop)
	}
	r.submit("job", false)
	r.from(old, old.Workers[0], control.Request{StoreLetters: &control.StoreLetters{Epoch: old.Epoch, Batch: control.LetterBatch{Blob: "b", Source: "in", Count: 3}}})
	r.do(Command{ForceStop: &ForceStop{Topology: old.ID, Epoch: old.Epoch}})
	if s := r.State(); len(s.Topologies) != 1 || s.Named("job").DeadLetters() != 3 || !s.Blobs()["b"] || len(s.Orders(old.ID).Workers) > 0 {
		t.Fatalf("got %+v", s)
	}
}

func TestRebalance(t *testing.T) {
	r := newReplica(t)
	r.submit("job", false)
	r.bringUp("job")
	for want, bad := range map[string]Rebalance{
		`has no component "uot"; there are in, out`: {Executors: map[string]int{"uot": 2}},
		`out cannot have 0 executors`:               {Executors: map[string]int{"out": 0}},
		`workers: 0 is out of range`:                {Workers: new(0)},
		`cannot have 0 tasks`:                       {Tasks: map[string]int{"out": 0}},
	} {
		bad.Name = "job"
		if result := r.do(Command{Rebalance: &bad}); result.Refusal != Invalid || !strings.Contains(result.Error, want) {
			t.Errorf("want %q, got %+v", want, result)
		}
		r.want("job", Active, 2)
	}
	for _, step := range []struct {
		executors, tasks map[string]int
		want             string
	}{
		{map[string]int{"out": 8}, nil, "8 8"},
		{map[string]int{"out": 1}, nil, "1 1"},
		{map[string]int{"out": 2}, map[string]int{"out": 6}, "2 6"},
		{map[string]int{"out": 3}, nil, "3 6"},
		{map[string]int{"out": 7}, nil, "7 7"},
		{nil, map[string]int{"out": 4}, "4 4"},
	} {
		r.do(Command{Rebalance: &Rebalance{Name: "job", Workers: new(3), Executors: step.executors, Tasks: step.tasks}})
		r.everyWorker("job", ended)
		r.want("job", Rebalancing, 0)
		out := r.bringUp("job").Spec.Component("out")
		r.want("job", Active, 3)
		if fmt.Sprint(out.Parallelism, out.TaskCount()) != step.want {
			t.Fatalf("%+v gave %+v", step, out)
		}
	}
}

func TestARebalanceEndsIfItsLastWorkerIsLostBeforeItIsUp(t *testing.T) {
	r := newReplica(t)
	r.submit("job", false)
	r.do(Command{Rebalance: &Rebalance{Name: "job"}})
	r.schedule()
	r.register(r.State().Named("job"), r.State().Named("job").Workers[0])
	job := r.State().Named("job")
	r.from(job, job.Workers[0], up(job))
	r.want("job", Rebalancing, 2)
	r.do(Command{Assign: &Assign{Plans: r.State().Plans, Plan: sched.Plan{job.ID: {Workers: []sched.Worker{{Slot: job.Workers[0].Slot, Executors: []int{0, 1, 2, 3, 4}}}}}}})
	r.want("job", Active, 1)
}

func TestAnotherUserCannotInheritDeadLetters(t *testing.T) {
	r := newReplica(t)
	r.submit("job", false)
	job := r.bringUp("job")
	r.from(job, job.Workers[0], control.Request{StoreLetters: &control.StoreLetters{Epoch: job.Epoch, Batch: control.LetterBatch{Blob: "b", Source: "in", Count: 1}}})
	r.everyWorker("job", ended)
	another := Command{OnlyOwner: "another", Submit: &Job{ID: "new", Owner: "another", Spec: job.Spec}}
	if result := r.do(another); result.Refusal != Conflict || r.State().Named("job").ID != job.ID {
		t.Fatalf("got %+v", result)
	}
	r.do(Command{Letters: &LettersOp{Name: "job", Discard: true}})
	if r.do(another).Refusal != "" {
		t.Fatal("the name is still not free")
	}
}

func TestAKeyMakesACommandTakeEffectOnce(t *testing.T) {
	r := newReplica(t)
	r.submit("job", false)
	kill := Command{Key: "k", Digest: "d", Kill: &Kill{Name: "job"}}
	first := r.do(kill)
	r.submit("job", false)
	if again := r.do(kill); again.Topology != first.Topology {
		t.Fatalf("got %+v, then %+v", first, again)
	}
	kill.Digest = "other"
	if r.do(kill).Refusal != Conflict {
		t.Fatal("a key was taken for two requests")
	}
	r.want("job", Starting, 0)
}

func TestAStalePlanIsRefused(t *testing.T) {
	r := newReplica(t)
	id := r.submit("job", false).Topology
	r.schedule()
	if r.do(Command{Assign: &Assign{Plans: 0, Plan: sched.Plan{id: {Reason: "stale"}}}}).Refusal != Conflict {
		t.Fatal("it was taken")
	}
	r.want("job", Starting, 2)
}

func TestOnlySoManyEndedTopologiesAreKept(t *testing.T) {
	r := newReplica(t)
	for i := range maxEnded + 5 {
		r.submit(fmt.Sprint(i), false)
		r.do(Command{Kill: &Kill{Name: fmt.Sprint(i)}})
	}
	if s := r.State(); len(s.Topologies) != maxEnded || len(s.Names) != maxEnded || s.Named("4") != nil || s.Named("5") == nil {
		t.Fatalf("%d are kept", len(s.Topologies))
	}
}

func TestAnOldTopologyThatHasJustEndedIsKept(t *testing.T) {
	r := newReplica(t)
	r.submit("old", true)
	r.bringUp("old")
	for i := range maxEnded {
		r.submit(fmt.Sprint(i), false)
		r.do(Command{Kill: &Kill{Name: fmt.Sprint(i)}})
	}
	r.everyWorker("old", ended)
	if s := r.State(); s.Named("old") == nil || s.Named("0") != nil {
		t.Fatalf("the one that ended last is %v, and the one that ended first %v", s.Named("old"), s.Named("0"))
	}
	r.want("old", Finished, 0)
}

func persist(s *State) string {
	var out strings.Builder
	_ = snapshotOf(s).write(&out)
	return out.String()
}

func restore(text string) (*Machine, error) {
	m := NewMachine()
	return m, m.Restore(strings.NewReader(text))
}

var nodeNames = rapid.SampledFrom([]string{"n", "m", "o"})

// act makes a random command.
func (r *replica) act(t *rapid.T) {
	name := rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "name")
	actions := []func(){
		func() { r.submit(name, name == "c") },
		func() { r.submitWith(name, name == "c", Command{Fresh: true}) },
		func() { r.do(Command{Resume: &Resume{Name: name}}) },
		func() { r.do(Command{Resume: &Resume{Name: name, Drop: []string{"out"}}}) },
		r.schedule,
		func() { r.do(Command{Key: fmt.Sprint(r.Index() % 7), Kill: &Kill{Name: name}}) },
		func() { r.do(Command{Pause: &Pause{Name: name, Paused: r.Index()%2 == 0}}) },
		func() { r.do(Command{Rebalance: &Rebalance{Name: name, Executors: map[string]int{"out": 3}}}) },
		func() { r.do(Command{Letters: &LettersOp{Name: name, Discard: r.Index()%3 == 0}}) },
		func() { r.members(rapid.SliceOfNDistinct(nodeNames, 1, 3, rapid.ID).Draw(t, "members")...) },
		func() {
			r.depart(nodeNames.Draw(t, "node"), rapid.SampledFrom([]Departure{Stay, Drain, Remove}).Draw(t, "how"))
		},
		func() { r.do(Command{Expel: &Expel{Node: nodeNames.Draw(t, "node")}}) },
		func() {
			r.do(Command{SetTraits: &SetTraits{Node: nodeNames.Draw(t, "node"), Traits: Traits{Labels: map[string]string{"zone": name}}}})
		},
		func() {
			r.do(Command{Configure: &Configure{Scheduler: &SchedulerChoice{Name: name, Config: []byte(`{"a": 1}`)}}})
		},
		func() { r.do(Command{SchedulerStatus: &SchedulerStatus{Problem: name}}) },
		func() { r.backup = r.State() },
		func() { r.restore(r.backup) },
	}
	if job := r.State().Named(name); job != nil && len(job.Workers) > 0 {
		w, unique := rapid.SampledFrom(job.Workers).Draw(t, "worker"), fmt.Sprint(r.Index()%5)
		actions = append(actions,
			func() { r.bringUp(name) },
			func() { r.register(job, w) },
			func() { r.update(name, nil, func(j *Job) { j.Args = []string{unique} }) },
			func() { r.do(Command{Expire: &Expire{Topology: job.ID, Update: resultFor(job).Update}}) },
			func() { r.everyWorker(name, ended) },
			func() { r.do(Command{ForceStop: &ForceStop{Topology: job.ID, Epoch: job.Epoch}}) },
		)
		for _, request := range []control.Request{
			ended(job),
			commit(job, r.Index(), unique),
			{Fail: &control.Fail{Reason: unique}},
			{Rollback: &control.Rollback{Epoch: job.Epoch, Penalty: control.PoisonRecord}},
			{Agree: &control.Agree{Component: "in", Key: unique, Value: fmt.Sprint(r.Index())}},
			{Save: &control.Save{Epoch: job.Epoch, Component: "in", Positions: map[string]string{unique: fmt.Sprint(r.Index())}}},
			{StoreLetters: &control.StoreLetters{Epoch: job.Epoch, Batch: control.LetterBatch{Blob: unique, Source: "in", Count: 1}}},
			{Replayed: &control.Replayed{Blob: unique}},
		} {
			actions = append(actions, func() { r.from(job, w, request) })
		}
	}
	actions[rapid.IntRange(0, len(actions)-1).Draw(t, "action")]()
}

func TestReplicasAgreeFromAnySnapshotAndOldStatesNeverChange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newReplica(t)
		var states []*State
		var snapshots []string
		for range 40 {
			before := r.State()
			r.act(t)
			states, snapshots = append(states, r.State()), append(snapshots, persist(r.State()))
			checkStep(t, before, r.State())
		}
		for i, s := range states {
			if persist(s) != snapshots[i] {
				t.Fatalf("state %d was changed after it was published", s.Index)
			}
		}
		other, err := restore(rapid.SampledFrom(snapshots).Draw(t, "snapshot"))
		if err != nil {
			t.Fatal(err)
		}
		for _, data := range r.log[other.Index():] {
			other.Apply(other.Index()+1, data)
		}
		if got, want := persist(other.State()), persist(r.State()); got != want {
			t.Fatalf("got\n%s\nwant\n%s", got, want)
		}
	})
}

func checkStep(t *rapid.T, before, after *State) {
	for id := range after.Departures {
		if _, member := after.Node(id); !member {
			t.Fatalf("the departure of %s outlasts it", id)
		}
	}
	for _, id := range before.ExpelledIDs {
		if !after.Expelled(id) || before.Departures[id] == Remove && after.Departures[id] != Remove && !after.Gone(id) {
			t.Fatalf("the removal of %s was undone", id)
		}
	}
	for name, id := range after.Names {
		if after.Topologies[id] == nil || before.Names[name] != id && before.Named(name) != nil && before.Named(name).Outcome == "" {
			t.Fatalf("the name %s went from %s to %s", name, before.Names[name], id)
		}
	}
	slots := map[sched.Slot]bool{}
	for id, job := range after.Topologies {
		for _, w := range job.Workers {
			if slots[w.Slot] || job.Terminated() {
				t.Fatalf("%s should not have %+v", id, w)
			}
			slots[w.Slot] = true
		}
		old, now := before.Orders(id), after.Orders(id)
		// These matter to workers only when they begin an epoch.
		old.Checkpoint, old.OnTrial, old.Restarted, old.Agreed = now.Checkpoint, now.OnTrial, now.Restarted, now.Agreed
		if len(now.Workers) > 0 && old.Index == now.Index && fmt.Sprintf("%+v", old) != fmt.Sprintf("%+v", now) {
			t.Fatalf("orders changed unannounced from %+v to %+v", old, now)
		}
	}
}

func TestANewerOrDamagedFormatStopsTheNode(t *testing.T) {
	for text, want := range map[string]string{fmt.Sprintf(`{"format": %d}`, Format+1): "upgrade", `{"format": 1, "sta`: "damaged", `{}`: "damaged"} {
		if _, err := restore(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("snapshot %s: %v", text, err)
		}
		m := NewMachine()
		m.Apply(1, []byte(text))
		m.Apply(2, []byte(`{"format": 1}`))
		if err := <-m.Broken(); m.Index() != 0 || !strings.Contains(err.Error(), want) {
			t.Errorf("entry %s: %v, at index %d", text, err, m.Index())
		}
	}
}

// The files are stored data, so they are never regenerated: a new format adds files of its own.
func TestFormat1Opens(t *testing.T) {
	log, err := os.ReadFile("testdata/format1.log")
	if err != nil {
		t.Fatal(err)
	}
	stored, err := os.ReadFile("testdata/format1.snapshot")
	if err != nil {
		t.Fatal(err)
	}
	replayed := NewMachine()
	for line := range bytes.Lines(log) {
		replayed.Apply(replayed.Index()+1, line)
	}
	restored, err := restore(string(stored))
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range []*State{replayed.State(), restored.State()} {
		job := s.Named("running")
		got := fmt.Sprintln(job.Status(), job.Positions, job.Agreed, job.DeadLetters(), job.Spec.Bolts[0].Parallelism, len(job.Workers),
			s.Named("done").Totals["in"].Acked, s.Named("done").Rollbacks.Count, s.Named("failed").Reason, s.Named("killed").Status(), len(s.Receipts),
			s.Settings.Scheduler.Name, string(s.Settings.Scheduler.Config), s.Settings.PlainLinks, s.Traits["n"].Labels, s.Departures, s.ExpelledIDs)
		exact := s.Named("exact")
		shards, _ := json.Marshal(exact.Checkpoint.Shards)
		if stored := fmt.Sprint(string(shards), exact.Blobs(), exact.Positions, exact.Update.State, exact.Update.Saved.Checkpoint.ID, exact.Update.Previous.Spec.Guarantee()); stored !=
			`[{"covers":{"out":{"tasks":2,"indexes":[0,1]}},"layers":[{"segments":["state"],"bytes":1}]}][new state] map[in:map[split:state]]starting4exactly-once` {
			t.Errorf("got %s", stored)
		}
		if got != `inactive map[in:map[split:7]] map[in:map[files:a]] 2 3 2 10 1 no file killed 1 isolation {"nodes":{"a":1}} true map[zone:east] map[m:remove] [m]`+"\n" {
			t.Errorf("got %s", got)
		}
	}
}
