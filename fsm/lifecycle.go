package fsm

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/topology"
)

// MaxTopologies bounds the topologies that have not ended.
const MaxTopologies = 10_000

func (c change) submit(job Job, from *manifest.Saved, fresh bool) Result {
	name := job.Spec.Name
	t := &Topology{Job: job, Submitted: c.now, Born: c.Index, Revision: c.Index, Epoch: 1, Generation: 1}
	old := c.Named(name)
	switch {
	case c.Topologies[job.ID] != nil:
		return resultFor(c.Topologies[job.ID])
	case old != nil && old.Outcome == "":
		return refuse(Conflict, "the name %q is in use by a topology that is %s; kill it first, or choose another name", name, old.Status())
	case old != nil && c.onlyOwner != "" && c.onlyOwner != old.Owner && (len(old.Letters) > 0 || !old.Terminated()):
		return refuse(Conflict, "the name %q belongs to %s until that topology has drained and its dead letters are dealt with; choose another", name, old.Owner)
	case len(c.Topologies) >= MaxTopologies:
		return refuse(Conflict, "the cluster has %d topologies, which is the limit; kill some first", len(c.Topologies))
	}
	if result, refused := c.refuseErasing(old, from, fresh); refused {
		return result
	}
	if result, refused := c.refuseTakenEndpoints(t.ID, t.Spec); refused {
		return result
	}
	if from != nil {
		t.startFrom(*from)
		if t.Checkpoint != nil {
			t.Checkpoint = &manifest.Checkpoint{ID: t.Checkpoint.ID, Time: t.Checkpoint.Time, Shards: t.Checkpoint.Shards}
		}
	}
	c.claimName(t)
	c.pruneEnded()
	return resultFor(t)
}

func (c change) refuseTakenEndpoints(id string, spec *topology.Spec) (Result, bool) {
	for component := range spec.Components() {
		for _, e := range component.Declared.Endpoints {
			if holder, _, _ := c.Serving(e.Kind, e.Name); holder != nil && holder.ID != id {
				return refuse(Conflict, "%s already serves %s %.80q; kill it first, or choose another name", holder.Spec.Name, e.Kind, e.Name), true
			}
		}
	}
	return Result{}, false
}

// claimName gives a new topology its name, and the dead letters of the ended one that had it.
func (c change) claimName(t *Topology) {
	if old := c.edit(c.Names[t.Spec.Name]); old != nil {
		t.Letters, old.Letters = inheritLetters(old.Letters, t.Letters), nil
		c.reviseOrders(old)
	}
	c.Topologies[t.ID] = t
	c.Names = withEntry(c.Names, t.Spec.Name, t.ID)
}

// refuseUnlessRunning refuses a change to a topology that has ended, or that is in the middle of another change.
func refuseUnlessRunning(t *Topology) (Result, bool) {
	switch {
	case t.Outcome != "":
		return refuseEnded(t), true
	case t.Stop != nil || t.Update.Is(OnTrial):
		return refuse(Conflict, "%s is being rebalanced or updated; try again when that is done", t.Spec.Name), true
	}
	return Result{}, false
}

func refuseEnded(t *Topology) Result {
	if t.Outcome == Finished {
		return refuse(Conflict, "%s is finished; submit it again to run it", t.Spec.Name)
	}
	return refuse(Conflict, "%s is %s; carry on from where it stopped with `gale resume %[1]s [JOB]`", t.Spec.Name, t.Outcome)
}

func (c change) pause(t *Topology, paused bool) Result {
	if t.Outcome != "" {
		return refuseEnded(t)
	}
	t.Paused = paused
	c.reviseOrders(t)
	return Result{}
}

func (c change) deadline(t *Topology, wait *topology.Duration) time.Time {
	if wait == nil {
		wait = &t.Spec.Config.MessageTimeout
	}
	return c.now.Add(time.Duration(*wait))
}

// kill leaves an ended topology as it is, but may shorten the wait of one that is still draining.
func (c change) kill(t *Topology, k Kill) Result {
	deadline := c.deadline(t, k.Wait)
	switch {
	case t.Outcome == "":
		c.end(t, Killed, "", deadline)
	case t.Stop != nil && deadline.Before(t.Stop.Deadline):
		t.Stop = &Stop{Deadline: deadline}
	}
	return Result{}
}

func (c change) finish(t *Topology) Result {
	result, refused := refuseUnlessRunning(t)
	if !refused {
		c.stop(t, Stop{Deadline: c.deadline(t, nil)})
	}
	return result
}

func (c change) end(t *Topology, outcome Status, reason string, deadline time.Time) {
	t.Outcome, t.Reason, t.Rebalancing = outcome, reason, false
	onTrial := t.Update.Is(OnTrial)
	t.undoUpdate("the topology was " + string(outcome))
	c.stop(t, Stop{Deadline: deadline})
	if onTrial && t.Stop != nil {
		c.retireWorkers(t, nil)
	}
}

