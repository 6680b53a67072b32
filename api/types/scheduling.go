package types

import (
	"encoding/json"

	"github.com/galestream/gale/topology"
)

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
