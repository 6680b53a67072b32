package kafka

import "time"

// quiet decides whether a partition is idle. It takes word from the broker: silence alone may be an outage.
type quiet struct {
	// since is when the partition was first seen to be read to its end, and confirmed when it last was.
	// Both are zero while it is not.
	since, confirmed time.Time
}

// observe takes what a survey that began at a time has found.
func (q *quiet) observe(atEnd bool, at time.Time) {
	switch {
	case !atEnd:
		*q = quiet{}
	case q.since.IsZero() || at.Sub(q.confirmed) > surveyLimit:
		*q = quiet{at, at}
	default:
		q.confirmed = at
	}
}

// idle reports whether the partition is known to have had nothing to read for so long.
func (q *quiet) idle(after time.Duration, now time.Time) bool {
	return !q.since.IsZero() && q.confirmed.Sub(q.since) >= after && now.Sub(q.confirmed) <= surveyLimit
}
