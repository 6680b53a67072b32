package api

import (
	"cmp"
	"net/http"
	"sync"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/survey"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/topology"
)

func (s *server) metrics(c call) (int, any, error) {
	wantsHistory, err := c.flag("history", true)
	if err != nil {
		return 0, nil, err
	}
	state, t, stale, err := s.named(c)
	if err != nil {
		return 0, nil, err
	}
	var history []survey.Moment
	var wg sync.WaitGroup
	if wantsHistory {
		wg.Go(func() { history = s.Node.Surveyor.History(c.Context(), t.ID) })
	}
	seen := s.Node.Surveyor.Take(c.Context(), t.ID)
	view := metricsOf(state, t, seen)
	view.Diagnosis, view.Stale = statusView(state, t, seen, stale).Diagnosis, stale
	wg.Wait()
	for _, m := range history {
		view.History = append(view.History, sampleOf(m))
	}
	return http.StatusOK, view, nil
}

// metricsOf gives the components and the edges.
func metricsOf(state *fsm.State, t *fsm.Topology, seen *survey.Reports) types.Metrics {
	view := types.Metrics{Time: time.Now().UTC(), Edges: []types.Edge{}}
	figures, executors := figures(t, seen), executorsOf(state, t, seen)
	for c := range t.Spec.Components() {
		view.Components = append(view.Components, componentMetrics(c, executors[c.ID], figures[c.ID]))
		for i, in := range c.Inputs {
			edge := types.Edge{
				From: in.From, To: c.ID, Stream: cmp.Or(in.Stream, topology.DefaultStream),
				Grouping: string(cmp.Or(in.Grouping, topology.Shuffle)), Fields: in.Fields,
			}
			for _, e := range executors[c.ID] {
				if i < len(e.pace.Inputs) {
					edge.Rate += e.pace.Inputs[i]
				}
			}
			view.Edges = append(view.Edges, edge)
		}
	}
	return view
}

// executor is where one runs and how it goes, as far as that is known.
type executor struct {
	topology.Executor
	node string
	pid  int
	pace metrics.Executor
}

// executorsOf lists every executor, by component.
func executorsOf(state *fsm.State, t *fsm.Topology, seen *survey.Reports) map[string][]executor {
	known := map[int]executor{}
	for _, w := range t.Workers {
		node, _ := state.Node(w.Slot.Node)
		paces := map[int]metrics.Executor{}
		for _, p := range seen.Paces(t, w) {
			paces[p.Executor] = p
		}
		for _, id := range w.Executors {
			known[id] = executor{node: node.Name, pid: seen.PID(t, w), pace: paces[id]}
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
		if e.pace.Seconds > 0 {
			latency, busy, blocked, measured = latency.Plus(e.pace.Latency), busy+e.pace.Busy, blocked+e.pace.Blocked(), measured+1
		}
		for place := range e.Tasks {
			var p metrics.Task
			if place < len(e.pace.Tasks) {
				p = e.pace.Tasks[place]
			}
			task := types.TaskMetrics{
				ID: e.FirstTask + place, Index: len(view.Tasks), Node: e.node, PID: e.pid, Emitted: p.Emitted, Executed: p.Executed,
				Pace: types.Pace{EmitRate: p.EmitRate, ExecuteRate: p.ExecuteRate, AckRate: p.AckRate, FailRate: p.FailRate},
			}
			if e.pace.Seconds > 0 {
				divide(&task.Pace, e.pace.Busy, e.pace.Blocked())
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
		divide(&view.Pace, busy/measured, blocked/measured)
	}
	if view.ExecuteRate > 0 {
		view.ExecuteMillis = 1000 * busy / view.ExecuteRate
	}
	if lag, known := f.Gauges[metrics.LagGauge]; known && view.Spout {
		view.Lag = &lag
	}
	return view
}

// divide sets shares that add up to 1, however the given ones were rounded.
func divide(p *types.Pace, busy, blocked float64) {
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
		sample.CheckpointMillis, sample.CheckpointBytes = new(millis(c.Took)), &c.Written
	}
	return sample
}
