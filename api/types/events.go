package types

import "time"

// Events answers GET /api/v1/events?topology=NAME&limit=N with the latest, oldest first.
type Events struct {
	Events []Event `json:"events"`
	// Stale is as in List.
	Stale bool `json:"stale,omitempty"`
}

// Event is something that happened in the cluster.
type Event struct {
	// ID is a number that rises with each, and is the same from every node.
	// An event that stands for a run of checkpoints keeps its ID as the run grows.
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	// Kind is one of those below.
	Kind    string `json:"kind"`
	Trouble bool   `json:"trouble"`
	// Topology and Node are names, where it concerns one.
	Topology string `json:"topology,omitempty"`
	Node     string `json:"node,omitempty"`
	// Text says what happened, and Cause why.
	Text  string `json:"text"`
	Cause string `json:"cause,omitempty"`
	// Links has the link that was cut or has healed, or the cut links that caused a move.
	Links []Link `json:"links,omitempty"`
	// Count and Until are set in a run of checkpoints, which lasts from Time to Until.
	Count int       `json:"count,omitempty"`
	Until time.Time `json:"until,omitzero"`
}

// Link is a connection between two nodes, or between workers on them.
type Link struct {
	// Nodes has their two names, which are the same for two workers on one node.
	Nodes []string `json:"nodes"`
}

// The kinds of event.
const (
	EventElection   = "election"
	EventNode       = "node"
	EventSettings   = "settings"
	EventTopology   = "topology"
	EventMove       = "move"
	EventRestart    = "restart"
	EventCheckpoint = "checkpoint"
	EventRollback   = "rollback"
)
