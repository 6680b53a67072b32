package fsm

import (
	"fmt"
	"maps"
	"slices"

	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/topology"
)

// Resume starts a killed or failed topology from its last checkpoint or positions, under the same id.
type Resume struct {
	Name string `json:"name"`
	// Job, if set, is a new version. It is on trial as in a Replace, but if it cannot start, the topology fails
	// again with its old version and state.
	Job   *Job              `json:"job,omitempty"`
	Trial topology.Duration `json:"trial,omitempty"`
	// Drop lists the components whose state and positions are discarded.
	Drop []string `json:"drop,omitempty"`
}

// Resumable reports whether the topology was killed or has failed, and has kept what it needs to carry on.
func (t *Topology) Resumable() bool {
	return t.Kept || t.Checkpoint != nil && (t.Outcome == Killed || t.Outcome == Failed)
}

func (c change) resume(t *Topology, r Resume) Result {
	name := t.Spec.Name
	switch {
	case t.Outcome == "":
		return refuse(Conflict, "%s is %s, and only a killed or failed topology can be resumed; see `gale activate` and `gale update`", name, t.Status())
	case t.Outcome == Finished:
		return refuse(Conflict, "%s has finished its input, so there is nothing to resume; submit it to run it again", name)
	case !t.Terminated():
		return refuse(Conflict, "%s is still finishing what is pending; try again when its workers have stopped", name)
	case !t.Resumable():
		return refuse(Conflict, "%s ended under an older version of Gale, which did not keep its positions; submit it to run it from the start", name)
	}
	job := t.Job
	if r.Job != nil {
		job = *r.Job
		job.ID, job.Owner = t.ID, t.Owner
	}
	if result, refused := c.refuseTakenEndpoints(t.ID, job.Spec); refused {
		return result
	}
	if _, err := t.Saved().For(job.Spec, r.Drop); err != nil {
		return refuse(Conflict, "%v", err)
	}
	t.Outcome, t.Reason = "", ""
	t.Kept, t.Paused = false, false
	t.Update = nil
	t.Rollbacks.Penalty, t.Rollbacks.Streak = 0, 0
	if t.Spec.Checkpoints() {
		t.resetCounts()
	}
	if r.Job != nil || len(r.Drop) > 0 {
		t.Update = newUpdate(c.Index, r.Drop, r.Trial)
		t.Update.Resuming = true
		c.beginTrial(t, job)
	}
	t.Generation++
	c.Plans++
	c.reviseOrders(t)
	return Result{}
}

// hasState reports whether the topology's checkpoint has anything in it, or a last one is still to come.
func (t *Topology) hasState() bool {
	if t.Spec.Checkpoints() && t.Outcome == Killed && t.workersUp() > 0 {
		return true
	}
	return t.Checkpoint != nil && (len(t.Checkpoint.Blobs()) > 0 || len(t.Positions) > 0)
}

// UndeliveredRecords counts the records in the last checkpoint that bolts have yet to deliver.
func (t *Topology) UndeliveredRecords() (n int) {
	for _, u := range t.Checkpoint.Undelivered() {
		n += u.Records()
	}
	return n
}

// losesUndelivered reports whether starting from another checkpoint would lose undelivered records. Only the last checkpoint
// has them all. Even from that one, dropping a bolt loses its unpublished batches, though its held tuples become dead
// letters.
func (t *Topology) losesUndelivered(next *manifest.Checkpoint) bool {
	for bolt, u := range t.Checkpoint.Undelivered() {
		covers := func(s manifest.Shard) bool { return s.Covers[bolt].Tasks > 0 }
		if next == nil || !slices.Equal(next.Blobs(), t.Checkpoint.Blobs()) || u.Unpublished > 0 && !slices.ContainsFunc(next.Shards, covers) {
			return true
		}
	}
	return false
}

// StateDiffersFrom reports whether the topology was killed or has failed with state or positions that differ from another's.
func (t *Topology) StateDiffersFrom(other *Topology) bool {
	same := slices.Equal(t.Checkpoint.Blobs(), other.Checkpoint.Blobs()) && maps.EqualFunc(t.Positions, other.Positions, maps.Equal)
	return t.Outcome != Finished && t.hasState() && !same
}

// refuseErasing protects what an ended topology has stored from a submit that would take its name.
func (c change) refuseErasing(old *Topology, from *manifest.Saved, fresh bool) (Result, bool) {
	if old == nil || c.format < 2 {
		return Result{}, false
	}
	name := old.Spec.Name
	if c.onlyOwner != "" && c.onlyOwner != old.Owner && (old.hasState() || len(old.Positions) > 0) {
		return refuse(Conflict, "the name %q belongs to %s, whose ended topology has stored its state or positions; choose another", name, old.Owner), true
	}
	if fresh || old.Outcome == Finished || !old.hasState() {
		return Result{}, false
	}
	// A user who gives a savepoint has chosen which state to keep.
	if from != nil && !old.losesUndelivered(from.Checkpoint) {
		return Result{}, false
	}
	kept, undelivered := "its state", old.UndeliveredRecords()
	if undelivered > 0 {
		kept = fmt.Sprintf("its state and %s", counted(undelivered, "undelivered record"))
	}
	return refuse(Conflict, "%s is %s, and keeps %s; carry on from there with `gale resume %[1]s [JOB]`, or discard that with `gale submit --fresh`", name, old.Outcome, kept), true
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
