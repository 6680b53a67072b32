// Package diagnosis says in plain words what limits or ails a topology. It is pure: figures in, sentences out.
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
	// Status is all that the status call says but for the diagnosis.
	Status types.Topology
	// Figures and Paces are by component.
	Figures map[string]metrics.Component
	Paces   map[string][]metrics.Executor
	// Silent lists the workers that run, but have stopped reporting.
	Silent []Silence
	// Cuts lists the links that stall the topology, or that it is kept away from.
	Cuts []Cut
}

// Silence is how long the worker on a node has not reported.
type Silence struct {
	Node string
	For  time.Duration
}

// Of returns at least one finding, the gravest first. The first is FindingHealthy if the topology has finished, or
// is active and nothing is trouble.
func Of(facts Facts) []types.Finding {
	e := &exam{Facts: facts, ailing: map[string]bool{}}
	if e.Status.Ended() && !e.Status.Draining {
		return []types.Finding{e.outcome()}
	}
	stalled := e.links()
	e.cluster()
	e.deadLetters()
	e.stuck()
	e.failures()
	if !stalled {
		e.checkpoints()
	}
	// The paces of a topology that is not active describe what it has stopped doing.
	if e.Status.Status == types.Active && !stalled {
		e.flow()
		e.eventTime()
	}
	e.stage()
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

// exam is a diagnosis in the making.
type exam struct {
	Facts
	findings []types.Finding
	// ailing holds the components that are stuck or fail nearly everything, which explains any wait for them.
	ailing map[string]bool
}

func (e *exam) trouble(kind, component, format string, args ...any) {
	e.find(true, kind, component, format, args...)
}

func (e *exam) find(trouble bool, kind, component, format string, args ...any) {
	e.findings = append(e.findings, types.Finding{Kind: kind, Trouble: trouble, Component: component, Text: fmt.Sprintf(format, args...)})
}

func (e *exam) found(kind, component string) bool {
	return slices.ContainsFunc(e.findings, func(f types.Finding) bool { return f.Kind == kind && f.Component == component })
}

func (e *exam) outcome() types.Finding {
	switch e.Status.Status {
	case types.Failed:
		return types.Finding{Kind: types.FindingFailures, Trouble: true, Text: "the topology has failed: " + brief(e.Status.Reason)}
	case types.Killed:
		return types.Finding{Kind: types.FindingPaused, Text: "the topology was killed, and nothing runs"}
	}
	return types.Finding{Kind: types.FindingHealthy, Text: "the topology has come to the end of its input"}
}

func (e *exam) cluster() {
	switch {
	case e.Status.Stale && e.Status.Checkpoint != nil:
		e.trouble(types.FindingCluster, "", "this node has no leader, and no checkpoint is committed without one: the work goes on, but its output waits and the last checkpoint ages")
	case e.Status.Stale:
		e.trouble(types.FindingCluster, "", "this node has no leader: the work goes on, but a lost worker cannot be replaced")
	}
	if e.Status.Reason != "" && !e.Status.Ended() {
		e.trouble(types.FindingCluster, "", "the topology lacks workers (%s)", brief(e.Status.Reason))
	}
	for _, s := range e.Silent {
		e.trouble(types.FindingCluster, "", "the worker on %s has not reported for %v: it is frozen, starved of CPU or cut off", s.Node, rounded(s.For))
	}
}

// stage explains a topology that is not active.
func (e *exam) stage() {
	switch s := e.Status; {
	case s.Draining:
		e.find(false, types.FindingPaused, "", "the spouts are paused while the workers finish what is pending")
	case s.Status == types.Inactive:
		e.find(false, types.FindingPaused, "", "the spouts are paused because the topology is deactivated; `gale activate %s` starts them again", s.Name)
	case s.Status != types.Active && s.Reason == "":
		e.find(false, types.FindingCluster, "", "the topology waits for every worker to start, link to the others and open its tasks")
	}
}

func (e *exam) stuck() {
	timeout := time.Duration(e.Spec.Config.MessageTimeout)
	for c := range e.Spec.Components() {
		f := e.Figures[c.ID]
		if f.StuckFor > min(timeout/2, 5*time.Second) {
			effect := "is holding up the tuples behind it"
			if len(c.Inputs) == 0 {
				effect = "can neither replay nor pause meanwhile; Next should return when it has nothing to emit"
			}
			e.ailing[c.ID] = true
			e.trouble(types.FindingStuck, c.ID, "%s has been in one call for %v, and %s", c.ID, rounded(f.StuckFor), effect)
		}
		if f.HeldFor > timeout/2 {
			e.ailing[c.ID] = true
			e.trouble(types.FindingStuck, c.ID, "%s is holding %s without acking, the oldest for %v", c.ID, counted(f.Held, "tuple"), rounded(f.HeldFor))
		}
	}
}

// recentError is longer than the engine waits before it tries anything again.
const recentError = 12 * time.Second

// latestError returns the message of a component's recent error, or "".
func (e *exam) latestError(component string) string {
	for _, err := range e.Status.Errors {
		if err.Component == component && e.Now.Sub(err.Time) < recentError {
			return brief(err.Message)
		}
	}
	return ""
}

func (e *exam) failures() {
	boltsFail := false
	for _, c := range e.Spec.Bolts {
		total, cause := e.total(c.ID), e.latestError(c.ID)
		if cause != "" {
			cause = "; the latest error: " + cause
		}
		switch {
		case e.Figures[c.ID].BackingOff:
			e.trouble(types.FindingFailures, c.ID, "%s is backing off: nearly every tuple fails, which is taken for an outage, so they are retried and not made dead letters%s", c.ID, cause)
		case total.FailRate > 0:
			e.trouble(types.FindingFailures, c.ID, "%s fails %s of its tuples, %s a second%s", c.ID, percent(total.FailRate/max(total.ExecuteRate, total.FailRate)), number(total.FailRate), cause)
		default:
			continue
		}
		boltsFail, e.ailing[c.ID] = true, e.ailing[c.ID] || total.FailRate >= total.ExecuteRate/2
	}
	for _, c := range e.Spec.Spouts {
		switch rate := e.total(c.ID).FailRate; {
		case e.Figures[c.ID].BackingOff:
			e.trouble(types.FindingPaused, c.ID, "%s is backing off: nearly every record fails or times out, which is taken for an outage, so they are retried and not made dead letters", c.ID)
		case rate > 0 && !boltsFail:
			e.trouble(types.FindingFailures, c.ID, "records of %s fail at %s a second though no bolt fails them: they time out, were lost with a worker or a link, or are rejected as input", c.ID, number(rate))
		}
	}
	for _, id := range e.Spec.ComponentIDs() {
		if cause := e.latestError(id); cause != "" && !e.found(types.FindingFailures, id) {
			e.trouble(types.FindingFailures, id, "%s has just had an error: %s", id, cause)
		}
	}
	if cause := e.latestError(""); cause != "" {
		e.trouble(types.FindingCluster, "", "a worker has just had an error: %s", cause)
	}
}

func (e *exam) checkpoints() {
	c := e.Status.Checkpoint
	if c == nil {
		return
	}
	for _, b := range c.Blocked {
		e.trouble(types.FindingCheckpoint, b.Component, "a checkpoint has waited %v for task %d of %s: %s", time.Duration(b.ForMillis)*time.Millisecond, b.Task, b.Component, brief(b.Why))
	}
	interval, timeout := e.Spec.CheckpointEvery()
	age := time.Duration(c.AgeMillis) * time.Millisecond
	// A checkpoint that this run has not timed may be from long before it started.
	if len(c.Blocked) == 0 && !e.Status.Stale && e.Status.Status == types.Active && (c.TookMillis > 0 || c.Aborted > 0) && age > interval+timeout {
		e.trouble(types.FindingCheckpoint, "", "no checkpoint has been committed for %v, though no task holds one up: its barriers, or storing it, take too long", rounded(age))
	}
}

func (e *exam) health() string {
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
	case len(e.Paces) == 0:
		return "healthy so far: it has only just started"
	case input+executed == 0:
		return "healthy, and idle: the spouts have nothing to emit"
	case busiest.busiest.Seconds == 0:
		return fmt.Sprintf("healthy: %s records a second come in", number(input))
	}
	return fmt.Sprintf("healthy: %s records a second come in, and the busiest component, %s, works %s of the time", number(input), busiest.id, percent(busiest.busiest.Busy))
}

// total adds up the rates of a component's tasks.
func (e *exam) total(component string) (sum metrics.Task) {
	for _, p := range e.Paces[component] {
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

// downstream lists the bolts that a component's tuples can lead to, the nearest first. It does not go beyond
// one that ends says so of, unless ends is nil.
func (e *exam) downstream(component string, ends func(*topology.Component) bool) (bolts []*topology.Component) {
	reached := map[string]bool{}
	for queue := []string{component}; len(queue) > 0; queue = queue[1:] {
		for i := range e.Spec.Bolts {
			b := &e.Spec.Bolts[i]
			if reached[b.ID] || !slices.ContainsFunc(b.Inputs, func(in topology.Input) bool { return in.From == queue[0] }) {
				continue
			}
			reached[b.ID], bolts = true, append(bolts, b)
			if ends == nil || !ends(b) {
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
