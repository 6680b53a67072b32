package exec

import (
	"slices"
	"time"

	"github.com/galestream/gale/dataplane/internal/inspect"
	"github.com/galestream/gale/internal/metrics"
)

// Other goroutines than the executor's call all that is here.

// TaskMetrics sums the counters and gauges of the executor's tasks.
func (e *Executor) TaskMetrics() (sum metrics.Counts) {
	for _, t := range e.tasks {
		sum = sum.Plus(t.Metrics())
	}
	return sum
}

// Metrics returns the counts and the condition of a spout or bolt executor.
func (e *Executor) Metrics(now time.Time) metrics.Component {
	m := e.role.(measured).metrics(now)
	m.Counts = m.Counts.Plus(e.TaskMetrics())
	m.Time = e.eventTime.Load()
	usage := e.usage.Load()
	m.StateRecords, m.StateBytes, m.StateInMemory, m.StateOnDisk = usage.Records, usage.Bytes, usage.Memory, usage.Spilled
	return m
}

// Rates returns the executor's recent rates. They are nil for an acker, and in the first second. Calls must not overlap.
func (e *Executor) Rates() *metrics.Executor {
	now := inspect.Uptime()
	if e.meter == nil || !e.meter.Due(now) {
		return e.rates
	}
	reading := e.role.(measured).read()
	for i, emitted := range e.Out.EmittedBy() {
		reading.Tasks[i].Emitted = emitted
	}
	rates := e.meter.Add(reading, now)
	rates.Executor, rates.Component = e.Layout.ID, e.Component.ID
	executes := slices.ContainsFunc(rates.Tasks, func(t metrics.Task) bool { return t.ExecuteRate > 0 })
	if b, ok := e.role.(*Bolt); ok && b.keyed && executes {
		rates.Hottest = b.keys.Hottest()
	}
	e.rates = &rates
	return e.rates
}

func (t *BoltTask) counts() metrics.Counts {
	return metrics.Counts{Acked: t.Successes(), Executed: t.executed.Load(), Failed: t.failed.Load()}
}

// Counts sums those of the bolt's tasks.
func (b *Bolt) Counts() metrics.Counts {
	sum := metrics.Counts{Emitted: b.Out.Emitted()}
	for _, t := range b.Tasks {
		sum = sum.Plus(t.counts())
	}
	return sum
}

func (b *Bolt) metrics(now time.Time) metrics.Component {
	// This takes a batch off the fast path if it has turned slow.
	b.Interrupted.Store(true)
	m := metrics.Component{Counts: b.Counts()}
	m.StuckFor = b.Probe.StuckFor(m.Executed, now)
	b.guarantee.Metrics(&m, now)
	return m
}

func (b *Bolt) read() (r inspect.Reading) {
	for _, t := range b.Tasks {
		r.Tasks = append(r.Tasks, t.counts())
	}
	for i := range b.inputs {
		r.Inputs = append(r.Inputs, b.inputs[i].received.Load())
	}
	return r
}

func (s *Spout) metrics(now time.Time) metrics.Component {
	var m metrics.Component
	m.Emitted = s.Out.Emitted()
	m.StuckFor = s.Probe.StuckFor(m.Emitted+s.services.Load(), now)
	m.WaitsFor = s.pace.waitsFor(now)
	s.guarantee.Metrics(&m, now)
	return m
}

func (s *Spout) read() inspect.Reading {
	tasks := make([]metrics.Counts, len(s.Tasks))
	tasks[0] = s.metrics(time.Now()).Counts
	return inspect.Reading{Tasks: tasks, Latency: s.Latencies.Take()}
}
