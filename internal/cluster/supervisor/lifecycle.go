package supervisor

import (
	"time"

	"github.com/galestream/gale/internal/backoff"
)

const (
	// termGrace is how long a worker has between SIGTERM and SIGKILL.
	termGrace = 4 * time.Second
	// A worker reports at least every two seconds. It is killed after silenceLimit without one, or
	// startLimit if it has yet to send its first.
	silenceLimit = 5 * time.Second
	startLimit   = time.Minute

	// stableAfter is how long a worker must live for its earlier failures to be forgotten.
	stableAfter  = 5 * time.Second
	firstRestart = 50 * time.Millisecond
	// A worker that exits by itself will probably do so again; one that was killed will not.
	slowestRestart     = 15 * time.Second
	slowestAfterKilled = 200 * time.Millisecond
)

type action int

const (
	nothing action = iota
	start
	terminate
	kill
	remove
)

type stage int

const (
	absent stage = iota
	launching
	running
	terminated
	killed
)

// lifecycle decides what to do about one worker. It has no clock and touches no process.
type lifecycle struct {
	stage stage
	// since is when the stage began or, while absent, when the worker may next start.
	since time.Time
	// lastReport is the time of the last report, or zero before the first.
	lastReport time.Time
	failures   int
}

// next returns what to do now and, if that is nothing, when to ask again, or zero if only an event can change the answer.
func (l *lifecycle) next(wanted bool, now time.Time) (action, time.Time) {
	after := func(deadline time.Time, a action) (action, time.Time) {
		if now.Before(deadline) {
			return nothing, deadline
		}
		return a, time.Time{}
	}
	switch {
	case l.stage == absent && wanted:
		return after(l.since, start)
	case l.stage == absent:
		return remove, time.Time{}
	case l.stage == running && !wanted:
		return terminate, time.Time{}
	case l.stage == running && l.lastReport.IsZero():
		return after(l.since.Add(startLimit), kill)
	case l.stage == running:
		return after(l.lastReport.Add(silenceLimit), kill)
	case l.stage == terminated:
		return after(l.since.Add(termGrace), kill)
	}
	return nothing, time.Time{}
}

func (l *lifecycle) enter(s stage, now time.Time) {
	l.stage, l.since = s, now
	if s == launching {
		l.lastReport = time.Time{}
	}
}

// ended follows the exit of the process, or a failure to launch it.
func (l *lifecycle) ended(wasKilled bool, now time.Time) {
	if l.stage == running && now.Sub(l.since) >= stableAfter {
		l.failures = 0
	}
	var delay time.Duration
	if limit := slowestRestart; l.failures > 0 {
		if wasKilled && !l.lastReport.IsZero() {
			limit = slowestAfterKilled
		}
		delay = backoff.Delay(l.failures, firstRestart, limit)
	}
	l.failures++
	l.stage, l.since = absent, now.Add(delay)
}

// resetSilence restarts the wait for a report, after a time in which the supervisor itself was frozen.
func (l *lifecycle) resetSilence(now time.Time) {
	if !l.lastReport.IsZero() {
		l.lastReport = now
	}
}
