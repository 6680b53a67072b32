package survey

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/state"
)

const (
	historyPath = "/survey/history"
	// A history has a moment for each step, which is as often as an idle worker reports, and goes back for span.
	step = 2 * time.Second
	span = 5 * time.Minute
)

// Moment is the metrics of some of a topology's workers at one time.
type Moment struct {
	Time        time.Time         `json:"time"`
	InputRate   float64           `json:"input_rate,omitempty"`
	ExecuteRate float64           `json:"execute_rate,omitempty"`
	FailRate    float64           `json:"fail_rate,omitempty"`
	Latency     metrics.Histogram `json:"latency,omitempty"`
	Lag         *float64          `json:"lag,omitempty"`
	// LagUnknown says that some spout could not measure its lag, so there is no sum.
	LagUnknown bool `json:"lag_unknown,omitempty"`
	// WatermarkLag is how far the event time that is furthest behind was from the clock, in milliseconds.
	WatermarkLag *float64            `json:"watermark_lag,omitempty"`
	Checkpoints  metrics.Checkpoints `json:"checkpoints,omitzero"`
}

func momentOf(r *control.Report, now time.Time) Moment {
	m, spouts := Moment{Time: now.Truncate(step).UTC(), Checkpoints: r.Checkpoints}, map[string]bool{}
	for _, executor := range r.Executors {
		m.Latency = m.Latency.Plus(executor.Latency)
		spouts[executor.Component] = executor.Spout
		for _, t := range executor.Tasks {
			if executor.Spout {
				m.InputRate += t.EmitRate
			} else {
				m.ExecuteRate += t.ExecuteRate
				m.FailRate += t.FailRate
			}
		}
	}
	for id, component := range r.Components {
		if lag, known := component.Lag(); known && spouts[id] {
			m = m.plus(Moment{Lag: &lag})
		} else if spouts[id] && component.Gauges[metrics.LagUnknownGauge] > 0 {
			m = m.plus(Moment{LagUnknown: true})
		}
		if e := component.Time; e != nil && !e.Idle && e.Watermark != state.Never && e.Watermark != state.Forever {
			m = m.plus(Moment{WatermarkLag: new(max(float64(now.UnixMilli())-float64(e.Watermark), 0))})
		}
	}
	return m
}

// plus keeps the time of m, and changes neither operand.
func (m Moment) plus(o Moment) Moment {
	m.InputRate += o.InputRate
	m.ExecuteRate += o.ExecuteRate
	m.FailRate += o.FailRate
	m.Latency = m.Latency.Plus(o.Latency)
	if m.Lag != nil && o.Lag != nil {
		m.Lag = new(*m.Lag + *o.Lag)
	}
	m.Lag, m.LagUnknown = cmp.Or(m.Lag, o.Lag), m.LagUnknown || o.LagUnknown
	if m.LagUnknown {
		m.Lag = nil
	}
	if m.WatermarkLag == nil || o.WatermarkLag != nil && *o.WatermarkLag > *m.WatermarkLag {
		m.WatermarkLag = o.WatermarkLag
	}
	if o.Checkpoints.Last.After(m.Checkpoints.Last) {
		m.Checkpoints = o.Checkpoints
	}
	return m
}

// series is one worker's moments, oldest first.
type series []Moment

// with adds a report, if it is the first of its step.
func (s series) with(r *control.Report, now time.Time) series {
	at := now.Truncate(step)
	if len(r.Executors) == 0 || len(s) > 0 && s[len(s)-1].Time.Equal(at) {
		return s
	}
	// Moments that are ahead of the clock are from before it was set back.
	s = slices.DeleteFunc(s, func(m Moment) bool { return at.Sub(m.Time) > span || !m.Time.Before(at) })
	return append(s, momentOf(r, now))
}

// nodeHistory is what one node remembers of a topology, by worker, and the time by its clock.
type nodeHistory struct {
	Now    time.Time      `json:"now"`
	Series map[int]series `json:"trails"`
}

func (s *Surveyor) localHistory(topology string) nodeHistory {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := nodeHistory{Now: time.Now(), Series: map[int]series{}}
	for k, t := range s.history {
		if k.topology == topology {
			r.Series[k.worker] = slices.Clone(t)
		}
	}
	return r
}

// History returns the last minutes of the topology with an id, oldest first. Each worker's part is on the two
// nodes that it reports to, so it outlasts the worker and either node.
func (s *Surveyor) History(ctx context.Context, topology string) []Moment {
	own := s.localHistory(topology)
	byNode := gather[nodeHistory](ctx, s.group, historyPath, topology)
	byNode[s.group.Self().ID] = own
	var all []nodeHistory
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		all = append(all, byNode[node])
	}
	return combine(all, own.Now)
}

// combine adds up the workers' moments, each from the first node that has it.
func combine(all []nodeHistory, now time.Time) []Moment {
	workers := map[int]map[int64]Moment{}
	for _, r := range all {
		skew := now.Sub(r.Now).Round(step)
		for worker, t := range r.Series {
			if workers[worker] == nil {
				workers[worker] = map[int64]Moment{}
			}
			for _, m := range t {
				at := m.Time.Add(skew).Unix()
				if _, known := workers[worker][at]; !known {
					workers[worker][at] = m
				}
			}
		}
	}
	var history []Moment
	ids, latest := slices.Sorted(maps.Keys(workers)), now.Truncate(step).UTC()
	for at := latest.Add(-span); !at.After(latest); at = at.Add(step) {
		sum, found := Moment{Time: at}, false
		for _, id := range ids {
			m, known := workers[id][at.Unix()]
			// A report may just miss its step, or be yet to come.
			if _, goesOn := workers[id][at.Add(step).Unix()]; !known && (goesOn || at.Equal(latest)) {
				m, known = workers[id][at.Add(-step).Unix()]
			}
			sum = sum.plus(m)
			found = found || known
		}
		if found {
			history = append(history, sum)
		}
	}
	return history
}