func (c change) stop(t *Topology, stop Stop) {
	t.Stop = &stop
	t.Generation++
	c.reviseOrders(t)
	if len(t.Workers) == 0 {
		c.retireWorkers(t, nil)
	}
}

func (c change) rebalance(t *Topology, r Rebalance) Result {
	if result, refused := refuseUnlessRunning(t); refused {
		return result
	}
	next := t.Spec.Clone()
	if r.Workers != nil {
		next.Workers = *r.Workers
	}
	for _, id := range slices.Sorted(maps.Keys(r.Executors)) {
		component := next.Component(id)
		if component == nil {
			return refuseComponent(next, id)
		}
		if n := r.Executors[id]; n < 1 || n > topology.MaxParallelism {
			return refuse(Invalid, "%s cannot have %d executors; it must be from 1 to %d", id, n, topology.MaxParallelism)
		}
		component.Parallelism = r.Executors[id]
		if component.Tasks != 0 {
			component.Tasks = component.TaskCount()
		}
	}
	for _, id := range slices.Sorted(maps.Keys(r.Tasks)) {
		component := next.Component(id)
		if component == nil {
			return refuseComponent(next, id)
		}
		component.Tasks = r.Tasks[id]
		if component.Tasks < 1 {
			return refuse(Invalid, "%s cannot have %d tasks; it needs at least 1", id, component.Tasks)
		}
		if _, given := r.Executors[id]; !given {
			component.Parallelism = min(component.Parallelism, component.Tasks)
		}
	}
	if fault, invalid := errors.AsType[*topology.SpecError](next.Validate()); invalid {
		return refuse(Invalid, "%v", next.Describe(fault))
	}
	t.Rebalancing = true
	job := t.Job
	job.Spec = next
	c.stop(t, Stop{Deadline: c.deadline(t, r.Wait), Next: &job})
	return Result{}
}

func refuseComponent(spec *topology.Spec, id string) Result {
	return refuse(Invalid, "%s has no component %.80q; there are %s", spec.Name, id, strings.Join(spec.ComponentIDs(), ", "))
}

func (c change) forceStop(stop ForceStop) Result {
	if t := c.edit(stop.Topology); t != nil && t.Stop != nil && t.Epoch == stop.Epoch {
		c.retireWorkers(t, stop.Counts)
	}
	return Result{}
}

// retireWorkers removes the topology's workers and keeps their counts. A rebalance or an update then starts its new job. A
// topology that was not killed and has not failed is then finished.
func (c change) retireWorkers(t *Topology, counts metrics.Totals) {
	stop := t.Stop
	t.Totals = t.Totals.Past().Plus(counts)
	t.Workers, t.Stop = nil, nil
	t.Epoch++
	c.Plans++
	c.reviseOrders(t)
	if stop != nil && stop.Next != nil {
		if t.Spec.Checkpoints() {
			t.resetCounts()
		}
		if t.Update.Is(Stopping) {
			c.beginTrial(t, *stop.Next)
		} else {
			t.Job = *stop.Next
		}
		return
	}
	if t.Outcome == "" {
		t.Outcome, t.Reason, t.Rebalancing = Finished, "", false
	}
	t.Letters = withReplaying(t.Letters, false)
	t.Kept = c.format >= 2 && t.Outcome != Finished
	if t.Checkpoint == nil && !t.Kept {
		t.Agreed, t.Positions = nil, nil
	}
	c.pruneEnded()
}

func (c change) assign(a Assign) Result {
	if a.Plans != c.Plans {
		return refuse(Conflict, "the plan was made from an older state")
	}
	c.Plans++
	for id, assignment := range a.Plan {
		t := c.edit(id)
		if t == nil || t.Outcome != "" {
			continue
		}
		t.Reason = assignment.Reason
		workers := make([]Worker, len(assignment.Workers))
		moved := len(workers) != len(t.Workers)
		var drop Drop
		if i := slices.IndexFunc(a.Drop, func(d Drop) bool { return d.Topology == id }); i >= 0 {
			drop = a.Drop[i]
			t.Totals = t.Totals.Plus(drop.Counts)
		}
		for i, planned := range assignment.Workers {
			if j := slices.IndexFunc(t.Workers, func(w Worker) bool { return w.Slot == planned.Slot && !slices.Contains(drop.Workers, w.ID) }); j >= 0 {
				workers[i] = t.Workers[j]
			} else {
				t.LastWorker++
				workers[i] = Worker{ID: t.LastWorker, Assigned: c.Index, Since: c.now}
			}
			moved = moved || !slices.Equal(workers[i].Executors, planned.Executors)
			workers[i].Worker = planned
		}
		if !moved {
			continue
		}
		if t.Spec.Checkpoints() && len(t.Workers) > 0 {
			c.rollBack(t, control.Rollback{Reason: "executors were moved to other workers"})
		}
		t.Workers, t.Placement = workers, c.Index
		t.noteWorkersUp()
		t.Generation++
		c.reviseOrders(t)
	}
	return Result{}
}
