package fsm

import (
	"cmp"
	"time"

	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/topology"
)

// DefaultTrial is how long a new version has to start.
const DefaultTrial = time.Minute

// Update is the latest request to replace a topology's code or spec.
type Update struct {
	// Index is the Raft index of the request.
	Index uint64      `json:"index"`
	State UpdateState `json:"state"`
	// Reason says why it was undone.
	Reason string `json:"reason,omitempty"`

	// Drop and Trial are as in Replace.
	Drop  []string          `json:"drop,omitempty"`
	Trial topology.Duration `json:"trial,omitempty"`
	// Resuming says that the old version had ended, so it does not run again if the new one cannot start.
	Resuming bool `json:"resuming,omitempty" since:"2,optional"`
	// During the trial, Previous and Saved are what the topology goes back to at the Deadline.
	Previous *Job            `json:"previous,omitempty"`
	Saved    *manifest.Saved `json:"saved,omitempty"`
	Deadline time.Time       `json:"deadline,omitzero"`
}

// UpdateState is how far an update has come.
type UpdateState string

// The states.
const (
	// Stopping waits for the old version's workers.
	Stopping UpdateState = "stopping"
	// OnTrial lasts until the new version's workers are all up, and have committed a checkpoint if they take any.
	OnTrial UpdateState = "starting"
	Updated UpdateState = "done"
	Undone  UpdateState = "undone"
)

// Is reports whether an update, which may be nil, is in a state.
func (u *Update) Is(state UpdateState) bool { return u != nil && u.State == state }

// TrialDue reports whether the new version of a topology has had its time to start.
func (t *Topology) TrialDue(now time.Time) bool {
	return t.Update.Is(OnTrial) && !now.Before(t.Update.Deadline)
}

func (c change) replace(t *Topology, r Replace) Result {
	if result, refused := refuseIfStopping(t); refused {
		return result
	}
	if result, refused := c.refuseTakenEndpoints(t.ID, r.Job.Spec); refused {
		return result
	}
	if _, err := t.savedForGood().For(r.Job.Spec, r.Drop); err != nil {
		return refuse(Conflict, "%v", err)
	}
	r.Job.ID, r.Job.Owner = t.ID, t.Owner
	t.Rebalancing, t.Update = true, newUpdate(c.Index, r.Drop, r.Trial)
	c.stop(t, Stop{Deadline: c.deadline(t, r.Wait), Next: &r.Job})
	return Result{}
}

func newUpdate(index uint64, drop []string, trial topology.Duration) *Update {
	return &Update{Index: index, State: Stopping, Drop: drop, Trial: cmp.Or(trial, topology.Duration(DefaultTrial))}
}

// savedForGood counts on the checkpoint that a topology will take when it stops, having delivered all that it holds.
func (t *Topology) savedForGood() manifest.Saved {
	s := t.Saved()
	s.Checkpoint = s.Checkpoint.Drained()
	if s.Checkpoint == nil && t.Spec.Checkpoints() {
		s.Checkpoint = new(manifest.Checkpoint)
	}
	return s
}

// beginTrial starts the next version of a topology that is at rest.
func (c change) beginTrial(t *Topology, next Job) {
	u := *t.Update
	saved, err := t.Saved().For(next.Spec, u.Drop)
	if err != nil {
		t.Update = &Update{Index: u.Index, State: Undone, Reason: err.Error()}
		return
	}
	if c.format < 2 && saved.Checkpoint != nil {
		for i := range saved.Checkpoint.Shards {
			saved.Checkpoint.Shards[i].Orphans = nil
		}
	}
	u.State, u.Previous, u.Saved, u.Deadline = OnTrial, new(t.Job), new(t.Saved()), c.now.Add(time.Duration(u.Trial))
	if saved.Checkpoint == nil && next.Spec.Checkpoints() {
		saved.Checkpoint = &manifest.Checkpoint{Counts: t.Totals}
	}
	t.Job, t.Update, t.Repeaters, t.Rollbacks.Blame = next, &u, nil, 0
	t.adopt(saved)
}

func (t *Topology) endTrial() {
	if t.Update.Is(OnTrial) {
		t.Update = &Update{Index: t.Update.Index, State: Updated}
		t.noteWorkersUp()
	}
}

// undoUpdate forgets a version that has not begun, or goes back from one on trial. Its caller lets the workers go.
func (t *Topology) undoUpdate(reason string) {
	u := t.Update
	if u.Is(OnTrial) {
		t.Job, t.Repeaters, t.Rollbacks.Blame = *u.Previous, nil, 0
		t.adopt(*u.Saved)
	}
	if u.Is(OnTrial) || u.Is(Stopping) {
		t.Update = &Update{Index: u.Index, State: Undone, Reason: reason}
	}
}

// fail ends a topology, unless it has an older version to go back to.
func (c change) fail(t *Topology, reason string) {
	if t.Update.Is(OnTrial) && !t.Update.Resuming {
		t.undoUpdate(reason)
		t.Stop = &Stop{Next: new(t.Job)}
		c.rest(t, nil)
		return
	}
	// Mending a topology that is about to fail is what an update is for.
	if t.Update.Is(Stopping) {
		c.rest(t, nil)
		return
	}
	c.end(t, Failed, reason, c.now)
}

func (c change) expire(e Expire) Result {
	if t := c.edit(e.Topology); t != nil && t.Update.Is(OnTrial) && t.Update.Index == e.Update {
		c.fail(t, e.Reason)
	}
	return Result{}
}
