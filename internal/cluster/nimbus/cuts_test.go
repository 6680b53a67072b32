package nimbus

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/cluster/survey"
	"github.com/galestream/gale/internal/events"
	"github.com/galestream/gale/sched"
	"github.com/galestream/gale/topology"
)

// heedless is a scheduler that knows nothing of nodes to avoid.
type heedless struct{ sched.Default }

func (h *heedless) Schedule(topologies []sched.Topology, cluster sched.Cluster) sched.Plan {
	for i := range topologies {
		topologies[i].Avoid = nil
	}
	return h.Default.Schedule(topologies, cluster)
}

// world is a cluster with links that can be cut, in which the nimbus's decisions are applied to a real state.
type world struct {
	t       rapid.TB
	state   *fsm.State
	members []consensus.Member
	planner *Planner
	now     time.Time
	// broken holds pairs of nodes, the lower first.
	broken map[[2]string]bool
}

func newWorld(t rapid.TB, scheduler string, slots ...int) *world {
	registry := sched.Builtin()
	registry["heedless"] = func() sched.Scheduler { return new(heedless) }
	n := &world{t: t, state: fsm.NewState(), planner: NewPlanner(registry), now: epoch, broken: map[[2]string]bool{}}
	n.state.Settings.Scheduler.Name, n.state.Traits = scheduler, map[string]fsm.Traits{}
	for i, count := range slots {
		id := fmt.Sprint("n", i)
		n.members = append(n.members, consensus.Member{ID: id, Name: id, Joined: true, Alive: true, Slots: count})
		n.state.Nodes = append(n.state.Nodes, fsm.Node{ID: id, Name: id, Since: epoch.Add(-time.Hour)})
		n.state.Traits[id] = fsm.Traits{Capacity: topology.Resources{CPU: 100, Memory: 1 << 40}}
	}
	return n
}

func (n *world) apply(cmd fsm.Command) {
	cmd.Format, cmd.Time = fsm.Format, n.now
	var result fsm.Result
	n.state, result = n.state.Apply(n.state.Index+1, cmd)
	if result.Refusal != "" {
		n.t.Fatalf("%+v", result)
	}
}

func (n *world) submit(name string, workers int) {
	spec := &topology.Spec{Name: name, Workers: workers, Spouts: []topology.Component{{ID: "in", Parallelism: 6, Declared: topology.Fields("n")}}}
	n.apply(fsm.Command{Submit: &fsm.Job{ID: name, Spec: spec}})
	n.schedule()
}

// schedule returns how many workers it has taken away or added.
func (n *world) schedule() (changes int) {
	plan, dropped, err := newPlanInput(n.state, n.members, new(newLiveness()).usable(n.members), nil, n.now).plan(context.Background(), n.planner)
	if err != nil {
		n.t.Fatalf("%v", err)
	}
	assign, before := &fsm.Assign{Plans: n.state.Plans, Plan: plan}, n.state
	for id, workers := range dropped {
		assign.Drop = append(assign.Drop, fsm.Drop{Topology: id, Workers: workers})
	}
	n.apply(fsm.Command{Assign: assign})
	for id, t := range n.state.Topologies {
		changes += len(dropped[id]) + t.LastWorker - before.Topologies[id].LastWorker
	}
	return changes
}

func (n *world) outages(t *fsm.Topology) (outages []survey.Outage) {
	for _, a := range t.Workers {
		for _, b := range t.Workers {
			if a.ID < b.ID && n.broken[[2]string{min(a.Slot.Node, b.Slot.Node), max(a.Slot.Node, b.Slot.Node)}] {
				outages = append(outages, survey.Outage{Ends: [2]fsm.Worker{a, b}, Why: "silence", Cut: true})
			}
		}
	}
	return outages
}

// react is what the nimbus does once the workers have reported. It returns whether they had anything new to say.
func (n *world) react() (found bool) {
	for _, t := range n.state.All() {
		if outages := openOutages(n.state, t, n.outages(t)); len(outages) > 0 {
			n.apply(fsm.Command{Cuts: &fsm.CutChanges{Found: cutsFor(n.state, t, outages, nil)}})
			found = true
		}
	}
	for plans := 0; n.schedule() > 0; plans++ {
		if plans > 5 {
			n.t.Fatalf("the plans do not settle")
		}
	}
	return found
}

func (n *world) heal() {
	clear(n.broken)
	n.apply(fsm.Command{Cuts: &fsm.CutChanges{Healed: n.state.Cuts}})
}

func (n *world) nodesOf(id string) string {
	var nodes []string
	for _, w := range n.state.Topologies[id].Workers {
		nodes = append(nodes, w.Slot.Node)
	}
	slices.Sort(nodes)
	return strings.Join(nodes, " ")
}

func (n *world) want(id, nodes string) {
	n.t.Helper()
	if got := n.nodesOf(id); got != nodes {
		n.t.Fatalf("%s is on %s, and should be on %s; the cuts are %+v", id, got, nodes, n.state.Cuts)
	}
}

