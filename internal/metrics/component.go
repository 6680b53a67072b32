// Package metrics holds what workers measure, and adds it up over tasks and workers.
package metrics

import (
	"maps"
	"time"

	"github.com/galestream/gale/internal/state"
)

// Checkpoints is the metrics of a topology's checkpoints.
type Checkpoints struct {
	// Last is when the last checkpoint was committed, or found to equal the one before. Took is its duration, and Written
	// its bytes.
	Last    time.Time     `json:"last,omitzero"`
	Took    time.Duration `json:"took,omitempty"`
	Written int64         `json:"written,omitempty"`
	// Aborted counts the checkpoints that were aborted in this epoch.
	Aborted int `json:"aborted,omitempty"`
}

// Counts are the totals of some of a component's tasks.
type Counts struct {
	Emitted  uint64 `json:"emitted"`
	Executed uint64 `json:"executed"`
	Acked    uint64 `json:"acked"`
	// Failed includes a spout's TimedOut and Lost trees.
	Failed   uint64 `json:"failed"`
	TimedOut uint64 `json:"timed_out,omitempty"`
	Lost     uint64 `json:"lost,omitempty"`
	// Counters and Gauges are the user's own.
	Counters map[string]int64   `json:"counters,omitempty"`
	Gauges   map[string]float64 `json:"gauges,omitempty"`
	// Fields says which of the fields that the component takes from its records they have had.
	Fields map[string]Presence `json:"fields,omitempty" since:"2,optional"`
}

// Plus returns the sum, and changes neither operand.
func (c Counts) Plus(o Counts) Counts {
	c.Emitted += o.Emitted
	c.Executed += o.Executed
	c.Acked += o.Acked
	c.Failed += o.Failed
	c.TimedOut += o.TimedOut
	c.Lost += o.Lost
	c.Counters, c.Gauges = addByName(c.Counters, o.Counters), addByName(c.Gauges, o.Gauges)
	c.Fields = addPresence(c.Fields, o.Fields)
	return c
}

// The gauges in which a spout says how many records it has yet to read, and for how many splits it cannot tell.
const (
	LagGauge        = "lag"
	LagUnknownGauge = "lag_unknown"
)

// Lag is a spout's lag. It is not known if the sum lacks some splits.
func (c Counts) Lag() (lag float64, known bool) {
	lag, known = c.Gauges[LagGauge]
	return lag, known && c.Gauges[LagUnknownGauge] <= 0
}

func addByName[N int64 | float64](a, b map[string]N) map[string]N {
	if len(b) == 0 {
		return a
	}
	sum := maps.Clone(b)
	for name, v := range a {
		sum[name] += v
	}
	return sum
}

// Totals holds Counts by component.
type Totals map[string]Counts

// Plus returns the sum, and changes neither operand.
func (t Totals) Plus(o Totals) Totals {
	sum := Totals{}
	maps.Copy(sum, t)
	for id, counts := range o {
		sum[id] = sum[id].Plus(counts)
	}
	return sum
}

// Past returns the totals without their gauges and missing fields, which mean nothing once other tasks, perhaps with
// other settings, have taken over.
func (t Totals) Past() Totals {
	past := Totals{}
	for id, counts := range t {
		counts.Gauges, counts.Fields = nil, onlyFound(counts.Fields)
		past[id] = counts
	}
	return past
}

