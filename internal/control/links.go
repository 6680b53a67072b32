package control

import "time"

// LinkOutage is one worker's word that its link to another does not work in both directions.
type LinkOutage struct {
	// Peer and Incarnation name the other worker. Epoch and Placement are those of the orders that call for the link.
	Peer        int    `json:"peer"`
	Incarnation uint64 `json:"incarnation"`
	Epoch       uint32 `json:"epoch"`
	Placement   uint64 `json:"placement"`
	// For leaves out any time in which the worker itself was frozen or starved of CPU.
	For time.Duration `json:"for"`
	// Deaf says that nothing comes from the peer. Otherwise it is the peer that hears nothing.
	Deaf bool `json:"deaf,omitempty"`
	// Error is why the last dial failed, if this worker is the one that dials.
	Error string `json:"error,omitempty"`
}
