package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
)

const (
	linkKind       = "link"
	leaderLinkKind = "leader-link"
	// eventsKept is enough to read the whole timeline.
	eventsKept = 1000
)

var cutModes = []loopback.CutMode{loopback.Silent, loopback.Refused, loopback.OneWay}

// cutLink cuts the links between the workers of two nodes, while the nodes themselves still reach each other.
func (r *run) cutLink(ctx context.Context, s snapshot) (fault, error) {
	order := r.random.Perm(len(s.workers))
	cut := loopback.Cut{From: r.cluster.Named(s.workers[order[0]].Node), To: r.cluster.Named(s.workers[order[1]].Node), Workers: true}
	return r.cutFault(ctx, s, linkKind, cut, "cut the link between the workers on %s and %s")
}

// cutFromLeader cuts a node that has a worker from the leader alone, with or without the links between their workers.
func (r *run) cutFromLeader(ctx context.Context, s snapshot) (fault, error) {
	others := slices.DeleteFunc(slices.Clone(s.workers), func(w types.Worker) bool { return w.Node == s.leader.Name })
	node := r.cluster.Named(others[r.random.IntN(len(others))].Node)
	cut := loopback.Cut{From: s.leader, To: node, Daemons: true, Workers: r.random.IntN(2) == 0}
	description := "cut the link between the leader, %s, and %s, but not between their workers"
	if cut.Workers {
		description = "cut every link between the leader, %s, and %s"
	}
	f, err := r.cutFault(ctx, s, leaderLinkKind, cut, description)
	f.down = []*loopback.Node{node}
	return f, err
}

func (r *run) cutFault(ctx context.Context, s snapshot, kind string, cut loopback.Cut, description string) (fault, error) {
	cut.Mode = cutModes[r.random.IntN(len(cutModes))]
	f := fault{
		label:       fmt.Sprintf("%s (%s)", kind, cut.Mode),
		description: fmt.Sprintf(description+": %s", cut.From.Name, cut.To.Name, cut.Mode),
		inject:      func() error { return r.cluster.Cut(cut) },
	}
	f.victims, f.minSurvivors = atEnds(s.workers, cut.From.Name, cut.To.Name)
	before, err := r.lastEvent(ctx)
	f.awaitReaction = func() error {
		return r.await(ctx, func(ctx context.Context) error {
			events, err := r.linkEventsAfter(ctx, before, cut.From.Name, cut.To.Name)
			if len(events.moves) > 0 || !cut.Workers && lostLeadership(ctx, s.leader) {
				return nil
			}
			return errors.Join(errors.New("the timeline has no move that the cut link caused"), err)
		})
	}
	f.heal = func() error {
		if err := r.cluster.Cut(); err != nil {
			return err
		}
		return r.await(ctx, func(ctx context.Context) error {
			events, err := r.linkEventsAfter(ctx, before, cut.From.Name, cut.To.Name)
			if len(events.healings) < len(events.cuts) {
				return errors.New("the link has healed, but the timeline does not say so")
			}
			return err
		})
	}
	return f, err
}

// atEnds returns the pids of the workers on two nodes, and how many of them must survive a cut between those nodes. All
// the workers on one node may be replaced, but not those on both. If the two are the same node, one worker must stay.
func atEnds(workers []types.Worker, from, to string) (pids []int, minSurvivors int) {
	count := map[string]int{}
	for _, w := range workers {
		if w.Node == from || w.Node == to {
			pids = append(pids, w.PID)
			count[w.Node]++
		}
	}
	if from == to {
		return pids, 1
	}
	return pids, min(count[from], count[to])
}

// lostLeadership reports whether a node is known not to lead any more.
func lostLeadership(ctx context.Context, leader *loopback.Node) bool {
	view, err := leader.Client.Cluster(ctx)
	return err == nil && view.Leader != "" && view.Leader != leader.Name
}

func eventID(e types.Event) uint64 {
	n, _ := strconv.ParseUint(e.ID, 10, 64) // an id is a number
	return n
}

func (r *run) lastEvent(ctx context.Context) (last uint64, err error) {
	err = r.await(ctx, func(ctx context.Context) error {
		events, err := r.eventsAfter(ctx, 0)
		for _, e := range events {
			last = eventID(e)
		}
		return err
	})
	return last, err
}

// eventsAfter reads the timeline through one node. After an error or a stale reply, the next call tries the next node.
func (r *run) eventsAfter(ctx context.Context, after uint64) ([]types.Event, error) {
	all, err := r.cluster.Nodes[r.reader].Client.Events(ctx, "", eventsKept)
	if err == nil && all.Stale {
		err = errStale
	}
	if err != nil {
		r.reader = (r.reader + 1) % tasks
		return nil, err
	}
	return slices.DeleteFunc(all.Events, func(e types.Event) bool { return eventID(e) <= after }), nil
}

// linkEvents is what the timeline says about cut links. moves are the topology's moves that a cut caused.
type linkEvents struct{ cuts, healings, moves []types.Event }

// linkEventsAfter returns the events about links that have all the given nodes among their ends.
func (r *run) linkEventsAfter(ctx context.Context, after uint64, nodes ...string) (found linkEvents, err error) {
	joinsNodes := func(link types.Link) bool {
		return !slices.ContainsFunc(nodes, func(node string) bool { return !slices.Contains(link.Nodes, node) })
	}
	events, err := r.eventsAfter(ctx, after)
	for _, e := range events {
		switch {
		case !slices.ContainsFunc(e.Links, joinsNodes):
		case e.Kind == types.EventMove && e.Topology == topologyName:
			found.moves = append(found.moves, e)
		case e.Kind == types.EventNode && e.Trouble:
			found.cuts = append(found.cuts, e)
		case e.Kind == types.EventNode:
			found.healings = append(found.healings, e)
		}
	}
	return found, err
}

// checkNoFalseCut checks that the timeline reports no cut link after an event, for a fault that cut none.
func (r *run) checkNoFalseCut(ctx context.Context, f fault, after uint64) error {
	return r.await(ctx, func(ctx context.Context) error {
		events, err := r.linkEventsAfter(ctx, after)
		for _, e := range events.cuts {
			r.violation(fmt.Errorf("%s: the timeline wrongly says that %s", f.description, e.Text))
		}
		return err
	})
}
