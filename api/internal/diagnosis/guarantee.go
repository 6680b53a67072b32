package diagnosis

import (
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/topology"
)

// guarantee says what a crash can still lose of the records that a spout has emitted with no id.
func (e *analysis) guarantee() {
	// The counters include those of earlier versions of the topology, which the status leaves out.
	if e.Status.Guarantee != string(topology.AtMostOnce) || e.Spec.Guarantee() == topology.AtMostOnce {
		return
	}
	for _, c := range e.Spec.Spouts {
		if e.Components[c.ID].Counters[metrics.WithoutID] == 0 {
			continue
		}
		risk := "Gale retries them, but those that are pending are lost if the spout's worker dies"
		if e.Spec.Checkpoints() && c.Parallelism > 1 {
			risk = "those since the last checkpoint are lost in a rollback"
		} else if e.Spec.Checkpoints() {
			risk = "those since the last checkpoint become dead letters in a rollback, and are lost if the spout's worker dies"
		}
		e.find(false, types.FindingGuarantee, c.ID,
			"%s emits tuples with no id: %s, as is what its child has read and not emitted when it ends; to lose none, give each an id, and advance the source only in ack", c.ID, risk)
	}
}
