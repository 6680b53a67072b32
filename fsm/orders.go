package fsm

import (
	"slices"

	"github.com/galestream/gale/internal/control"
)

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
		o.Workers = append(o.Workers, control.Peer{ID: w.ID, Incarnation: w.Incarnation, Addr: w.Addr, Executors: w.Executors})
	}
	if s.Format >= 2 {
		o.ReplayRound = t.Replay.round()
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
