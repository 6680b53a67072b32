// Package types holds the JSON of Gale's HTTP API.
package types

import (
	"time"

	"github.com/galestream/gale/topology"
)

// Error is the body of every reply that is not a success.
type Error struct {
	Error string `json:"error"`
}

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
	// Waiting says what keeps the answering node from working.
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
	// Labels and Capacity are what the schedulers go by.
	Labels   map[string]string  `json:"labels,omitempty"`
	Capacity topology.Resources `json:"capacity,omitzero"`
	// Departure is Draining, Drained or Removing, or "" for a node that takes work.
	Departure string `json:"departure,omitempty"`
	// Waiting says what a drain or a removal waits for.
	Waiting string `json:"waiting,omitempty"`
}

// The departures of a node.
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
	// Taken is when the backup was.
	Taken time.Time `json:"taken"`
	// Topologies were brought back by this call, and Present by an earlier one.
	Topologies []Summary `json:"topologies"`
	Present    []Summary `json:"present,omitempty"`
	// Replaced were killed or had failed with other state than the backup's, which is gone.
	Replaced []Summary `json:"replaced,omitempty"`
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

// Summary names a topology. It answers every change to one.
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
	// Resumable says that it was killed or has failed, and can carry on from where it stopped.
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
	// Diagnosis says what limits or ails the topology now, the gravest first.
	Diagnosis []Finding `json:"diagnosis,omitempty"`
	// Stale is as in List.
	Stale bool `json:"stale,omitempty"`
}

// Component returns the figures of the spout or bolt with an id, or zeros.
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
	// ID is that of the last that was stored, or 0. Bytes is its size.
	ID    uint64 `json:"id"`
	Bytes int64  `json:"bytes"`
	// Time is when the topology was last known to be safe: an idle one takes checkpoints, but need not store them.
	// AgeMillis is how long ago that is.
	Time      time.Time `json:"time,omitzero"`
	AgeMillis int64     `json:"age_ms"`
	// TookMillis and Written are the duration of the last, and the bytes that it added.
	TookMillis float64 `json:"took_ms"`
	Written    int64   `json:"written"`
	// Aborted counts those given up since the tasks were made, and Rollbacks how often the topology has gone back to one.
	Aborted   int `json:"aborted"`
	Rollbacks int `json:"rollbacks"`
	// Blocked lists the tasks that hold up the next.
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
	// State is one of those below. Reason says why it was undone.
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
}

// Component is a spout's or a bolt's shape and figures. A spout's Acked and Failed count trees, and a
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
	// TimedOut and Lost are the parts of a spout's Failed that no bolt asked for.
	TimedOut uint64 `json:"timed_out"`
	Lost     uint64 `json:"lost"`
	// Pending counts a spout's unfinished records, and Held the tuples that a bolt holds.
	Pending int `json:"pending"`
	Held    int `json:"held"`
	// Retrying counts the failed tuples that wait at a bolt, in a topology with checkpoints.
	Retrying int `json:"retrying,omitempty"`
	// StateRecords counts a bolt's values and timers. StateBytes is their size as stored, which is a fraction of that in memory.
	StateRecords int                `json:"state_records,omitempty"`
	StateBytes   int64              `json:"state_bytes,omitempty"`
	EventTime    *EventTime         `json:"event_time,omitempty"`
	Counters     map[string]int64   `json:"counters,omitempty"`
	Gauges       map[string]float64 `json:"gauges,omitempty"`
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
	// Wait is the longest to wait for pending trees: the message timeout by default.
	Wait *topology.Duration `json:"wait,omitempty"`
}

// Blob answers PUT /api/v1/blobs.
type Blob struct {
	SHA256 string `json:"sha256"`
}

// DeadLetters answers GET /api/v1/topologies/NAME/dead-letters with a page of them, oldest first.
type DeadLetters struct {
	Total   int          `json:"total"`
	Letters []DeadLetter `json:"letters"`
}

// DeadLetter is a tuple that used up its attempts. Source emitted it: a spout or, in a topology with
// checkpoints, whatever Bolt reads from.
type DeadLetter struct {
	Time   time.Time `json:"time"`
	Source string    `json:"source"`
	Stream string    `json:"stream"`
	// Values is by field.
	Values map[string]any `json:"values"`
	// Bolt failed the last attempt, with Error. It is empty after a timeout.
	Bolt     string `json:"bolt,omitempty"`
	Error    string `json:"error"`
	Attempts int    `json:"attempts"`
	// Rejected says that Source could make no tuple of some input, which is the value "raw": text or, if it is not UTF-8, bytes.
	Rejected bool `json:"rejected,omitempty"`
	// NotReplayed says why a replay leaves it stored.
	NotReplayed string `json:"not_replayed,omitempty"`
}
