package control

import (
	"time"

	"github.com/galestream/gale/internal/metrics"
)

// Report is a worker's metrics at one moment. It never enters the Raft log.
type Report struct {
	Identity
	Epoch uint32 `json:"epoch"`
	// Serial orders the reports of one incarnation.
	Serial     uint64                       `json:"serial"`
	Components map[string]metrics.Component `json:"components"`
	Errors     []metrics.Error              `json:"errors,omitempty"`
	// Executors has the recent metrics of each executor of a spout or bolt that has run for at least a second.
	Executors []metrics.Executor `json:"paces,omitempty"`
	// StateMemory is the worker's budget for state, in bytes.
	StateMemory int64 `json:"state_memory,omitempty"`
	// Checkpoints is set by the worker that coordinates them.
	Checkpoints metrics.Checkpoints `json:"checkpoints,omitzero"`
	// Outages lists the links to other workers that do not work.
	Outages []LinkOutage `json:"outages,omitempty"`
}

// Totals returns the report's counts.
func (r *Report) Totals() metrics.Totals {
	totals := metrics.Totals{}
	for id, component := range r.Components {
		totals[id] = component.Counts
	}
	return totals
}

// LinkOutage is one worker's report that its link to another does not work, in one direction or both.
type LinkOutage struct {
	// Peer and Incarnation name the other worker. Epoch and Placement are those of the orders that call for the link.
	Peer        int    `json:"peer"`
	Incarnation uint64 `json:"incarnation"`
	Epoch       uint32 `json:"epoch"`
	Placement   uint64 `json:"placement"`
	// For leaves out any time in which the worker itself was frozen or starved of CPU.
	For time.Duration `json:"for"`
	// Inbound says that the direction which fails is from the peer: nothing arrives. Otherwise it is the peer that receives nothing.
	Inbound bool `json:"deaf,omitempty"`
	// Error is why the last dial failed, if this worker is the one that dials.
	Error string `json:"error,omitempty"`
}
