package inspect

import (
	"math"
	"slices"
	"time"

	"github.com/galestream/gale/dataplane/internal/measure"
	"github.com/galestream/gale/internal/metrics"
)

const (
	// ReportEvery is how often a worker sends metrics that change.
	ReportEvery = 250 * time.Millisecond
	// An executor's rates are worked out every readEvery, over the last readingsKept.
	readEvery    = time.Second
	readingsKept = 5
)

// Reading is an executor's counts at one moment.
type Reading struct {
	// A spout executor gives all its acks and failures as its first task's.
	Tasks []metrics.Counts
	// Inputs counts the tuples that a bolt has had from each of its inputs.
	Inputs []uint64
	// Latency is since the reading before.
	Latency metrics.Histogram

	at    time.Duration
	spent measure.Spent
}

// Meter turns an executor's counts into rates. It belongs to the worker's reports.
type Meter struct {
	stopwatch *measure.Stopwatch
	// readings is oldest first, and never empty.
	readings   []Reading
	allLatency metrics.Histogram
}

// NewMeter returns the meter of an executor that has done nothing yet.
func NewMeter(p *Probe, tasks, inputs int, now time.Duration) *Meter {
	first := Reading{Tasks: make([]metrics.Counts, tasks), Inputs: make([]uint64, inputs), at: now, spent: p.Stopwatch.Read(now)}
	return &Meter{stopwatch: &p.Stopwatch, readings: []Reading{first}}
}

// Due reports whether it is time for another reading. Reports come on a beat, so one that is a little early counts.
func (m *Meter) Due(now time.Duration) bool {
	return now-m.readings[len(m.readings)-1].at >= readEvery-ReportEvery/2
}

// Add takes a reading, and returns the executor's rates.
func (m *Meter) Add(last Reading, now time.Duration) metrics.Executor {
	last.at, last.spent = now, m.stopwatch.Read(now)
	m.readings = append(slices.Delete(m.readings, 0, max(len(m.readings)-readingsKept, 0)), last)
	m.allLatency = m.allLatency.Plus(last.Latency)

	first := m.readings[0]
	span := (last.at - first.at).Seconds()
	rate := func(from, to uint64) float64 { return float64(max(from, to)-from) / span }
	active := false
	rates := metrics.Executor{Spout: len(last.Inputs) == 0, Seconds: len(m.readings) - 1, AllLatency: m.allLatency}
	for i, to := range last.Tasks {
		from := first.Tasks[i]
		t := metrics.Task{
			Emitted: to.Emitted, Executed: to.Executed, EmitRate: rate(from.Emitted, to.Emitted),
			ExecuteRate: rate(from.Executed, to.Executed), AckRate: rate(from.Acked, to.Acked), FailRate: rate(from.Failed, to.Failed),
		}
		rates.Tasks = append(rates.Tasks, t)
		active = active || t.EmitRate+t.ExecuteRate > 0
	}
	for i := range last.Inputs {
		rates.Inputs = append(rates.Inputs, rate(first.Inputs[i], last.Inputs[i]))
	}
	for _, r := range m.readings[1:] {
		rates.Latency = rates.Latency.Plus(r.Latency)
	}
	share := func(a measure.Activity) float64 {
		exact := min((last.spent[a]-first.spent[a]).Seconds()/span, 1)
		if !active {
			// Polls and ticks must not change an idle executor's report, which is sent only when it changes.
			return math.Round(exact*20) / 20
		}
		return exact
	}
	rates.Busy = share(measure.Busy)
	rates.ForCredit = share(measure.ForCredit)
	rates.ForAcks = share(measure.ForAcks)
	rates.ForCheckpoint = share(measure.ForCheckpoint)
	if rates.Spout && active {
		divideAcks(rates.Tasks)
	}
	return rates
}

// divideAcks shares out a spout executor's acks and failures in proportion to what each task emits.
func divideAcks(tasks []metrics.Task) {
	all, emitRate := tasks[0], 0.0
	for _, t := range tasks {
		emitRate += t.EmitRate
	}
	for i, t := range tasks {
		tasks[i].AckRate = all.AckRate * t.EmitRate / emitRate
		tasks[i].FailRate = all.FailRate * t.EmitRate / emitRate
	}
}
