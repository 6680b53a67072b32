package view

import (
	"cmp"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/survey"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/topology"
)

// Metrics gives the rates of a topology's components, tasks and edges, with their history and the diagnosis.
func Metrics(state *fsm.State, t *fsm.Topology, reports *survey.Reports, history []survey.Moment, stale bool) types.Metrics {
	view := types.Metrics{Time: time.Now().UTC(), Edges: []types.Edge{}, Diagnosis: Status(state, t, reports, stale).Diagnosis, Stale: stale}
	for _, m := range history {
		view.History = append(view.History, sampleOf(m))
	}
	totals, executors := componentTotals(t, reports), executorsOf(state, t, reports)
	for c := range t.Spec.Components() {
		view.Components = append(view.Components, componentMetrics(c, executors[c.ID], totals[c.ID]))
		for i, in := range c.Inputs {
			edge := types.Edge{
				From: in.From, To: c.ID, Stream: cmp.Or(in.Stream, topology.DefaultStream),
				Grouping: string(cmp.Or(in.Grouping, topology.Shuffle)), Fields: in.Fields,
			}
			for _, e := range executors[c.ID] {
				if i < len(e.stats.Inputs) {
					edge.Rate += e.stats.Inputs[i]
				}
			}
			view.Edges = append(view.Edges, edge)
		}
	}
	return view
}

// executor is an executor with its place and its metrics, which are zero while they are unknown.
type executor struct {
	topology.Executor
	node  string
	pid   int
	stats metrics.Executor
}

// executorsOf lists every executor, by component.
func executorsOf(state *fsm.State, t *fsm.Topology, reports *survey.Reports) map[string][]executor {
	known := map[int]executor{}
	for _, w := range t.Workers {
		node, _ := state.Node(w.Slot.Node)
		reported := map[int]metrics.Executor{}
		for _, p := range reports.Executors(t, w) {
			reported[p.Executor] = p
		}
		for _, id := range w.Executors {
			known[id] = executor{node: node.Name, pid: reports.PID(t, w), stats: reported[id]}
		}
	}
	byComponent := map[string][]executor{}
	for _, laid := range t.Spec.Executors() {
		e := known[laid.ID]
		e.Executor = laid
		byComponent[e.Component] = append(byComponent[e.Component], e)
	}
	return byComponent
}

func componentMetrics(c *topology.Component, executors []executor, f metrics.Component) types.ComponentMetrics {
	view := types.ComponentMetrics{ID: c.ID, Type: c.Type, Spout: len(c.Inputs) == 0, Counters: f.Counters, Gauges: f.Gauges}
	var latency metrics.Histogram
	var busy, blocked, measured float64
	for _, e := range executors {
		if e.stats.Seconds > 0 {
			latency = latency.Plus(e.stats.Latency)
			busy += e.stats.Busy
			blocked += e.stats.Blocked()
			measured++
		}
		for place := range e.Tasks {
			var p metrics.Task
			if place < len(e.stats.Tasks) {
				p = e.stats.Tasks[place]
			}
			task := types.TaskMetrics{
				ID: e.FirstTask + place, Index: len(view.Tasks), Node: e.node, PID: e.pid, Emitted: p.Emitted, Executed: p.Executed,
				Activity: types.Activity{EmitRate: p.EmitRate, ExecuteRate: p.ExecuteRate, AckRate: p.AckRate, FailRate: p.FailRate},
			}
			if e.stats.Seconds > 0 {
				setShares(&task.Activity, e.stats.Busy, e.stats.Blocked())
			}
			view.Tasks = append(view.Tasks, task)
			view.EmitRate += p.EmitRate
			view.ExecuteRate += p.ExecuteRate
			view.AckRate += p.AckRate
			view.FailRate += p.FailRate
		}
	}
	view.Latency = percentiles(latency)
	if measured > 0 {
		setShares(&view.Activity, busy/measured, blocked/measured)
	}
	if view.ExecuteRate > 0 {
		view.ExecuteMillis = 1000 * busy / view.ExecuteRate
	}
	if lag, known := f.Lag(); known && view.Spout {
		view.Lag = &lag
	}
	return view
}

// setShares sets the shares of time so that they add up to 1, however the given ones were rounded.
func setShares(p *types.Activity, busy, blocked float64) {
	p.Busy, p.Blocked = busy, min(blocked, 1-busy)
	p.Idle = max(1-p.Busy-p.Blocked, 0)
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func percentiles(h metrics.Histogram) *types.Latency {
	if len(h) == 0 {
		return nil
	}
	return &types.Latency{P50: millis(h.Quantile(0.5)), P90: millis(h.Quantile(0.9)), P99: millis(h.Quantile(0.99))}
}

func sampleOf(m survey.Moment) types.Sample {
	sample := types.Sample{
		Time: m.Time, InputRate: m.InputRate, ExecuteRate: m.ExecuteRate, FailRate: m.FailRate,
		Latency: percentiles(m.Latency), Lag: m.Lag, WatermarkLagMillis: m.WatermarkLag,
	}
	if c := m.Checkpoints; !c.Last.IsZero() {
		sample.CheckpointMillis = new(millis(c.Took))
		sample.CheckpointBytes = &c.Written
	}
	return sample
}
