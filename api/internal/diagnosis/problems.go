package diagnosis

import (
	"time"

	"github.com/galestream/gale/api/types"
)

// Cut is a link that does not work.
type Cut struct {
	// Link names its two ends, and Why describes the failure.
	Link, Why string
	// Stalls says that the topology still has a worker that needs the link. For is how long that has lasted, if it is known.
	Stalls bool
	For    time.Duration
	// Evicted says that the worker is due to move.
	Evicted bool
}

// links reports whether a cut stalls the topology, which explains every wait in it.
func (e *analysis) links() (stalled bool) {
	for _, c := range e.Cuts {
		stalled = stalled || c.Stalls
		switch {
		case !c.Stalls:
			e.find(false, types.FindingCluster, "", "%s is cut (%s), so workers are kept on one side of it until it works again", c.Link, firstLine(c.Why))
		case c.Evicted:
			e.trouble(types.FindingCluster, "", "%s is cut (%s); the worker at one end will be moved as soon as another node has a free slot", c.Link, firstLine(c.Why))
		default:
			e.trouble(types.FindingCluster, "", "%s has been cut for %v, though both workers are running (%s); if that continues, one of them will be moved", c.Link, rounded(c.For), firstLine(c.Why))
		}
	}
	return stalled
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

// How full the store of dead letters must be to get a remark, and to count as trouble.
const (
	notableLetters  = 0.1
	alarmingLetters = 0.5
)

// deadLetters warns that the store is filling up, long before a full store blocks the topology.
func (e *analysis) deadLetters() {
	store := e.Status.LetterStore
	if store == nil || store.Full < notableLetters {
		return
	}
	letters := counted(e.Status.DeadLetters, "dead letter")
	const advice = "replay or discard them with `gale dead-letters %s`"
	if store.Full >= 1 {
		e.trouble(types.FindingDeadLetters, "", "the dead-letter store is full, with %s, so the next record that fails will block the topology; "+advice, letters, e.Status.Name)
		return
	}
	e.find(store.Full >= alarmingLetters, types.FindingDeadLetters, "",
		"%s fill %s of their store, and the topology will be blocked when it is full; "+advice, letters, percent(store.Full), e.Status.Name)
}

func (e *analysis) stuck() {
	timeout := time.Duration(e.Spec.Config.MessageTimeout)
	for c := range e.Spec.Components() {
		f := e.Components[c.ID]
		if f.StuckFor > min(timeout/2, 5*time.Second) {
			effect := "the tuples behind it are waiting; `gale profile` with `--kind goroutine` shows where it is stuck"
			if len(c.Inputs) == 0 {
				effect = "cannot replay records or pause until it returns; make Next return when it has nothing to emit"
			} else if cause := e.latestError(c.ID); cause != "" {
				effect = "the tuples behind it are waiting; the latest error: " + cause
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
