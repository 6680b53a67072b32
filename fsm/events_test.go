package fsm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/events"
)

// wantEvents checks the timeline, and empties it.
func (r *replica) wantEvents(want string) {
	var got strings.Builder
	for _, e := range r.State().Events {
		if e.Text != "" || e.Cause != "" {
			r.t.Fatalf("words are stored in %+v", e)
		}
		text, cause := e.Describe(events.Current)
		fmt.Fprintf(&got, "\n%s%s: %s", map[bool]string{true: "! "}[e.Trouble], text, cause)
	}
	if got.String() != want {
		r.t.Fatalf("got%s\nwant%s", &got, want)
	}
	emptied := *r.State()
	emptied.Events = nil
	r.publish(&emptied)
}

func TestTheTimelineTellsAStopFromACrash(t *testing.T) {
	r := newReplica(t)
	members := func(a, b Node) {
		a.ID, a.Name, a.API, b.ID, b.Name, b.API = "a", "a", "A", "b", "b", "B"
		r.do(Command{Members: &Members{Nodes: []Node{a, b}}})
	}
	elect := func(name string, term uint64) { r.do(Command{Elected: &Leader{name, name, term}}) }
	elect("a", 2)
	elect("a", 2)
	members(Node{PID: 1}, Node{PID: 2})
	r.do(Command{NodeStopping: &NodeStopping{"a"}})
	elect("b", 3)
	members(Node{PID: 1, Down: "silent"}, Node{PID: 2})
	members(Node{PID: 3}, Node{PID: 2})
	elect("a", 4)
	members(Node{PID: 3}, Node{PID: 2, Down: "silent"})
	members(Node{PID: 3}, Node{PID: 2})
	members(Node{PID: 4}, Node{PID: 2})
	r.do(Command{By: "ann", Depart: &Depart{"b", Drain}})
	r.wantEvents(`
a was elected leader for term 2: the cluster had none yet
a joined the cluster: it was started at A
b joined the cluster: it was started at B
a is stopping: it was told to stop
b was elected leader for term 3: the last leader, a, was told to stop
a is back: it was restarted, with pid 3
! a was elected leader for term 4: the last leader, b, stopped answering
! b is down: silent
b is back: it answers again
! a is back: it was restarted, with pid 4
b is being drained: ann asked for it`)
}

func TestCheckpointsMakeRunsAndRepeatsMakeNothing(t *testing.T) {
	r := newReplica(t)
	r.members("n")
	r.submit("job", true)
	job := r.bringUp("job")
	for id := range uint64(50) {
		r.from(job, job.Workers[0], commit(job, id+1, "state"))
	}
	for _, count := range []int{1, 1, 2} {
		r.do(Command{Aborts: &Aborts{job.ID, job.Epoch, count, "slow"}})
	}
	for range 2 {
		r.now = job.Submitted
		r.do(Command{WorkerExited: &WorkerExited{job.ID, 2, "it died"}})
		r.from(job, job.Workers[0], control.Request{Rollback: &control.Rollback{Epoch: job.Epoch, Reason: "a link broke"}})
	}
	for range 2 {
		r.do(Command{By: "ann", Kill: &Kill{Name: "job"}})
	}
	emptied := *r.State()
	emptied.Events = emptied.Events[2:]
	r.publish(&emptied)
	r.wantEvents(`
job was given 2 workers on n: the scheduler decided it
job is active on 2 workers: every worker is up
job stored 50 checkpoints, up to number 50: one is due every 1s
! job aborted 2 checkpoints: slow
! worker 2 of job is being restarted on n: it died
! job rolled back to checkpoint 50: a link broke
job was killed: ann asked for it`)
}

func TestTheTimelineIsBoundedAndOneTopologyCannotFillIt(t *testing.T) {
	r := newReplica(t)
	r.members("n")
	for i := range MaxEvents/maxEventsEach + 1 {
		name := fmt.Sprint("job", i)
		r.submit(name, false)
		for n := range maxEventsEach + 10 {
			r.do(Command{Pause: &Pause{Name: name, Paused: n%2 == 0}})
		}
		if events := r.State().Events; len(events) != min(1+(i+1)*maxEventsEach, MaxEvents) || i == 0 && events[0].Node != "n" {
			t.Fatalf("there are %d events, from %+v", len(events), events[0])
		}
	}
}

func TestEventsThatWereStoredAsTextStillShowAndTheirRunsGoOn(t *testing.T) {
	r := newReplica(t)
	r.submit("job", true)
	job := r.bringUp("job")
	old := *r.State()
	old.Events = []*Event{
		{Serial: 1, Kind: NodeEvent, Node: "n", Text: "n is stopping", Cause: "it was told to"},
		{Serial: 2, Kind: CheckpointEvent, Topology: "job", Text: "job stored checkpoint 1", Cause: "one is due every 1s", Count: 1},
	}
	r.publish(&old)
	r.from(job, job.Workers[0], commit(job, 2, "state"))
	restored, err := restore(persist(r.State()))
	if err != nil {
		t.Fatal(err)
	}
	got := ""
	for _, e := range restored.State().Events {
		text, cause := e.Describe(events.Current)
		got += text + ": " + cause + "\n"
	}
	if got != "n is stopping: it was told to\njob stored 2 checkpoints, up to number 2: one is due every 1s\n" {
		t.Errorf("got %s", got)
	}
}