// Component is the metrics of some of a component's tasks: their Counts, and their present condition.
type Component struct {
	Counts
	// Pending counts a spout's unfinished records.
	Pending int `json:"pending,omitempty"`
	// BackingOff says that the input is slowed because a bolt fails nearly everything.
	BackingOff bool `json:"backing_off,omitempty"`
	// Held counts the tuples that a bolt holds, and HeldFor is how long the oldest has been held.
	Held    int           `json:"held,omitempty"`
	HeldFor time.Duration `json:"held_for,omitempty"`
	// StuckFor is how long the longest call in progress has lasted, unless it waits for a bolt downstream.
	StuckFor time.Duration `json:"stuck_for,omitempty"`
	// Retrying counts the failed tuples that wait at a bolt.
	Retrying int `json:"retrying,omitempty"`
	// StateRecords and StateBytes measure a bolt's state, the latter as it is stored.
	StateRecords int   `json:"state_records,omitempty"`
	StateBytes   int64 `json:"state_bytes,omitempty"`
	// StateInMemory is the bytes of memory that the state takes, and StateOnDisk the stored size of what is only on disk.
	StateInMemory int64 `json:"state_in_memory,omitempty"`
	StateOnDisk   int64 `json:"state_on_disk,omitempty"`
	// Blocking is set while a task holds up a checkpoint.
	Blocking *Blocking `json:"blocking,omitempty"`
	// Time is set where there are watermarks.
	Time *EventTime `json:"time,omitempty"`
	// WaitsFor names the spout and split that a spout waits for, because it is far ahead of them in event time.
	WaitsFor string `json:"waits_for,omitempty"`
}

// Blocking is a task that a checkpoint waits for.
type Blocking struct {
	Task  int           `json:"task"`
	For   time.Duration `json:"for"`
	Why   string        `json:"why"`
	Stack string        `json:"stack,omitempty"`
}

// EventTime is how far event time has come.
type EventTime struct {
	// Watermark is in milliseconds since 1970, from state.Never to state.Forever.
	Watermark int64 `json:"watermark"`
	Idle      bool  `json:"idle,omitempty"`
	// Behind is the input or split that is furthest behind.
	Behind string `json:"behind,omitempty"`
	// Ahead and Moved are set where a component makes its own watermarks. Ahead is the watermark of the split that is
	// furthest ahead, and Moved is when Watermark last advanced.
	Ahead int64     `json:"ahead,omitempty"`
	Moved time.Time `json:"moved,omitzero"`
}

// before reports whether e holds time back more than o does. Either may be nil.
func (e *EventTime) before(o *EventTime) bool {
	switch {
	case e == nil || o == nil:
		return o == nil
	case e.Watermark == state.Forever || o.Watermark == state.Forever || !e.Idle && !o.Idle:
		return e.Watermark <= o.Watermark
	}
	return !e.Idle || o.Idle && e.Watermark >= o.Watermark
}

// Plus returns the metrics of both sets of tasks together.
func (c Component) Plus(o Component) Component {
	c.Counts = c.Counts.Plus(o.Counts)
	c.Pending += o.Pending
	c.BackingOff = c.BackingOff || o.BackingOff
	c.WaitsFor = max(c.WaitsFor, o.WaitsFor)
	c.Held += o.Held
	c.HeldFor, c.StuckFor = max(c.HeldFor, o.HeldFor), max(c.StuckFor, o.StuckFor)
	c.Retrying += o.Retrying
	c.StateRecords += o.StateRecords
	c.StateBytes += o.StateBytes
	c.StateInMemory += o.StateInMemory
	c.StateOnDisk += o.StateOnDisk
	if c.Blocking == nil || o.Blocking != nil && o.Blocking.For > c.Blocking.For {
		c.Blocking = o.Blocking
	}
	first, second := c.Time, o.Time
	if !first.before(second) {
		first, second = second, first
	}
	c.Time = first
	if second != nil && second.Ahead > first.Ahead {
		c.Time = new(*first)
		c.Time.Ahead = second.Ahead
	}
	return c
}

// Error is something that went wrong in a component, or in a worker if Component is empty.
type Error struct {
	Component string `json:"component,omitempty"`
	Task      int    `json:"task,omitempty"`
	Message   string `json:"message"`
	// Stack is set for a panic.
	Stack string `json:"stack,omitempty"`
	// Count is how often it has happened, and Time is when it last did.
	Count int       `json:"count"`
	Time  time.Time `json:"time"`
}
