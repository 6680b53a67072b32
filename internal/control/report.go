package control

import (
	"maps"
	"time"
)

// Report is a worker's figures at one moment. It never enters the Raft log.
type Report struct {
	Identity
	Epoch uint32 `json:"epoch"`
	// Serial orders the reports of one incarnation.
	Serial     uint64             `json:"serial"`
	Components map[string]Figures `json:"components"`
	Errors     []Error            `json:"errors,omitempty"`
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
	// Metrics are the user's counters and gauges.
	Metrics map[string]float64 `json:"metrics,omitempty"`
}

// Plus returns the sum, and changes neither operand.
func (c Counts) Plus(o Counts) Counts {
	c.Emitted += o.Emitted
	c.Executed += o.Executed
	c.Acked += o.Acked
	c.Failed += o.Failed
	c.TimedOut += o.TimedOut
	c.Lost += o.Lost
	if len(o.Metrics) > 0 {
		sum := maps.Clone(o.Metrics)
		for name, v := range c.Metrics {
			sum[name] += v
		}
		c.Metrics = sum
	}
	return c
}

// Figures are Counts together with how things stand.
type Figures struct {
	Counts
	// Pending counts a spout's unfinished records.
	Pending int `json:"pending,omitempty"`
	// BackingOff says that a spout is slowed because a bolt fails nearly everything.
	BackingOff bool `json:"backing_off,omitempty"`
	// Held counts the tuples that a bolt holds, and HeldFor is how long the oldest has been held.
	Held    int           `json:"held,omitempty"`
	HeldFor time.Duration `json:"held_for,omitempty"`
	// StuckFor is how long the longest call in progress has lasted, unless it waits for a bolt downstream.
	StuckFor time.Duration `json:"stuck_for,omitempty"`
}

// Plus returns the figures of both sets of tasks together.
func (f Figures) Plus(o Figures) Figures {
	return Figures{
		Counts:     f.Counts.Plus(o.Counts),
		Pending:    f.Pending + o.Pending,
		BackingOff: f.BackingOff || o.BackingOff,
		Held:       f.Held + o.Held,
		HeldFor:    max(f.HeldFor, o.HeldFor),
		StuckFor:   max(f.StuckFor, o.StuckFor),
	}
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
