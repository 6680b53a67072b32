package kafka

import "time"

// idleDetector decides whether a partition is idle. That needs a recent answer from the broker, since a lack of records
// may be an outage.
type idleDetector struct {
	// since is when the partition was first seen to be read to its end, and confirmed when it last was.
	// Both are zero while it is not.
	since, confirmed time.Time
}

// observe takes the result of a poll that began at a time.
func (q *idleDetector) observe(atEnd bool, at time.Time) {
	switch {
	case !atEnd:
		*q = idleDetector{}
	case q.since.IsZero() || at.Sub(q.confirmed) > pollTimeout:
		*q = idleDetector{at, at}
	default:
		q.confirmed = at
	}
}

// idle reports whether the partition is known to have had nothing to read for so long.
func (q *idleDetector) idle(after time.Duration, now time.Time) bool {
	return !q.since.IsZero() && q.confirmed.Sub(q.since) >= after && now.Sub(q.confirmed) <= pollTimeout
}
