// Package nimbus is the leader's work, and has Storm's name for it. It keeps the list of members, enforces the deadlines of
// topologies that are stopping, finds lost workers and cut links, drains and removes nodes, and commits the scheduler's
// plans. Everything that must last is in the replicated state, so the next leader carries on from wherever this one stops.
package nimbus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/cluster/blob"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/cluster/survey"
	"github.com/galestream/gale/internal/cluster/wait"
	"github.com/galestream/gale/internal/network"
	"github.com/galestream/gale/internal/watch"
)

const (
	// reconcileEvery is the longest that the loop sleeps.
	reconcileEvery = time.Second
	commitLimit    = 5 * time.Second
)

// Config is what a nimbus works with.
type Config struct {
	Group    *consensus.Group
	Machine  *fsm.Machine
	Surveyor *survey.Surveyor
	Blobs    *blob.Service
	Planner  *Planner
	Keys     *auth.Keys
	Network  *network.Layer
	Log      *slog.Logger
}

// nimbus is the leader's state for one term.
type nimbus struct {
	Config
	term uint64
	// bell wakes the scheduling.
	bell watch.Bell
	// planned describes the input of the last plan, so that the same plan is not made again.
	planned string

	mu       sync.Mutex
	liveness liveness
}

// Run does the leader's work whenever this node leads, until ctx ends.
func Run(ctx context.Context, config Config) {
	config.answerPathTests()
	config.Group.Lead(ctx, func(termCtx context.Context) {
		n := &nimbus{Config: config, term: config.Group.Term(), bell: watch.NewBell(), liveness: newLiveness()}
		var wg sync.WaitGroup
		wg.Go(func() { n.probe(termCtx, &wg) })
		wg.Go(func() { n.finishRemovals(termCtx) })
		wg.Go(func() { n.scheduleLoop(termCtx) })
		wg.Go(func() { n.watchLinks(termCtx) })
		wg.Go(func() { n.watchHealing(termCtx) })
		n.run(termCtx)
		wg.Wait()
	})
}

func (n *nimbus) run(ctx context.Context) {
	for ctx.Err() == nil {
		stateChanged, groupChanged := n.Machine.Changed(), n.Group.Changed()
		err := errors.Join(n.recordElection(ctx), n.recordMembers(ctx, n.Group.Members()))
		wakeAt, deadlineErr := n.enforceDeadlines(ctx)
		err = errors.Join(err, deadlineErr)
		if err != nil && ctx.Err() == nil {
			n.Log.Warn("the leader cannot commit a change yet, and will try again", "error", err)
		}
		wait.Any(ctx, time.Until(wakeAt), stateChanged, groupChanged)
	}
}

func (n *nimbus) commit(ctx context.Context, cmd fsm.Command) (fsm.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, commitLimit)
	defer cancel()
	return n.Machine.Commit(ctx, n.Group, time.Now(), cmd)
}

// recordElection puts this node's election on the timeline.
func (n *nimbus) recordElection(ctx context.Context) error {
	if n.Machine.State().Leader.Term >= n.term {
		return nil
	}
	self := n.Group.Self()
	_, err := n.commit(ctx, fsm.Command{Elected: &fsm.Leader{ID: self.ID, Name: self.Name, Term: n.term}})
	return err
}

// recordMembers commits the list of members, if it has changed.
func (n *nimbus) recordMembers(ctx context.Context, members []consensus.Member) error {
	state := n.Machine.State()
	var nodes []fsm.Node
	now := time.Now()
	n.mu.Lock()
	for _, m := range members {
		if m.Joined {
			nodes = append(nodes, n.liveness.record(state, m, now))
		}
	}
	n.mu.Unlock()
	slices.SortFunc(nodes, fsm.Node.Compare)
	if slices.Equal(nodes, state.Nodes) {
		return nil
	}
	_, err := n.commit(ctx, fsm.Command{Members: &fsm.Members{Nodes: nodes}})
	return err
}

// enforceDeadlines ends the updates and the drains whose time is up, and returns when to check again.
func (n *nimbus) enforceDeadlines(ctx context.Context) (wakeAt time.Time, err error) {
	wakeAt = backoff.Beat(time.Now(), reconcileEvery)
	for _, t := range n.Machine.State().Topologies {
		switch now := time.Now(); {
		case t.TrialDue(now):
			_, commitErr := n.commit(ctx, fsm.Command{Expire: &fsm.Expire{Topology: t.ID, Update: t.Update.Index, Reason: n.whyNotStarted(ctx, t)}})
			err = errors.Join(err, commitErr)
		case t.StopDue(now):
			counts := n.Surveyor.Collect(ctx, t.ID).Totals(t, t.Workers)
			_, commitErr := n.commit(ctx, fsm.Command{ForceStop: &fsm.ForceStop{Topology: t.ID, Epoch: t.Epoch, Counts: counts}})
			err = errors.Join(err, commitErr)
		case t.Stop != nil && t.Stop.Deadline.Before(wakeAt):
			wakeAt = t.Stop.Deadline
		}
	}
	return wakeAt, err
}

func (n *nimbus) whyNotStarted(ctx context.Context, t *fsm.Topology) string {
	trial := time.Duration(t.Update.Trial)
	why := fmt.Sprintf("it had not started after %v", trial)
	if errs := n.Surveyor.Collect(ctx, t.ID).Errors(t); len(errs) > 0 && errs[0].Time.After(t.Update.Deadline.Add(-trial)) {
		return why + "; its last error: " + strings.TrimPrefix(errs[0].Component+": "+errs[0].Message, ": ")
	}
	return strings.TrimSuffix(why+": "+t.Reason, ": ")
}

// lastRemovalRetry is the longest pause after a failure to copy blobs.
const lastRemovalRetry = 30 * time.Second

// finishRemovals expels each node that is to be removed, once it is empty and its blobs are safe. The
// group then takes it out of Raft. Copying may take minutes, so this runs beside the scheduling.
func (n *nimbus) finishRemovals(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; {
		changed := n.Machine.Changed()
		if err := n.expelReady(ctx); err != nil && ctx.Err() == nil {
			n.Log.Warn("cannot remove a node yet", "error", err)
			failures++
			backoff.Sleep(ctx, backoff.Delay(failures, probeEvery, lastRemovalRetry))
			continue
		}
		failures = 0
		wait.Any(ctx, reconcileEvery, changed)
	}
}

func (n *nimbus) expelReady(ctx context.Context) error {
	state := n.Machine.State()
	leaving := func(id string) bool { return state.Departures[id] == fsm.Remove }
	for _, m := range n.Group.Members() {
		if leaving(m.ID) && !state.Expelled(m.ID) && len(state.On(m.ID)) == 0 && n.Group.CanSpare(leaving) {
			if err := n.expel(ctx, state, m); err != nil {
				return err
			}
		}
	}
	return nil
}

func (n *nimbus) expel(ctx context.Context, state *fsm.State, m consensus.Member) error {
	for name := range state.Blobs() {
		if err := n.Blobs.Evacuate(ctx, name, func(id string) bool { return state.Departures[id] != fsm.Remove }); err != nil {
			return err
		}
	}
	// A refusal means that the removal was cancelled meanwhile.
	_, err := n.commit(ctx, fsm.Command{Expel: &fsm.Expel{Node: m.ID}})
	return err
}
