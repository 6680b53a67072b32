package fsm

import (
	"slices"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/topology"
)

// Guarantee is the one that the topology really has, which is weaker than its spec's if a spout cannot roll back.
func (t *Topology) Guarantee() topology.Guarantee {
	if len(t.Repeaters) > 0 {
		return topology.AtLeastOnce
	}
	return t.Spec.Guarantee()
}

// Saved returns what another topology could carry on from.
func (t *Topology) Saved() manifest.Saved {
	return manifest.Saved{Spec: t.Spec, Checkpoint: t.Checkpoint, Positions: t.Positions, Agreed: t.Agreed}
}

func (t *Topology) startFrom(s manifest.Saved) {
	t.Checkpoint, t.Positions, t.Agreed = s.Checkpoint, s.Positions, s.Agreed
}

// commit applies all of a checkpoint, or none of it.
func (c change) commit(t *Topology, commit *control.Commit) Result {
	switch {
	case commit.Epoch != t.Epoch:
		return refuse(Conflict, "the topology has gone back to an earlier checkpoint").coded(control.StaleEpoch)
	case t.Checkpoint != nil && commit.Checkpoint.ID <= t.Checkpoint.ID:
		return Result{} // It is a repeat.
	case !c.lettersFit(t, commit):
		return refuseLettersFull(t)
	}
	checkpoint, whole := commit.Checkpoint.Whole(t.Checkpoint)
	if !whole {
		return refuse(Conflict, "the checkpoint builds on a layer that the last one does not have")
	}
	positions := t.Positions
	for _, spout := range t.Spec.Spouts {
		if moved := commit.Positions[spout.ID]; len(moved) > 0 {
			if result := c.store(&positions, spout.ID, moved); result.Refusal != "" {
				return result
			}
		}
	}
	checkpoint.Time, checkpoint.Counts = c.now, t.Totals.Past().Plus(checkpoint.Counts)
	t.Checkpoint, t.Positions = &checkpoint, positions
	c.commitLetters(t, commit)
	t.Rollbacks.Committed(t.Spec.Config, c.now)
	t.endTrial()
	return Result{}
}

// rollBack takes a topology back to its last checkpoint, or fails it if it has been rolled back too often. In a cluster, a
// worker or link that is lost before any worker is up does not count as a rollback.
func (c change) rollBack(t *Topology, why control.Rollback) {
	if c.local || t.workersUp() > 0 || why.Penalty != control.Transient {
		if err := t.Rollbacks.Add(why, c.now); err != nil && t.Outcome == "" {
			c.fail(t, err.Error())
			return
		}
	}
	t.Epoch++
	t.Generation++
	t.resetCounts()
	c.reviseOrders(t)
}

// resetCounts goes back to the counts of the last checkpoint, since what came after it will be done again.
func (t *Topology) resetCounts() {
	t.Totals = nil
	if t.Checkpoint != nil {
		t.Totals = t.Checkpoint.Counts
	}
}

func (t *Topology) addRepeaters(spouts []string) {
	if len(spouts) > 0 {
		t.Repeaters = slices.Compact(slices.Sorted(slices.Values(slices.Concat(t.Repeaters, spouts))))
	}
}
