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
	// Counters and Gauges are the user's own.
	Counters map[string]int64   `json:"counters,omitempty"`
	Gauges   map[string]float64 `json:"gauges,omitempty"`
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
	return c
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

// Past returns the totals without their gauges, which mean nothing once other tasks have taken over.
func (t Totals) Past() Totals {
	past := Totals{}
	for id, counts := range t {
		counts.Gauges = nil
		past[id] = counts
	}
	return past
}

// Totals returns the report's counts.
func (r *Report) Totals() Totals {
	totals := Totals{}
	for id, figures := range r.Components {
		totals[id] = figures.Counts
	}
	return totals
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
