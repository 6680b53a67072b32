package fsm

import "slices"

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
