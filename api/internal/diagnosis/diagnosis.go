// Package diagnosis says in plain words what slows a topology down, or what is wrong with it. It is a pure function
// from metrics to sentences.
package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/topology"
)

// Facts is what is known of a topology at one time.
type Facts struct {
	Now  time.Time
	Spec *topology.Spec
	// Status is the topology's status, without its diagnosis.
	Status types.Topology
	// Components and Executors hold the metrics, by component id.
	Components map[string]metrics.Component
	Executors  map[string][]metrics.Executor
	// Silent lists the workers that run, but have stopped reporting.
	Silent []Silence
	// Cuts lists the broken links that stall the topology, or that the scheduler keeps it away from.
	Cuts []Cut
}

// Silence is how long the worker on a node has not reported.
type Silence struct {
	Node string
	For  time.Duration
}

// Of returns at least one finding, the most serious first. The first is FindingHealthy if the topology has finished,
// or if it is active and no finding is marked as trouble.
func Of(facts Facts) []types.Finding {
	e := &analysis{Facts: facts, faulty: map[string]bool{}}
	if e.Status.Ended() && !e.Status.Draining {
		e.missingFields()
		return append([]types.Finding{e.outcome()}, e.findings...)
	}
	stalled := e.links()
	e.cluster()
	e.deadLetters()
	e.stuck()
	e.failures()
	e.missingFields()
	if !stalled {
		e.checkpoints()
	}
	// The rates of a topology that is not active are left over from when it was.
	if e.Status.Status == types.Active && !stalled {
		e.flow()
		e.eventTime()
	}
	e.stage()
	e.guarantee()
	var troubles, remarks []types.Finding
	for _, f := range e.findings {
		if f.Trouble {
			troubles = append(troubles, f)
		} else {
			remarks = append(remarks, f)
		}
	}
	if len(troubles) == 0 && e.Status.Status == types.Active {
		return append([]types.Finding{{Kind: types.FindingHealthy, Text: e.health()}}, remarks...)
	}
	return append(troubles, remarks...)
}

// analysis collects the findings of one diagnosis.
type analysis struct {
	Facts
	findings []types.Finding
	// faulty holds the components that are stuck or fail nearly everything, which explains any wait for them.
	faulty map[string]bool
}

func (e *analysis) trouble(kind, component, format string, args ...any) {
	e.find(true, kind, component, format, args...)
}

func (e *analysis) find(trouble bool, kind, component, format string, args ...any) {
	e.findings = append(e.findings, types.Finding{Kind: kind, Trouble: trouble, Component: component, Text: fmt.Sprintf(format, args...)})
}

func (e *analysis) found(kind, component string) bool {
	return slices.ContainsFunc(e.findings, func(f types.Finding) bool { return f.Kind == kind && f.Component == component })
}

func (e *analysis) outcome() types.Finding {
	switch e.Status.Status {
	case types.Failed:
		return types.Finding{Kind: types.FindingFailures, Trouble: true, Text: "the topology has failed: " + firstLine(e.Status.Reason)}
	case types.Killed:
		return types.Finding{Kind: types.FindingPaused, Text: "the topology was killed, so nothing is running"}
	}
	return types.Finding{Kind: types.FindingHealthy, Text: "the topology has finished: it has processed all of its input"}
}

func (e *analysis) health() string {
	var input, executed float64
	for _, c := range e.Spec.Spouts {
		input += e.total(c.ID).EmitRate
	}
	var busiest load
	for c := range e.Spec.Components() {
		executed += e.total(c.ID).ExecuteRate
		if l := e.loadOf(c.ID); l.busiest.Busy > busiest.busiest.Busy || busiest.id == "" {
			busiest = l
		}
	}
	switch {
	case len(e.Executors) == 0:
		return "healthy so far: it has only just started"
	case input+executed == 0:
		return "healthy, and idle: the spouts have nothing to emit"
	case busiest.busiest.Seconds == 0:
		return fmt.Sprintf("healthy: %s records a second come in", number(input))
	}
	return fmt.Sprintf("healthy: %s records a second come in, and the busiest component, %s, is busy %s of the time", number(input), busiest.id, percent(busiest.busiest.Busy))
}

// total adds up the rates of a component's tasks.
func (e *analysis) total(component string) (sum metrics.Task) {
	for _, p := range e.Executors[component] {
		sum = plusTasks(sum, p)
	}
	return sum
}

func plusTasks(sum metrics.Task, p metrics.Executor) metrics.Task {
	for _, t := range p.Tasks {
		sum.EmitRate += t.EmitRate
		sum.ExecuteRate += t.ExecuteRate
		sum.AckRate += t.AckRate
		sum.FailRate += t.FailRate
	}
	return sum
}

// downstream lists the bolts that a component's tuples can lead to, the nearest first. If stopAt is not
// nil, the search does not continue past a bolt for which it returns true.
func (e *analysis) downstream(component string, stopAt func(*topology.Component) bool) (bolts []*topology.Component) {
	reached := map[string]bool{}
	for queue := []string{component}; len(queue) > 0; queue = queue[1:] {
		for i := range e.Spec.Bolts {
			b := &e.Spec.Bolts[i]
			if reached[b.ID] || !slices.ContainsFunc(b.Inputs, func(in topology.Input) bool { return in.From == queue[0] }) {
				continue
			}
			reached[b.ID] = true
			bolts = append(bolts, b)
			if stopAt == nil || !stopAt(b) {
				queue = append(queue, b.ID)
			}
		}
	}
	return bolts
}

// greatest returns the first of the items with the greatest measure, or a zero one if there are none.
func greatest[T any](items []T, measure func(T) float64) (best T) {
	if len(items) == 0 {
		return best
	}
	return slices.MaxFunc(items, func(a, b T) int { return cmp.Compare(measure(a), measure(b)) })
}
