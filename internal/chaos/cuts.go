package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
)

const (
	linkKind       = "link"
	leaderLinkKind = "leader-link"
	// eventsKept is the whole timeline.
	eventsKept = 1000
)

var manners = []loopback.Manner{loopback.Silent, loopback.Refused, loopback.OneWay}

// cutLink cuts the links between the workers of two nodes, whose daemons still reach each other.
func (r *run) cutLink(ctx context.Context, s scene) (fault, error) {
	order := r.random.Perm(len(s.workers))
	cut := loopback.Cut{From: r.cluster.Named(s.workers[order[0]].Node), To: r.cluster.Named(s.workers[order[1]].Node), Workers: true}
	return r.cutFault(ctx, s, linkKind, cut, "cut the link between the workers on %s and %s")
}

// cutFromLeader cuts a node that has a worker from the leader alone, with or without the links between their workers.
func (r *run) cutFromLeader(ctx context.Context, s scene) (fault, error) {
	others := slices.DeleteFunc(slices.Clone(s.workers), func(w types.Worker) bool { return w.Node == s.leader.Name })
	node := r.cluster.Named(others[r.random.IntN(len(others))].Node)
	cut := loopback.Cut{From: s.leader, To: node, Daemons: true, Workers: r.random.IntN(2) == 0}
	description := "cut the link between the daemons of the leader, %s, and %s"
	if cut.Workers {
		description = "cut every link between the leader, %s, and %s"
	}
	f, err := r.cutFault(ctx, s, leaderLinkKind, cut, description)
	f.out = []*loopback.Node{node}
	return f, err
}

func (r *run) cutFault(ctx context.Context, s scene, kind string, cut loopback.Cut, description string) (fault, error) {
	cut.Manner = manners[r.random.IntN(len(manners))]
	f := fault{
		label:       fmt.Sprintf("%s (%s)", kind, cut.Manner),
		description: fmt.Sprintf(description+": %s", cut.From.Name, cut.To.Name, cut.Manner),
		strike:      func() error { return r.cluster.Cut(cut) },
	}
	f.victims, f.spares = atEnds(s.workers, cut.From.Name, cut.To.Name)
	before, err := r.lastEvent(ctx)
	// about lists the events since now that name the link, and have a phrase in their text.
	about := func(ctx context.Context, phrase string) ([]types.Event, error) {
		events, err := r.eventsAfter(ctx, before)
		return slices.DeleteFunc(events, func(e types.Event) bool {
			all := e.Text + e.Cause
			named := strings.Contains(all, "the link between") && strings.Contains(all, cut.From.Name) && strings.Contains(all, cut.To.Name)
			return !named || !strings.Contains(e.Text, phrase)
		}), err
	}
	f.answered = func(ctx context.Context) error {
		moves, err := about(ctx, topologyName+" had ")
		if len(moves) > 0 || !cut.Workers && r.deposed(ctx, s.leader) {
			return nil
		}
		return errors.Join(errors.New("the timeline has no move that the cut link caused"), err)
	}
	f.mend = func() error {
		if err := r.cluster.Cut(); err != nil {
			return err
		}
		return r.await(ctx, func(ctx context.Context) error {
			found, foundErr := about(ctx, "is cut")
			healed, healedErr := about(ctx, "works again")
			if len(healed) < len(found) {
				return errors.New("the link has healed, but the timeline does not say so")
			}
			return errors.Join(foundErr, healedErr)
		})
	}
	return f, err
}

// atEnds returns the pids of the workers on two nodes, and how many must outlast a cut between those. Either
// node's may go, all together, but not both's. Within one node, one worker must stay.
func atEnds(workers []types.Worker, from, to string) (pids []int, spares int) {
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

// deposed reports whether a node is known not to lead any more.
func (r *run) deposed(ctx context.Context, leader *loopback.Node) bool {
	view, err := r.direct[slices.Index(r.cluster.Nodes, leader)].Cluster(ctx)
	return err == nil && view.Leader != "" && view.Leader != leader.Name
}

func serial(e types.Event) uint64 {
	n, _ := strconv.ParseUint(e.ID, 10, 64) // an id is a number
	return n
}

func (r *run) lastEvent(ctx context.Context) (last uint64, err error) {
	err = r.await(ctx, func(ctx context.Context) error {
		events, err := r.eventsAfter(ctx, 0)
		for _, e := range events {
			last = serial(e)
		}
		return err
	})
	return last, err
}

// eventsAfter reads the timeline through the first node that has a leader, trying each in turn from one call to the next.
func (r *run) eventsAfter(ctx context.Context, after uint64) ([]types.Event, error) {
	all, err := r.direct[r.reader].Events(ctx, "", eventsKept)
	if err == nil && all.Stale {
		err = errStale
	}
	if err != nil {
		r.reader = (r.reader + 1) % tasks
		return nil, err
	}
	return slices.DeleteFunc(all.Events, func(e types.Event) bool { return serial(e) <= after }), nil
}

// checkNoFalseCut finds fault with a link that was called cut since an event, under a fault that cut none.
func (r *run) checkNoFalseCut(ctx context.Context, f fault, after uint64) error {
	return r.await(ctx, func(ctx context.Context) error {
		events, err := r.eventsAfter(ctx, after)
		for _, e := range events {
			if strings.HasSuffix(e.Text, " is cut") {
				r.broke(fmt.Errorf("%s: the timeline wrongly says that %s", f.description, e.Text))
			}
		}
		return err
	})
}