func TestWorkLeavesEveryCutAndStaysAway(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		scheduler := rapid.SampledFrom([]string{"default", "even", "multitenant", "isolation", "resource-aware", "heedless"}).Draw(t, "scheduler")
		n := newWorld(t, scheduler, rapid.SliceOfN(rapid.IntRange(1, 4), 1, 5).Draw(t, "slots")...)
		for i := range rapid.IntRange(1, 3).Draw(t, "topologies") {
			n.submit(fmt.Sprint("t", i), rapid.IntRange(1, 5).Draw(t, "workers"))
		}
		running := slices.DeleteFunc(n.state.All(), func(t *fsm.Topology) bool { return len(t.Workers) == 0 })
		node := rapid.IntRange(0, len(n.members)-1)
		for range rapid.IntRange(1, 4).Draw(t, "cuts") {
			a, b := node.Draw(t, "one end"), node.Draw(t, "the other")
			n.broken[[2]string{n.members[min(a, b)].ID, n.members[max(a, b)].ID}] = true
		}
		// A move may come upon a cut that was not known, but never upon one that the topology has met.
		for known := 0; n.react(); known = len(n.state.Cuts) {
			if len(n.state.Cuts) == known {
				t.Fatalf("work was moved back onto a cut: %+v", n.state.Cuts)
			}
		}
		for _, job := range running {
			job = n.state.Topologies[job.ID]
			if len(job.Workers) == 0 || len(n.outages(job)) > 0 {
				t.Fatalf("%s is on %q, with the cuts %+v", job.ID, n.nodesOf(job.ID), n.state.Cuts)
			}
		}
		n.now = n.now.Add(100 * time.Hour)
		if n.schedule() > 0 || n.react() {
			t.Fatalf("work has moved again: %+v", n.state.Cuts)
		}
	})
}

func TestTheNodeThatIsCutFromMostIsTheOneLeft(t *testing.T) {
	n := newWorld(t, "default", 2, 2, 2)
	n.submit("t", 3)
	n.broken[[2]string{"n0", "n1"}], n.broken[[2]string{"n0", "n2"}] = true, true
	n.react()
	n.want("t", "n1 n1 n2")
	move := n.state.Events[slices.IndexFunc(n.state.Events, func(e *fsm.Event) bool { return e.What.Code == events.WorkersMoved })]
	text, cause := move.Describe(events.Current)
	if !move.Trouble || !strings.Contains(text, "moved from n0") || !strings.HasPrefix(cause, "the link between worker 1 on n0") {
		t.Errorf("the move is %+v", move)
	}
}

func TestTheEndThatTheLeaderCannotReachIsTheOneLeft(t *testing.T) {
	n := newWorld(t, "default", 1, 1)
	n.submit("t", 2)
	n.broken[[2]string{"n0", "n1"}] = true
	job := n.state.Topologies["t"]
	for _, node := range []string{"n0", "n1"} {
		if cuts := cutsFor(n.state, job, n.outages(job), map[string]bool{node: true}); len(cuts) != 1 || cuts[0].Left.Node != node {
			t.Errorf("with %s out of reach: %+v", node, cuts)
		}
	}
}

func TestALaterTopologyKeepsOffAKnownCut(t *testing.T) {
	n := newWorld(t, "default", 3, 3, 3)
	n.submit("first", 3)
	n.broken[[2]string{"n0", "n1"}] = true
	n.react()
	n.submit("second", 2)
	n.want("second", "n0 n2")
	// With no other room, either side will do.
	n.submit("single", 1)
	n.submit("filler", 1)
	n.want("filler", "n1")
	n.submit("third", 2)
	n.submit("fourth", 2)
	n.want("fourth", "n1")
}

func TestACutIsForgottenWithTheNodeAtOneEnd(t *testing.T) {
	n := newWorld(t, "default", 1, 1, 1)
	n.submit("t", 3)
	n.broken[[2]string{"n0", "n1"}], n.broken[[2]string{"n0", "n2"}] = true, true
	n.react()
	n.apply(fsm.Command{Members: &fsm.Members{Nodes: n.state.Nodes[:2]}})
	if cuts := n.state.Cuts; len(cuts) != 1 || cuts[0].Kept.Node != "n1" {
		t.Errorf("with n2 removed, the cuts are %+v", cuts)
	}
}

func TestALinkThatKeepsFailingIsTrustedLessEachTime(t *testing.T) {
	n := newWorld(t, "default", 1, 1)
	n.submit("t", 2)
	for _, hold := range []time.Duration{30 * time.Second, 2 * time.Minute, 8 * time.Minute, 32 * time.Minute, 2 * time.Hour, 2 * time.Hour} {
		n.broken[[2]string{"n0", "n1"}] = true
		n.react()
		n.heal()
		n.now = n.now.Add(hold - 1)
		n.schedule()
		n.want("t", "n0")
		n.now = n.now.Add(1)
		n.schedule()
		n.want("t", "n0 n1")
	}
}

func TestWorkLeavesANodeThatTheLeaderCannotReachIfItHasAnywhereToGo(t *testing.T) {
	n := newWorld(t, "default", 1, 2)
	n.submit("wide", 2)
	n.submit("narrow", 1)
	n.members[1].Alive = false // which makes it unusable, as a failed probe does
	leader, node := fsm.CutEnd{Node: "n0"}, fsm.CutEnd{Node: "n1"}
	cut, isNew := leaderCut(n.state, leader, node, "silence")
	n.apply(fsm.Command{Cuts: &fsm.CutChanges{Found: []fsm.Cut{cut}}})
	n.schedule()
	n.want("wide", "n0")
	n.want("narrow", "n1")
	if _, again := leaderCut(n.state, leader, node, "silence"); !isNew || again {
		t.Errorf("it was news at first: %v, and then: %v", isNew, again)
	}
	n.heal()
	if _, evicted := n.state.Evicting("narrow", 1); evicted {
		t.Error("a worker has to move for a cut that has healed")
	}
}
