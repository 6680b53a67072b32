package watermark

import "slices"

// leadSteps is how many parts of its limit a Lead tells apart.
const leadSteps = 16

// Lead measures how much a source has emitted beyond the event time of the slowest. That is about what the bolts
// must keep until the slowest catches up. Unlike a span of event time, one limit on it suits dense and sparse data alike.
type Lead struct {
	// emitted is the source's total, and passed the part of it that the slowest has caught up with.
	emitted, passed int64
	// steps divides the rest. Both times and totals rise.
	steps []step
}

// step says that the source had come no further than a time when it had emitted some total.
type step struct{ time, emitted int64 }

// Add counts a record.
func (l *Lead) Add(cost int64) { l.emitted += cost }

// Emitted returns the total.
func (l *Lead) Emitted() int64 { return l.emitted }

// Over reports whether the lead has reached a limit, given the times that the source and the slowest are at. It never
// has if the source is not ahead, so the slowest of any sources can always go on.
func (l *Lead) Over(limit, at, slowest int64) bool {
	l.note(limit, at)
	caughtUp := 0
	for ; caughtUp < len(l.steps) && l.steps[caughtUp].time <= slowest; caughtUp++ {
		l.passed = l.steps[caughtUp].emitted
	}
	l.steps = slices.Delete(l.steps, 0, caughtUp)
	return l.emitted-l.passed >= limit
}

// note ends the steps with the present one. Merging steps can only overstate the lead.
func (l *Lead) note(limit, at int64) {
	n := len(l.steps)
	for n > 0 && l.steps[n-1].time >= at {
		n--
	}
	if n > 2*leadSteps || n > 1 && l.emitted-l.steps[n-2].emitted < limit/leadSteps {
		n--
	}
	l.steps = append(l.steps[:n], step{at, l.emitted})
}
