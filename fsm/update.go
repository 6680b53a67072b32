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

// TrialDue reports whether the new version of a topology has run out of time to start.
func (t *Topology) TrialDue(now time.Time) bool {
	return t.Update.Is(OnTrial) && !now.Before(t.Update.Deadline)
}

func (c change) replace(t *Topology, r Replace) Result {
	if result, refused := refuseUnlessRunning(t); refused {
		return result
	}
	if result, refused := c.refuseTakenEndpoints(t.ID, r.Job.Spec); refused {
		return result
	}
	if _, err := t.savedAfterDrain().For(r.Job.Spec, r.Drop); err != nil {
		return refuse(Conflict, "%v", err)
	}
	r.Job.ID, r.Job.Owner = t.ID, t.Owner
	t.Rebalancing = true
	t.Update = newUpdate(c.Index, r.Drop, r.Trial)
	c.stop(t, Stop{Deadline: c.deadline(t, r.Wait), Next: &r.Job})
	return Result{}
}

func newUpdate(index uint64, drop []string, trial topology.Duration) *Update {
	return &Update{Index: index, State: Stopping, Drop: drop, Trial: cmp.Or(trial, topology.Duration(DefaultTrial))}
}

// savedAfterDrain is what the topology will have saved once it has drained: a checkpoint, with no undelivered records.
func (t *Topology) savedAfterDrain() manifest.Saved {
	s := t.Saved()
	s.Checkpoint = s.Checkpoint.Drained()
	if s.Checkpoint == nil && t.Spec.Checkpoints() {
		s.Checkpoint = new(manifest.Checkpoint)
	}
	return s
}

// beginTrial starts the next version of a topology whose workers are gone.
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
	u.State, u.Deadline = OnTrial, c.now.Add(time.Duration(u.Trial))
	u.Previous, u.Saved = new(t.Job), new(t.Saved())
	if saved.Checkpoint == nil && next.Spec.Checkpoints() {
		saved.Checkpoint = &manifest.Checkpoint{Counts: t.Totals}
	}
	t.Update = &u
	t.switchTo(next, saved)
}

// switchTo makes the topology run another version, and forgets the faults of the last.
func (t *Topology) switchTo(job Job, from manifest.Saved) {
	t.Job = job
	t.Repeaters, t.Rollbacks.Penalty = nil, 0
	t.startFrom(from)
}

func (t *Topology) endTrial() {
	if t.Update.Is(OnTrial) {
		t.Update = &Update{Index: t.Update.Index, State: Updated}
		t.noteWorkersUp()
	}
}

// undoUpdate drops a new version that has not started, or reverts one that is on trial. The caller retires the workers.
func (t *Topology) undoUpdate(reason string) {
	u := t.Update
	if u.Is(OnTrial) {
		t.switchTo(*u.Previous, *u.Saved)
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
		c.retireWorkers(t, nil)
		return
	}
	// The old version has failed while it was stopping for an update. The update may be the fix, so it goes ahead.
	if t.Update.Is(Stopping) {
		c.retireWorkers(t, nil)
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
