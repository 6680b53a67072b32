package fsm

import (
	"fmt"
	"maps"
	"slices"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/metrics"
)

// maxStored bounds the agreed values of one component, and its positions, in bytes.
const maxStored = 2 << 20

func (c change) fromWorker(from FromWorker) Result {
	fenced := Result{Reply: control.Reply{Fenced: true}}
	t := c.edit(from.Topology)
	if t == nil {
		return fenced
	}
	w, r := t.Worker(from.Worker), from.Request
	if w != nil && r.Register != nil && from.Incarnation > w.Incarnation {
		t.Totals = t.Totals.Plus(from.Lost)
		return c.register(t, w, from.Incarnation, *r.Register)
	}
	if w == nil || w.Incarnation != from.Incarnation || r.Register != nil && (r.Register.PID != w.PID || r.Register.Addr != w.Addr) {
		return fenced
	}
	switch {
	case r.Register != nil:
		if r.Register.Format > w.Format {
			w.Format = r.Register.Format
			c.reviseOrders(t)
		}
		return Result{Reply: control.Reply{Index: t.Revision}}
	case r.Up != nil && r.Up.Epoch == t.Epoch:
		w.Up = t.Epoch
		t.addRepeaters(r.Up.Repeaters)
		t.noteWorkersUp()
	case r.Ended != nil && r.Ended.Generation == t.Generation:
		w.Ended = r.Ended
		c.retireIfAllEnded(t)
	case r.Commit != nil:
		return c.commit(t, r.Commit)
	case r.Rollback != nil && r.Rollback.Epoch == t.Epoch:
		c.rollBack(t, *r.Rollback)
	case r.Fail != nil && t.Outcome == "":
		c.fail(t, r.Fail.Reason)
	case r.Agree != nil:
		if value, agreed := t.Agreed[r.Agree.Component][r.Agree.Key]; agreed {
			return Result{Reply: control.Reply{Value: value}}
		}
		result := c.store(&t.Agreed, r.Agree.Component, map[string]string{r.Agree.Key: r.Agree.Value})
		result.Value = r.Agree.Value
		return result
	case r.Save != nil && r.Save.Epoch == t.Epoch:
		return c.store(&t.Positions, r.Save.Component, r.Save.Positions)
	case r.Resume != nil:
		return Result{Reply: control.Reply{Positions: t.Positions[r.Resume.Component]}}
	case r.StoreLetters != nil && r.StoreLetters.AppliesIn(t.Epoch):
		return c.storeLetters(t, r.StoreLetters)
	case r.Replayed != nil:
		c.replayed(t, *r.Replayed)
	}
	return Result{}
}

// noteWorkersUp ends a rebalance or an update whose new workers are all up.
func (t *Topology) noteWorkersUp() {
	switch {
	case t.Stop != nil || len(t.Workers) == 0 || t.workersUp() < len(t.Workers):
	case !t.Update.Is(OnTrial):
		t.Rebalancing = false
	case !t.Spec.Checkpoints():
		t.endTrial()
	}
}

func (c change) register(t *Topology, w *Worker, incarnation uint64, r control.Register) Result {
	if t.Spec.Checkpoints() && w.Incarnation > 0 {
		node, _ := c.Node(w.Slot.Node)
		c.rollBack(t, control.Rollback{Reason: fmt.Sprintf("the worker with pid %d on %s was lost", w.PID, node.Name)})
	}
	w.Incarnation, w.Addr, w.PID = incarnation, r.Addr, r.PID
	w.Format = r.Format
	w.Up, w.Ended = 0, nil
	t.Generation++
	c.reviseOrders(t)
	return Result{Reply: control.Reply{Index: t.Revision}}
}

func (c change) retireIfAllEnded(t *Topology) {
	var counts metrics.Totals
	for _, w := range t.Workers {
		if w.Ended == nil || w.Ended.Generation != t.Generation {
			return
		}
		counts = counts.Plus(w.Ended.Counts)
	}
	t.endTrial()
	if c.format >= 2 {
		t.Checkpoint = t.Checkpoint.Drained()
	}
	c.retireWorkers(t, counts)
}

// store merges values into one component's entry of a table. It copies the table, which earlier states share.
func (c change) store(table *map[string]map[string]string, component string, values map[string]string) Result {
	merged := map[string]string{}
	maps.Copy(merged, (*table)[component])
	maps.Copy(merged, values)
	size := 0
	for k, v := range merged {
		size += len(k) + len(v)
	}
	if size > maxStored && !c.local {
		return refuse(Invalid, "%s would store %d bytes with the cluster; the limit is %d", component, size, maxStored)
	}
	*table = withEntry(*table, component, merged)
	return Result{}
}

// Orders returns what the workers of a topology are to do. An unknown one has no workers.
func (s *State) Orders(id string) control.Orders {
	t := s.Topologies[id]
	if t == nil {
		return control.Orders{Index: s.Index}
	}
	o := control.Orders{
		Index: t.Revision, Spec: t.Spec, Mode: control.Run, Checkpoint: t.Checkpoint, OnTrial: t.Update.Is(OnTrial),
		Epoch: t.Epoch, StartDelay: t.Rollbacks.Delay(), Placement: t.Placement, Generation: t.Generation, ReplayOnly: t.ReplayOnly,
		LogLevel: t.LogLevel,
	}
	o.Restarted, o.Agreed = t.restarted(), control.KeysOf(t.Agreed)
	switch {
	case t.Stop != nil && t.Outcome != Failed:
		o.Mode, o.Resumes = control.Drain, t.Stop.Next != nil && t.Spec.Checkpoints()
	case t.Stop != nil || t.Paused:
		o.Mode = control.Pause
	}
	for _, w := range t.Workers {
		o.Workers = append(o.Workers, control.Peer{ID: w.ID, Incarnation: w.Incarnation, Addr: w.Addr, Executors: w.Executors, Format: w.Format})
	}
	if s.Format >= 2 {
		o.ReplayRound = t.Replay.round()
		o.Format = 2
	}
	for _, letters := range t.Letters {
		if t.replays(letters) {
			o.Replays = append(o.Replays, letters.LetterBatch)
		}
	}
	for _, n := range s.Nodes {
		o.Nodes = append(o.Nodes, n.Peer)
	}
	return o
}

// restarted reports whether the tasks that open now are not the first of this version: an epoch has ended, or a
// worker has been replaced, started again or given other executors.
func (t *Topology) restarted() bool {
	if t.Update.Is(OnTrial) {
		return false
	}
	return t.Epoch > 1 || t.LastWorker > len(t.Workers) || slices.ContainsFunc(t.Workers, func(w Worker) bool {
		return w.Incarnation > 1 || w.Assigned != t.Placement
	})
}
