package types

import (
	"time"
)

// Metrics answers GET /api/v1/topologies/NAME/metrics. Rates are for each second, and like shares and percentiles
// they cover the last few seconds. They are zero while nothing runs.
type Metrics struct {
	Time       time.Time          `json:"time"`
	Components []ComponentMetrics `json:"components"`
	Edges      []Edge             `json:"edges"`
	// History covers the last minutes, oldest first. With ?history=false it is left out.
	History []Sample `json:"history,omitempty"`
	// Diagnosis is as in Topology.
	Diagnosis []Finding `json:"diagnosis"`
	Stale     bool      `json:"stale,omitempty"`
}

// Activity holds the rates of a task or a component, and how it spends its time.
type Activity struct {
	EmitRate    float64 `json:"emit_rate"`
	ExecuteRate float64 `json:"execute_rate"`
	AckRate     float64 `json:"ack_rate"`
	FailRate    float64 `json:"fail_rate"`
	// Busy, Idle and Blocked are shares of time that add up to 1: in its own code, waiting for input, and waiting
	// for those downstream. A task has those of its executor, and a component their mean.
	Busy    float64 `json:"busy"`
	Idle    float64 `json:"idle"`
	Blocked float64 `json:"blocked"`
}

// ComponentMetrics holds the metrics of a spout or bolt.
type ComponentMetrics struct {
	ID string `json:"id"`
	// Type is empty for a program's own component.
	Type  string `json:"type,omitempty"`
	Spout bool   `json:"spout"`
	Activity
	// Latency is a spout's time from emit to ack, or to the checkpoint that covers the record.
	Latency *Latency `json:"latency,omitempty"`
	// ExecuteMillis is a bolt's mean time for a tuple.
	ExecuteMillis float64 `json:"execute_ms,omitempty"`
	// Lag is how many records a spout has yet to read, if it can tell: its gauge of that name.
	Lag *float64 `json:"lag,omitempty"`
	// Counters and Gauges are the component's own metrics, summed over its tasks.
	Counters map[string]int64   `json:"counters,omitempty"`
	Gauges   map[string]float64 `json:"gauges,omitempty"`
	Tasks    []TaskMetrics      `json:"tasks"`
}

// TaskMetrics holds the metrics of one task. Its counts begin when it opens. Spout tasks that share an executor share its acks and
// failures too, in proportion to their emits.
type TaskMetrics struct {
	ID    int    `json:"id"`
	Index int    `json:"index"`
	Node  string `json:"node"`
	PID   int    `json:"pid"`
	Activity
	Emitted  uint64 `json:"emitted"`
	Executed uint64 `json:"executed"`
}

// Latency holds percentiles, in milliseconds.
type Latency struct {
	P50 float64 `json:"p50_ms"`
	P90 float64 `json:"p90_ms"`
	P99 float64 `json:"p99_ms"`
}

// Edge is one input of a bolt.
type Edge struct {
	From     string   `json:"from"`
	To       string   `json:"to"`
	Stream   string   `json:"stream"`
	Grouping string   `json:"grouping"`
	Fields   []string `json:"fields,omitempty"`
	Rate     float64  `json:"rate"`
}

// Sample is a whole topology at one time. What is not known then is left out.
type Sample struct {
	Time time.Time `json:"time"`
	// InputRate is what the spouts emit, ExecuteRate what the bolts execute, and FailRate what they fail.
	InputRate   float64  `json:"input_rate"`
	ExecuteRate float64  `json:"execute_rate"`
	FailRate    float64  `json:"fail_rate"`
	Latency     *Latency `json:"latency,omitempty"`
	// Lag is the sum of the spouts', and WatermarkLagMillis how far event time is behind the clock.
	Lag                *float64 `json:"lag,omitempty"`
	WatermarkLagMillis *float64 `json:"watermark_lag_ms,omitempty"`
	// CheckpointMillis and CheckpointBytes are how long the latest checkpoint took, and what it wrote.
	CheckpointMillis *float64 `json:"checkpoint_ms,omitempty"`
	CheckpointBytes  *int64   `json:"checkpoint_bytes,omitempty"`
}

// Finding is one sentence of a diagnosis.
type Finding struct {
	// Kind is one of those below.
	Kind string `json:"kind"`
	// Trouble is true for a problem, and false for a remark.
	Trouble   bool   `json:"trouble"`
	Component string `json:"component,omitempty"`
	Text      string `json:"text"`
}

// The kinds of finding.
const (
	FindingHealthy    = "healthy"
	FindingBottleneck = "bottleneck"
	FindingHotKey     = "hot-key"
	FindingPaused     = "paused"
	FindingEventTime  = "event-time"
	FindingCheckpoint = "checkpoint"
	FindingFailures   = "failures"
	FindingStuck      = "stuck"
	FindingCluster    = "cluster"

	FindingMissingField = "missing-field"
	// FindingGuarantee is about records that the topology's guarantee does not cover.
	FindingGuarantee = "guarantee"
)

// Tap answers GET /api/v1/topologies/NAME/tap/COMPONENT?count=N&wait=2s with some of what a component emits
// meanwhile or, if it has no streams, of what it is given.
type Tap struct {
	Tuples []TappedTuple `json:"tuples"`
}

// TappedTuple is a sampled tuple.
type TappedTuple struct {
	Time   time.Time `json:"time"`
	Task   int       `json:"task"`
	Stream string    `json:"stream"`
	Fields []string  `json:"fields"`
	// Values has each field's value as JSON text, so that large integers stay exact. A long one is cut short.
	Values []string `json:"values"`
}

// ProfileTime is how long a worker is watched for a profile, by default.
const ProfileTime = 10 * time.Second
