package fsm

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
)

// NewSuffix returns the random part of a topology's id.
func NewSuffix() string { return strings.ToLower(rand.Text()[:10]) }

// ID returns the id of a topology.
func ID(name, suffix string) string { return name + "-" + suffix }

// Current lists the latest topology of each name, oldest first.
func (s *State) Current() []*Topology {
	return slices.DeleteFunc(s.All(), func(t *Topology) bool { return s.Names[t.Spec.Name] != t.ID })
}

// Detached returns a copy of the topology without its workers, as if they had all been lost and any
// wait for them were over.
func (t *Topology) Detached() *Topology {
	d := &Topology{
		Job: t.Job, Submitted: t.Submitted, Origin: t.Origin, Paused: t.Paused, LogLevel: t.LogLevel, Outcome: t.Outcome, Epoch: 1, Generation: 1,
		Rollbacks: t.Rollbacks, Totals: t.Totals, Letters: t.Letters, Replay: t.Replay, ReplayOnly: t.ReplayOnly, Repeaters: t.Repeaters, Update: t.Update,
	}
	d.startFrom(t.Saved())
	if t.Outcome != "" {
		d.Reason = t.Reason
		d.Letters = withReplaying(t.Letters, false)
		d.Kept = t.Kept || t.Stop != nil
		return d
	}
	if t.Stop != nil && t.Stop.Next != nil && !t.Update.Is(Stopping) {
		d.Job = *t.Stop.Next
	}
	if t.Update.Is(OnTrial) && t.Update.Resuming {
		d.Outcome, d.Reason, d.Kept = Failed, "it was restored while a new version was starting; resume it again", true
		d.Letters = withReplaying(t.Letters, false)
	}
	d.undoUpdate("the topology was restored while it was under way")
	if d.Spec.Checkpoints() {
		d.resetCounts()
	}
	return d
}

// withNewID is Detached under a new id. A topology's key derives from its id, so no earlier worker can act for it.
func (t *Topology) withNewID(suffix string, index uint64) *Topology {
	r := t.Detached()
	r.ID, r.Born, r.Revision = ID(t.Spec.Name, suffix), index, index
	return r
}

func (c change) restore(r Restore, fresh bool) Result {
	var wanted []*Topology
	var taken, undelivered []string
	for _, t := range r.Topologies {
		holder := c.Named(t.Spec.Name)
		switch {
		case holder == nil:
		case holder.Origin == r.Origin && (holder.Outcome == "" || holder.Outcome == Finished || t.Outcome != ""):
			continue // It was restored already, and has not been killed or failed since.
		case holder.Outcome == "":
			taken = append(taken, t.Spec.Name)
		case !fresh && holder.losesUndelivered(t.Checkpoint):
			undelivered = append(undelivered, fmt.Sprintf("%s (%s)", t.Spec.Name, counted(holder.UndeliveredRecords(), "undelivered record")))
		}
		wanted = append(wanted, t)
	}
	if len(taken) > 0 {
		return refuse(Conflict, "names in the backup are in use: %.500s; kill those topologies first, or restore into another cluster", strings.Join(taken, ", "))
	}
	if len(undelivered) > 0 {
		return refuse(Conflict, "ended topologies keep records that the backup lacks: %.500s; deliver them with `gale resume`, or discard them with `gale restore --fresh`", strings.Join(undelivered, ", "))
	}
	if len(c.Topologies)+len(wanted) > MaxTopologies {
		return refuse(Conflict, "the cluster would have more than %d topologies, which is the limit; kill some first", MaxTopologies)
	}
	for _, t := range wanted {
		t = t.withNewID(r.Suffix, c.Index)
		t.Origin = r.Origin
		t.Kept = t.Kept && c.format >= 2
		c.claimName(t)
	}
	c.pruneEnded()
	return Result{}
}

// recovered returns the state with which one survivor starts a new cluster. Its topologies get new ids,
// because the old members may still be running them.
func (s *State) recovered(survivor, suffix string) *State {
	next := NewState()
	next.Index, next.Plans, next.Receipts, next.Settings = s.Index, s.Plans, s.Receipts, s.Settings
	next.Format, next.Events = s.Format, s.Events
	if node, known := s.Node(survivor); known {
		next.Nodes = []Node{node}
	}
	for _, t := range s.Current() {
		r := t.withNewID(suffix, s.Index)
		r.Born = t.Born
		next.Topologies[r.ID], next.Names[r.Spec.Name] = r, r.ID
	}
	return next
}
