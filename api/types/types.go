// Package types holds the JSON of Gale's HTTP API.
package types

import (
	"time"

	"github.com/galestream/gale/topology"
)

// Error is the body of every reply that is not a success.
type Error struct {
	Error string `json:"error"`
	// Line is the line of the posted spec that the error is about, if it is about one.
	Line int `json:"line,omitempty"`
}

// The statuses of a topology.
const (
	Starting    = "starting"
	Active      = "active"
	Inactive    = "inactive"
	Rebalancing = "rebalancing"
	Finished    = "finished"
	Failed      = "failed"
	Killed      = "killed"
)

// Summary names a topology. It is the reply to every call that changes one.
type Summary struct {
	Name   string `json:"name"`
	Status string `json:"status"`
	// ID tells this submission from others of the same name.
	ID        string    `json:"id"`
	Owner     string    `json:"owner"`
	Submitted time.Time `json:"submitted"`
	// EarlierLetters is set in the answer to a change, and counts the dead letters that the topology had then.
	EarlierLetters int `json:"earlier_dead_letters,omitempty"`
}

// Ended reports whether the status is a final one.
func (s Summary) Ended() bool {
	return s.Status == Finished || s.Status == Failed || s.Status == Killed
}

// List answers GET /api/v1/topologies.
type List struct {
	Topologies []Summary `json:"topologies"`
	// Stale says that the node could not reach a leader, so the reply may be out of date.
	Stale bool `json:"stale,omitempty"`
}

// Topology answers GET /api/v1/topologies/NAME.
type Topology struct {
	Summary
	Guarantee string `json:"guarantee"`
	// Reason says why the topology failed, or why it lacks workers.
	Reason string `json:"reason,omitempty"`
	// Draining says that the workers are finishing what is pending, for a kill or a rebalance.
	Draining bool `json:"draining,omitempty"`
	// Resumable says that it was killed or has failed, and can continue from where it stopped.
	Resumable bool `json:"resumable,omitempty"`
	// Undelivered counts, by bolt, the records that an ended topology accepted and keeps for a resume. A sink that
	// was stopped in mid-write may have written some of them.
	Undelivered map[string]int `json:"undelivered,omitempty"`
	// Workers lists only running processes.
	Workers     []Worker    `json:"workers"`
	Components  []Component `json:"components"`
	Ackers      int         `json:"ackers"`
	DeadLetters int         `json:"dead_letters"`
	// Rejected is how many of the dead letters are input that a spout rejected.
	Rejected int `json:"rejected,omitempty"`
	// LetterStore is set while there are dead letters, and Replay once some have been replayed.
	LetterStore *LetterStore `json:"letter_store,omitempty"`
	Replay      *Replay      `json:"replay,omitempty"`
	// Checkpoint is set in a topology that takes them.
	Checkpoint *Checkpoint `json:"checkpoint,omitempty"`
	// Update is the latest, if there has been one.
	Update *Update `json:"update,omitempty"`
	// Errors is latest first.
	Errors []TaskError `json:"errors,omitempty"`
	// Notes say in plain words what has gone wrong so far.
	Notes []string `json:"notes,omitempty"`
	// Diagnosis says what slows the topology down or is wrong with it now, the most serious first.
	Diagnosis []Finding `json:"diagnosis,omitempty"`
	// Stale is as in List.
	Stale bool `json:"stale,omitempty"`
}

// Component returns the counts of the spout or bolt with an id, or zeros.
func (t *Topology) Component(id string) Component {
	for _, c := range t.Components {
		if c.ID == id {
			return c
		}
	}
	return Component{}
}

// Checkpoint is how a topology's checkpoints are going.
type Checkpoint struct {
	// ID is that of the last checkpoint that was stored, or 0. Bytes is its size.
	ID    uint64 `json:"id"`
	Bytes int64  `json:"bytes"`
	// Time is when the topology was last known to be safe: an idle one takes checkpoints, but need not store them.
	// AgeMillis is how long ago that is.
	Time      time.Time `json:"time,omitzero"`
	AgeMillis int64     `json:"age_ms"`
	// TookMillis and Written are the duration of the last, and the bytes that it added.
	TookMillis float64 `json:"took_ms"`
	Written    int64   `json:"written"`
	// Aborted counts the checkpoints aborted since the tasks last started, and Rollbacks how often the topology has rolled back to one.
	Aborted   int `json:"aborted"`
	Rollbacks int `json:"rollbacks"`
	// Blocked lists the tasks that the next checkpoint is waiting for.
	Blocked []Blocked `json:"blocked,omitempty"`
}

// Blocked is a task that a checkpoint waits for.
type Blocked struct {
	Component string `json:"component"`
	Task      int    `json:"task"`
	ForMillis int64  `json:"for_ms"`
	Why       string `json:"why"`
	Stack     string `json:"stack,omitempty"`
}

