// Package nimbus is the leader's work: it keeps the list of members, ends the waits of topologies that
// are stopping, finds lost workers, empties and removes nodes, and commits the scheduler's plans. All
// that it knows for certain is in the replicated state, so the next leader carries on from wherever this
// one stops.
package nimbus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/cluster/blob"
	"github.com/galestream/gale/cluster/consensus"
	"github.com/galestream/gale/cluster/survey"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/network"
	"github.com/galestream/gale/internal/watch"
	"github.com/galestream/gale/sched"
)

const (
	// reconcileEvery is the longest that the loop sleeps.
	reconcileEvery = time.Second
	commitLimit    = 5 * time.Second
)

// Config is what a nimbus works with.
type Config struct {
	Group     *consensus.Group
	Machine   *fsm.Machine
	Surveyor  *survey.Surveyor
	Blobs     *blob.Service
	Scheduler sched.Scheduler
	Keys      *auth.Keys
	Network   *network.Layer
	Log       *slog.Logger
}

// nimbus is one spell of leadership.
type nimbus struct {
	Config
	bell watch.Bell
	// planned describes the input of the last plan, which need not be made again.
	planned string

	mu       sync.Mutex
	liveness liveness
}

// Run does the leader's work whenever this node leads, until ctx ends.
func Run(ctx context.Context, config Config) {
	config.Group.Lead(ctx, func(spell context.Context) {
		n := &nimbus{Config: config, bell: watch.NewBell(), liveness: newLiveness()}
		var wg sync.WaitGroup
		wg.Go(func() { n.probe(spell, &wg) })
		wg.Go(func() { n.finishRemovals(spell) })
		n.run(spell)
		wg.Wait()
	})
}

func (n *nimbus) run(ctx context.Context) {
	for ctx.Err() == nil {
		stateChanged, groupChanged := n.Machine.Changed(), n.Group.Changed()
		members := n.Group.Members()
		err := n.keepMembers(ctx, members)
		wakeAt, restErr := n.endWaits(ctx)
		if err = errors.Join(err, restErr, n.schedule(ctx, members)); err != nil && ctx.Err() == nil {
			n.Log.Warn("the nimbus will try again", "error", err)
		}
		select {
		case <-stateChanged:
		case <-groupChanged:
		case <-n.bell:
		case <-time.After(time.Until(wakeAt)):
		case <-ctx.Done():
		}
	}
}

func (n *nimbus) commit(ctx context.Context, cmd fsm.Command) (fsm.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, commitLimit)
	defer cancel()
	return fsm.Commit(ctx, n.Group, time.Now(), cmd)
}

// keepMembers records the members, keeping what is known of those that this leader has not seen alive.
func (n *nimbus) keepMembers(ctx context.Context, members []consensus.Member) error {
	state := n.Machine.State()
	var nodes []fsm.Node
	for _, m := range members {
		node, known := state.Node(m.ID)
		if m.Alive || !known {
			node = fsm.Node{ID: m.ID, Name: m.Name, API: m.API, Peer: m.Peer, Slots: m.Slots}
		}
		if m.Joined {
			nodes = append(nodes, node)
		}
	}
	slices.SortFunc(nodes, fsm.Node.Compare)
	if slices.Equal(nodes, state.Nodes) {
		return nil
	}
	_, err := n.commit(ctx, fsm.Command{Members: &fsm.Members{Nodes: nodes}})
	return err
}

// endWaits stops waiting for the workers of topologies whose time is up, and returns when to look again.
func (n *nimbus) endWaits(ctx context.Context) (wakeAt time.Time, err error) {
	wakeAt = time.Now().Add(reconcileEvery)
	for _, t := range n.Machine.State().Topologies {
		if t.StopDue(time.Now()) {
			counts := n.Surveyor.Take(ctx, t.ID).Totals(t, t.Workers)
			_, commitErr := n.commit(ctx, fsm.Command{Rest: &fsm.Rest{Topology: t.ID, Epoch: t.Epoch, Counts: counts}})
			err = errors.Join(err, commitErr)
		} else if t.Stop != nil && t.Stop.Deadline.Before(wakeAt) {
			wakeAt = t.Stop.Deadline
		}
	}
	return wakeAt, err
}

func (n *nimbus) schedule(ctx context.Context, members []consensus.Member) error {
	state := n.Machine.State()
	n.mu.Lock()
	usable, lost := n.liveness.usable(members), n.liveness.lostWorkers(state)
	n.mu.Unlock()
	now := newSituation(state, members, usable, lost)
	input := fmt.Sprint(state.Plans, now)
	if input == n.planned {
		return nil
	}
	plan, dropped, err := now.plan(n.Scheduler)
	if err != nil {
		n.planned = input
		return err
	}
	assign := &fsm.Assign{Plans: state.Plans, Plan: sched.Plan{}}
	for _, t := range now.live {
		if planned, ok := plan[t.ID]; ok && t.Outcome == "" && (len(dropped[t.ID]) > 0 || differs(planned, t)) {
			assign.Plan[t.ID] = planned
			if gone := dropped[t.ID]; len(gone) > 0 {
				assign.Drop = append(assign.Drop, n.describeLoss(ctx, t, gone))
			}
		}
	}
	if len(assign.Plan) > 0 {
		if result, err := n.commit(ctx, fsm.Command{Assign: assign}); err != nil || result.Refusal != "" {
			return err
		}
	}
	n.planned = input
	return nil
}

func (n *nimbus) describeLoss(ctx context.Context, t *fsm.Topology, ids []int) fsm.Drop {
	n.Log.Warn("moving the executors of lost or drained workers", "topology", t.ID, "workers", ids)
	workers := slices.DeleteFunc(slices.Clone(t.Workers), func(w fsm.Worker) bool { return !slices.Contains(ids, w.ID) })
	return fsm.Drop{Topology: t.ID, Workers: ids, Counts: n.Surveyor.Take(ctx, t.ID).Totals(t, workers).Past()}
}

func differs(planned sched.Assignment, t *fsm.Topology) bool {
	return planned.Reason != t.Reason ||
		!slices.EqualFunc(planned.Workers, t.Workers, func(p sched.Worker, w fsm.Worker) bool { return reflect.DeepEqual(p, w.Worker) })
}
