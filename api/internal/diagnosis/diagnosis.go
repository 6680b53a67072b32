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
	// The rates of a topology that is not active are left over from when it was.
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

func (e *analysis) cluster() {
	switch {
	case e.Status.Stale && e.Status.Checkpoint != nil:
		e.trouble(types.FindingCluster, "", "this node has no leader, so no checkpoint can be committed: processing continues, but output is held back until there is one; see `gale nodes`")
	case e.Status.Stale:
		e.trouble(types.FindingCluster, "", "this node has no leader: processing continues, but a lost worker cannot be replaced until there is one; see `gale nodes`")
	}
	if e.Status.Reason != "" && !e.Status.Ended() {
		e.trouble(types.FindingCluster, "", "the topology does not have all of its workers (%s)", firstLine(e.Status.Reason))
	}
	for _, s := range e.Silent {
		e.trouble(types.FindingCluster, "", "the worker on %s has not reported for %v: it is frozen, short of CPU, or unreachable", s.Node, rounded(s.For))
	}
}

// stage explains a topology that is not active.
func (e *analysis) stage() {
	switch s := e.Status; {
	case s.Draining:
		e.find(false, types.FindingPaused, "", "the spouts are paused while the workers finish what is pending")
	case s.Status == types.Inactive:
		e.find(false, types.FindingPaused, "", "the spouts are paused because the topology is deactivated; `gale activate %s` starts them again", s.Name)
	case s.Status != types.Active && s.Reason == "":
		e.find(false, types.FindingCluster, "", "the topology is waiting for every worker to start, connect to the others and open its tasks")
	}
}

func (e *analysis) stuck() {
	timeout := time.Duration(e.Spec.Config.MessageTimeout)
	for c := range e.Spec.Components() {
		f := e.Components[c.ID]
		if f.StuckFor > min(timeout/2, 5*time.Second) {
			effect := "the tuples behind it are waiting; `gale profile` with `--kind goroutine` shows where it is stuck"
			if len(c.Inputs) == 0 {
				effect = "cannot replay records or pause until it returns; make Next return when it has nothing to emit"
			}
			e.faulty[c.ID] = true
			e.trouble(types.FindingStuck, c.ID, "%s has been in one call for %v, and %s", c.ID, rounded(f.StuckFor), effect)
		}
		if f.HeldFor > timeout/2 {
			e.faulty[c.ID] = true
			e.trouble(types.FindingStuck, c.ID, "%s is holding %s without acking, the oldest for %v", c.ID, counted(f.Held, "tuple"), rounded(f.HeldFor))
		}
	}
}

// recentError is longer than the engine waits before it tries anything again.
const recentError = 12 * time.Second

// latestError returns the message of a component's recent error, or "".
func (e *analysis) latestError(component string) string {
	for _, err := range e.Status.Errors {
		if err.Component == component && e.Now.Sub(err.Time) < recentError {
			return firstLine(err.Message)
		}
	}
	return ""
}

func (e *analysis) failures() {
	boltsFail := false
	for _, c := range e.Spec.Bolts {
		total, cause := e.total(c.ID), e.latestError(c.ID)
		if cause != "" {
			cause = "; the latest error: " + cause
		}
		switch {
		case e.Components[c.ID].BackingOff:
			e.trouble(types.FindingFailures, c.ID, "%s is backing off: nearly every tuple fails, which looks like an outage, so they are retried and do not become dead letters%s", c.ID, cause)
		case total.FailRate > 0:
			e.trouble(types.FindingFailures, c.ID, "%s fails %s of its tuples, %s a second%s", c.ID, percent(total.FailRate/max(total.ExecuteRate, total.FailRate)), number(total.FailRate), cause)
		default:
			continue
		}
		boltsFail = true
		if total.FailRate >= total.ExecuteRate/2 {
			e.faulty[c.ID] = true
		}
	}
	for _, c := range e.Spec.Spouts {
		switch rate := e.total(c.ID).FailRate; {
		case e.Components[c.ID].BackingOff:
			e.trouble(types.FindingPaused, c.ID, "%s is backing off: nearly every record fails or times out, which looks like an outage, so they are retried and do not become dead letters", c.ID)
		case rate > 0 && !boltsFail:
			e.trouble(types.FindingFailures, c.ID, "records of %s fail at %s a second, but no bolt reports a failure: they timed out, were lost with a worker or a link, or were rejected as bad input", c.ID, number(rate))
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

func (e *analysis) checkpoints() {
	c := e.Status.Checkpoint
	if c == nil {
		return
	}
	for _, b := range c.Blocked {
		e.trouble(types.FindingCheckpoint, b.Component, "a checkpoint has waited %v for task %d of %s: %s", time.Duration(b.ForMillis)*time.Millisecond, b.Task, b.Component, firstLine(b.Why))
	}
	interval, timeout := e.Spec.CheckpointEvery()
	age := time.Duration(c.AgeMillis) * time.Millisecond
	// Until this run has tried a checkpoint, the last one may be old only because the topology was stopped.
	if len(c.Blocked) == 0 && !e.Status.Stale && e.Status.Status == types.Active && (c.TookMillis > 0 || c.Aborted > 0) && age > interval+timeout {
		e.trouble(types.FindingCheckpoint, "", "no checkpoint has been committed for %v, though no task is blocking one: either the barriers are slow to pass through the topology, or the state is slow to store", rounded(age))
	}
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