// Update is a request to replace a topology's code or spec.
type Update struct {
	ID uint64 `json:"id"`
	// State is one of those below. Reason says why it was rolled back, which is the state "undone".
	State  string `json:"state"`
	Reason string `json:"reason,omitempty"`
}

// The states of an update.
const (
	UpdateStopping = "stopping"
	UpdateStarting = "starting"
	UpdateDone     = "done"
	UpdateUndone   = "undone"
)

// EventTime is how far event time has come in a component.
type EventTime struct {
	// Watermark is zero before the first, and once Ended.
	Watermark time.Time `json:"watermark,omitzero"`
	Ended     bool      `json:"ended,omitempty"`
	Idle      bool      `json:"idle,omitempty"`
	// Behind is the input, or the split, that is furthest behind.
	Behind string `json:"behind,omitempty"`
}

// Worker is a running process.
type Worker struct {
	Node string `json:"node"`
	PID  int    `json:"pid"`
	// Addr is where it takes links from the other workers.
	Addr string `json:"addr,omitempty"`
	// Executors counts its executors by component.
	Executors map[string]int `json:"executors"`
	// MemoryLimit is its Go memory limit, if its executors request memory.
	MemoryLimit topology.Size `json:"memory_limit,omitempty"`
	// StateMemory is how much of its state it may keep in memory, if the topology is stateful.
	StateMemory topology.Size `json:"state_memory,omitempty"`
}

// Component is a spout's or a bolt's parallelism and counts. A spout's Acked and Failed count records, and a
// bolt's count its input tuples. Emitted includes replays.
type Component struct {
	ID        string `json:"id"`
	Spout     bool   `json:"spout"`
	Executors int    `json:"executors"`
	Tasks     int    `json:"tasks"`
	Emitted   uint64 `json:"emitted"`
	Executed  uint64 `json:"executed"`
	Acked     uint64 `json:"acked"`
	Failed    uint64 `json:"failed"`
	// TimedOut and Lost are the parts of a spout's Failed that timed out, and that were lost with a worker or a link.
	TimedOut uint64 `json:"timed_out"`
	Lost     uint64 `json:"lost"`
	// Pending counts a spout's unfinished records, and Held the tuples that a bolt holds.
	Pending int `json:"pending"`
	Held    int `json:"held"`
	// Retrying counts the failed tuples that a bolt is waiting to retry, in a topology with checkpoints.
	Retrying int `json:"retrying,omitempty"`
	// StateRecords counts a bolt's values and timers. StateBytes is their size as stored.
	StateRecords int   `json:"state_records,omitempty"`
	StateBytes   int64 `json:"state_bytes,omitempty"`
	// StateInMemory is the bytes of memory that the state takes. StateOnDisk is the stored size of what did not fit there.
	StateInMemory int64              `json:"state_in_memory,omitempty"`
	StateOnDisk   int64              `json:"state_on_disk,omitempty"`
	EventTime     *EventTime         `json:"event_time,omitempty"`
	Counters      map[string]int64   `json:"counters,omitempty"`
	Gauges        map[string]float64 `json:"gauges,omitempty"`
}

// TaskError is something that went wrong in a component, or in a worker if Component is empty.
type TaskError struct {
	Component string `json:"component,omitempty"`
	Task      int    `json:"task,omitempty"`
	Message   string `json:"message"`
	// Stack is that of a panic, or the end of a dead worker's log.
	Stack string    `json:"stack,omitempty"`
	Count int       `json:"count"`
	Time  time.Time `json:"time"`
}

// Rebalance is the body of POST /api/v1/topologies/NAME/rebalance. What it leaves out stays as it is.
type Rebalance struct {
	Workers *int `json:"workers,omitempty"`
	// Executors and Tasks are by component.
	Executors map[string]int `json:"executors,omitempty"`
	Tasks     map[string]int `json:"tasks,omitempty"`
	// Wait is the longest to wait for pending records: the message timeout by default.
	Wait *topology.Duration `json:"wait,omitempty"`
}

// Blob answers PUT /api/v1/blobs.
type Blob struct {
	SHA256 string `json:"sha256"`
}

// Updating answers PUT /api/v1/topologies/NAME.
type Updating struct {
	Summary
	// Update is the ID that this update has in Topology.Update, which shows its progress.
	Update uint64 `json:"update"`
}

// State answers GET /api/v1/topologies/NAME/state/BOLT with what one key has.
type State struct {
	// Key has a value for each of the key's fields, as they were understood.
	Key []any `json:"key"`
	// Values is by the name of the state. That of a table is an object.
	Values map[string]any `json:"values"`
	// Live says that a running task gave the values, and not the last checkpoint of a topology that has ended.
	Live bool `json:"live"`
}
