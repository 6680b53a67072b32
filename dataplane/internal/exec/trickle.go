package exec

import (
	"time"

	"github.com/galestream/gale/dataplane/internal/system"
)

// trickle tells whether a spout's records come in bursts so close together that it pays to send them on the beat.
//
// It must not hear of a burst that an ack may have caused. Such a spout waits for its own records, so holding those back
// would only slow it down.
type trickle struct {
	last time.Time
	// rate is a moving average of the bursts in a beat.
	rate float64
}

const (
	// denseFrom is the rate from which a beat gathers enough.
	denseFrom = 1.5
	// trickleBeats is about how many beats the average covers.
	trickleBeats = 8
)

func (t *trickle) burst(now time.Time) {
	t.rate = t.rateAt(now) + 1.0/trickleBeats
	t.last = now
}

func (t *trickle) rateAt(now time.Time) float64 {
	return t.rate * max(0, 1-float64(now.Sub(t.last))/float64(trickleBeats*system.Beat))
}

func (t *trickle) dense(now time.Time) bool { return t.rateAt(now) >= denseFrom }
