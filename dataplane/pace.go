package dataplane

import (
	"math"
	"slices"
	"time"

	"github.com/galestream/gale/dataplane/internal/measure"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/wire"
)

const (
	// An executor's pace is worked out every readEvery, over the last paceWindow readings.
	readEvery  = time.Second
	paceWindow = 5
	// keysSampled is how many of a bolt executor's keys are looked at between two readings.
	keysSampled = 256
	keyText     = 80
)

var processStart = time.Now()

// uptime is the clock of package measure. It is cheaper to read than time.Now.
func uptime() time.Duration { return time.Since(processStart) }

// reading is an executor's counts at one moment.
type reading struct {
	at     time.Duration
	spent  measure.Spent
	tasks  []taskCounts
	inputs []uint64
	// latency is since the reading before.
	latency metrics.Histogram
}

type taskCounts struct{ emitted, executed, acked, failed uint64 }

// meter turns an executor's counts into its pace. It belongs to the worker's reports.
type meter struct {
	// readings is oldest first, and never empty.
	readings []reading
	pace     *metrics.Executor
	latency  metrics.Histogram
}

func (m *meter) init(e *executor) {
	now := uptime()
	m.readings = []reading{{at: now, spent: e.out.stopwatch.Read(now), tasks: make([]taskCounts, e.Tasks), inputs: make([]uint64, len(e.component.Inputs))}}
}

// paces lists those of the executors that have one yet.
func (r *run) paces() (all []metrics.Executor) {
	now := uptime()
	for e := range r.each {
		if e.component == nil {
			continue
		}
		// Reports come on a beat, so one that is a little early must count.
		if m := &e.meter; now-m.readings[len(m.readings)-1].at >= readEvery-reportEvery/2 {
			m.readings = append(slices.Delete(m.readings, 0, max(len(m.readings)-paceWindow, 0)), e.read(now))
			m.pace, m.latency = new(e.paceOver(m.readings)), m.latency.Plus(m.readings[len(m.readings)-1].latency)
			m.pace.AllLatency = m.latency
		}
		if e.meter.pace != nil {
			all = append(all, *e.meter.pace)
		}
	}
	return all
}

func (e *executor) read(now time.Duration) reading {
	r := reading{at: now, spent: e.out.stopwatch.Read(now), tasks: make([]taskCounts, e.Tasks)}
	e.out.mu.Lock()
	defer e.out.mu.Unlock()
	for i := range r.tasks {
		r.tasks[i].emitted = e.out.emittedBy[i]
	}
	switch role := e.role.(type) {
	case *spout:
		// Acks and failures are counted for the executor as a whole.
		r.tasks[0].acked, r.tasks[0].failed, r.latency = role.published.Acked, role.published.Failed, role.latencies.Take()
	case *bolt:
		for i, t := range role.bolts {
			r.tasks[i].executed, r.tasks[i].acked, r.tasks[i].failed = t.executed.Load(), t.successes(), t.failed
		}
		for i := range role.edges {
			r.inputs = append(r.inputs, role.edges[i].received.Load())
		}
	}
	return r
}

func (e *executor) paceOver(readings []reading) metrics.Executor {
	first, last := readings[0], readings[len(readings)-1]
	span := (last.at - first.at).Seconds()
	rate := func(from, to uint64) float64 { return float64(max(from, to)-from) / span }
	p := metrics.Executor{Executor: e.ID, Component: e.Component, Spout: e.ID < e.run.spouts, Seconds: len(readings) - 1}
	var emitRate, executeRate float64
	for i, to := range last.tasks {
		from := first.tasks[i]
		t := metrics.Task{
			Emitted: to.emitted, Executed: to.executed, EmitRate: rate(from.emitted, to.emitted),
			ExecuteRate: rate(from.executed, to.executed), AckRate: rate(from.acked, to.acked), FailRate: rate(from.failed, to.failed),
		}
		p.Tasks, emitRate, executeRate = append(p.Tasks, t), emitRate+t.EmitRate, executeRate+t.ExecuteRate
	}
	for i := range last.inputs {
		p.Inputs = append(p.Inputs, rate(first.inputs[i], last.inputs[i]))
	}
	for _, r := range readings[1:] {
		p.Latency = p.Latency.Plus(r.latency)
	}
	share := func(a measure.Activity) float64 {
		exact := min((last.spent[a]-first.spent[a]).Seconds()/span, 1)
		if emitRate+executeRate == 0 {
			// Polls and ticks must not make news of an idle executor's report.
			return math.Round(exact*20) / 20
		}
		return exact
	}
	p.Busy, p.ForCredit, p.ForAcks, p.ForCheckpoint = share(measure.Busy), share(measure.ForCredit), share(measure.ForAcks), share(measure.ForCheckpoint)
	if b, ok := e.role.(*bolt); ok && b.keyed && executeRate > 0 {
		p.Hottest = b.hottest()
	}
	if p.Spout && emitRate > 0 {
		whole := p.Tasks[0]
		for i := range p.Tasks {
			t := &p.Tasks[i]
			t.AckRate, t.FailRate = whole.AckRate*t.EmitRate/emitRate, whole.FailRate*t.EmitRate/emitRate
		}
	}
	return p
}

// hottest returns the commonest key, or nil, and asks for a fresh sample.
func (b *bolt) hottest() *metrics.HotKey {
	key, task, share := b.keys.Commonest()
	b.keys.Fade()
	b.keysWanted.Store(keysSampled)
	if key == nil {
		return nil
	}
	hot := &metrics.HotKey{Task: task, Share: share}
	for len(key) > 0 {
		var value []byte
		value, key = wire.Cut(key)
		hot.Key = append(hot.Key, control.ValueText(value, keyText))
	}
	return hot
}
