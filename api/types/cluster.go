package types

import (
	"encoding/json"
	"time"

	"github.com/galestream/gale/topology"
)

// Cluster answers GET /api/v1/cluster.
type Cluster struct {
	// Leader is a node's name, or "" while there is none.
	Leader string `json:"leader"`
	// Term is the Raft term, as the answering node sees it. It rises with every election.
	Term  uint64 `json:"term"`
	Nodes []Node `json:"nodes"`
	// Scheduler and SchedulerError are as in Settings.
	Scheduler      string `json:"scheduler"`
	SchedulerError string `json:"scheduler_error,omitempty"`
	// Waiting says what the answering node is waiting for, if it cannot work yet.
	Waiting string `json:"waiting,omitempty"`
}

// Node is a member of the cluster.
type Node struct {
	Name string `json:"name"`
	// ID tells this member from earlier ones of the same name.
	ID string `json:"id"`
	// API is a URL.
	API       string `json:"api"`
	PID       int    `json:"pid"`
	Alive     bool   `json:"alive"`
	Voter     bool   `json:"voter"`
	Slots     int    `json:"slots"`
	SlotsUsed int    `json:"slots_used"`
	// Labels and Capacity are what the schedulers use to place workers.
	Labels   map[string]string  `json:"labels,omitempty"`
	Capacity topology.Resources `json:"capacity,omitzero"`
	// Departure is Draining, Drained or Removing, or "" for a node that takes work.
	Departure string `json:"departure,omitempty"`
	// Waiting says what a drain or a removal waits for.
	Waiting string `json:"waiting,omitempty"`
}

// The values of Node.Departure.
const (
	Draining = "draining"
	Drained  = "drained"
	Removing = "removing"
)

// NodeChange answers a drain, its undoing, or a removal, once that is committed.
type NodeChange struct {
	Name string `json:"name"`
	ID   string `json:"id"`
}

// Restored answers POST /api/v1/restore.
type Restored struct {
	// Taken is when the backup was taken.
	Taken time.Time `json:"taken"`
	// Topologies were brought back by this call, and Present by an earlier one.
	Topologies []Summary `json:"topologies"`
	Present    []Summary `json:"present,omitempty"`
	// Replaced were killed or had failed with other state than the backup's, which is gone.
	Replaced []Summary `json:"replaced,omitempty"`
}

// Identity answers GET /api/v1/whoami with the user and the role of the call's token.
type Identity struct {
	User string `json:"user"`
	// Role is admin, operator or viewer.
	Role string `json:"role"`
}

// Settings answers GET and PATCH /api/v1/settings.
type Settings struct {
	Scheduler Scheduler `json:"scheduler"`
	// Schedulers lists those that the answering node has.
	Schedulers []string `json:"schedulers"`
	// SchedulerError says why the scheduler gives no plan. Nothing is placed or moved meanwhile.
	SchedulerError string `json:"scheduler_error,omitempty"`
	// PlainLinks keeps tuples out of TLS between machines, in workers that start from then on.
	PlainLinks bool `json:"plain_links"`
	// LogLevel is that of the nodes, and one of LogLevels.
	LogLevel string `json:"log_level"`
}

// Scheduler names a scheduler and gives its settings.
type Scheduler struct {
	Name   string          `json:"name"`
	Config json.RawMessage `json:"config,omitempty"`
}

// SettingsChange is the body of PATCH /api/v1/settings. What it leaves out stays as it is.
type SettingsChange struct {
	Scheduler  *Scheduler `json:"scheduler,omitempty"`
	PlainLinks *bool      `json:"plain_links,omitempty"`
	LogLevel   *string    `json:"log_level,omitempty"`
}

// Plan answers POST /api/v1/plans with where a job would run.
type Plan struct {
	Name      string          `json:"name"`
	Scheduler string          `json:"scheduler"`
	Workers   []PlannedWorker `json:"workers"`
	// Reason says why it would wait, or be short of workers.
	Reason string `json:"reason,omitempty"`
	// Replaces says that a live topology has the name, and that the plan is for when it has gone.
	Replaces bool          `json:"replaces,omitempty"`
	Disturbs []Disturbance `json:"disturbs,omitempty"`
}

// PlannedWorker is a worker that a job would have.
type PlannedWorker struct {
	Node string `json:"node"`
	// Executors counts its executors by component, and Needs is what they request together.
	Executors map[string]int     `json:"executors"`
	Needs     topology.Resources `json:"needs"`
}

// Disturbance is what a job would do to a running topology.
type Disturbance struct {
	Name string `json:"name"`
	// Executors is how many would be moved or, if it is Evicted, stopped.
	Executors int  `json:"executors"`
	Evicted   bool `json:"evicted,omitempty"`
}
