package e2e

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
)

func startBreakable(t *testing.T, args ...string) cluster {
	return newClusterWith(t, func(s sandbox) loopback.Config {
		config := configIn(s, 3, args)
		config.Breakable = true
		return config
	}).startAll()
}

// followers returns the nodes that do not lead.
func (c cluster) followers() []*loopback.Node {
	leader := c.pick(true)
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *loopback.Node) bool { return n == leader })
}

// exactly makes the load take checkpoints.
func exactly(spec string) string {
	return strings.Replace(spec, "config: {", "config: {guarantee: exactly-once, checkpoint_interval: 200ms, ", 1)
}

func mentions(text string, words ...string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

func diagnoses(status types.Topology, words ...string) bool {
	return slices.ContainsFunc(status.Diagnosis, func(f types.Finding) bool { return mentions(f.Text, words...) })
}

// eventsWith lists the cluster's events whose text and cause have all of some words between them.
func (c cluster) eventsWith(words ...string) []types.Event {
	c.t.Helper()
	var all types.Events
	eventually(c.t, "the timeline", func() bool {
		var err error
		all, err = c.Client.Events(context.Background(), "", 1000)
		return err == nil && !all.Stale
	})
	return slices.DeleteFunc(all.Events, func(e types.Event) bool { return !mentions(e.Text+": "+e.Cause, words...) })
}

func runsOn(status types.Topology, n *loopback.Node) bool {
	return slices.ContainsFunc(status.Workers, func(w types.Worker) bool { return w.Node == n.Name })
}

// awaitOneSide waits until the load has left one end of a cut, and says so, and returns that end.
func (l load) awaitOneSide(cut loopback.Cut, workers int) *loopback.Node {
	l.t.Helper()
	status := l.await("the work to leave the cut", func(t types.Topology) bool {
		return t.Status == types.Active && !t.Stale && len(t.Workers) == workers && runsOn(t, cut.From) != runsOn(t, cut.To) &&
			diagnoses(t, "the link between", cut.From.Name, cut.To.Name, "kept on one side")
	})
	if moves := l.eventsWith("moved", "the link between", cut.From.Name, cut.To.Name, "is cut"); len(moves) != 1 || moves[0].Kind != types.EventMove {
		l.t.Errorf("the timeline has %+v", l.eventsWith())
	} else if links := moves[0].Links; len(links) == 0 || !slices.Contains(links[0].Nodes, cut.From.Name) || !slices.Contains(links[0].Nodes, cut.To.Name) {
		l.t.Errorf("the move has the links %v", links)
	}
	if runsOn(status, cut.From) {
		return cut.To
	}
	return cut.From
}

func TestWorkLeavesALinkThatIsCutBetweenTwoWorkers(t *testing.T) {
	t.Parallel()
	for mode, spec := range map[loopback.CutMode]string{loopback.Silent: exactly(loadSpec), loopback.Refused: exactly(loadSpec), loopback.OneWay: loadSpec} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			c := startBreakable(t)
			j := c.submit(spec)
			l, ends := load{j, j.awaitProgress()}, c.followers()
			cut := loopback.Cut{From: ends[0], To: ends[1], Workers: true, Mode: mode}
			check(t, c.Cut(cut))
			stalled := l.await("the link to be named", func(t types.Topology) bool {
				return diagnoses(t, "the link between worker", "on "+cut.From.Name, "on "+cut.To.Name)
			})
			if slices.ContainsFunc(stalled.Diagnosis, func(f types.Finding) bool { return f.Kind == types.FindingCheckpoint }) {
				t.Errorf("the diagnosis is %+v", stalled.Diagnosis)
			}
			l.wantWorkers(3, l.awaitOneSide(cut, 3).Name)
			l.wantFlow()
		})
	}
}

func TestWorkKeepsOffACutFromTheStartUntilItHeals(t *testing.T) {
	t.Parallel()
	c := startBreakable(t, "--slots", "1")
	// With no time to settle, the scheduler would fill the empty node at once.
	c.ok("scheduler", "default", "--config", "{settle: 1ms}")
	ends := c.followers()
	cut := loopback.Cut{From: ends[0], To: ends[1], Workers: true, Mode: loopback.Refused}
	check(t, c.Cut(cut))
	l := load{job: c.submit(loadSpec)}
	l.awaitOneSide(cut, 2)
	l.wantFlow()

	// Neither a new leader nor a rebalance puts it back.
	leader := c.pick(true)
	leader.Kill()
	l.wantWrite(cut.From)
	c.startAll()
	c.ok("rebalance", l.name, "--wait", "1s")
	l.await("the rebalance", func(t types.Topology) bool {
		return t.Status == types.Active && len(t.Workers) == 2 && mentions(t.Reason, "2 of 3 workers", "link that is cut")
	})
	l.wantFlow()
	if cuts, healed := l.eventsWith("is cut: dial", "refused"), l.eventsWith("works again"); len(cuts) != 1 || len(healed) != 0 {
		t.Errorf("the timeline has %+v", l.eventsWith())
	}

	check(t, c.Cut())
	eventually(t, "the healing", func() bool { return len(l.eventsWith("the link between", "works again")) == 1 })
	c.ok("rebalance", l.name, "--wait", "1s")
	if status := l.wantWorkers(3, ""); diagnoses(status, "link between") {
		t.Errorf("the diagnosis is %+v", status.Diagnosis)
	}
	l.wantFlow()
}

func TestWorkLeavesANodeThatOnlyTheLeaderCannotReach(t *testing.T) {
	t.Parallel()
	for _, cut := range []loopback.Cut{{Mode: loopback.Silent, Workers: true}, {Mode: loopback.Refused}} {
		t.Run(string(cut.Mode), func(t *testing.T) {
			t.Parallel()
			c := startBreakable(t)
			j := c.submit(exactly(loadSpec))
			l := load{j, j.awaitProgress()}
			cut.From, cut.To, cut.Daemons = c.pick(true), c.pick(false), true
			l.wantWrite(cut.From)
			check(t, c.Cut(cut))
			// On a loaded machine the leader may change, and the cut then follows it.
			eventually(t, "the cut to be found", func() bool {
				if view, err := l.Client.Cluster(context.Background()); err == nil && view.Leader != "" && view.Leader != cut.From.Name {
					cut.From = c.Named(view.Leader)
					check(t, c.Cut(cut))
				}
				return len(l.eventsWith("the link between the leader", cut.To.Name, "is cut", "other nodes")) > 0
			})
			l.awaitOneSide(cut, 3)
			l.wantWorkers(3, cut.To.Name)
			l.wantFlow()
			check(t, c.Cut())
			l.await("the healing", func(t types.Topology) bool { return !t.Stale && !diagnoses(t, "link between") })
		})
	}
}
