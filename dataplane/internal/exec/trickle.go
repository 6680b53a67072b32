package exec

import (
	"time"

	"github.com/galestream/gale/dataplane/internal/system"
)

// trickle tells whether it pays to send a spout's records on the beat. They must come in bursts that are close together.
//
// Nor may they come more slowly for it, as they do from a source that waits for the acks or the results of earlier ones.
// Nothing else shows that, so each spell on the beat follows a trial without it, and ends early if it falls behind that.
type trickle struct {
	last time.Time
	// rate is a moving average of the bursts in a beat.
	rate float64

	// The spell, or else the trial, began at since, and has had so many records.
	inSpell bool
	since   time.Time
	records uint64
	// trialPace is the records in a second of the last trial. No spell begins before barredUntil.
	trialPace   float64
	barredUntil time.Time
}

const (
	// denseFrom is the rate from which a beat gathers enough.
	denseFrom = 1.5
	// trickleBeats is about how many beats the average covers.
	trickleBeats = 8

	trialTime = 20 * system.Beat
	spellTime = 40 * trialTime
)

func (t *trickle) burst(records uint64, now time.Time) {
	t.rate = t.rateAt(now) + 1.0/trickleBeats
	t.last = now
	t.records += records
	elapsed := now.Sub(t.since)
	if elapsed < trialTime {
		return
	}
	switch pace := float64(t.records) / elapsed.Seconds(); {
	case !t.inSpell:
		t.trialPace = pace
		t.begin(t.dense(now) && !now.Before(t.barredUntil), now)
	case elapsed >= spellTime:
		t.begin(false, now)
	case pace < t.trialPace/2:
		t.barredUntil = now.Add(spellTime)
		t.begin(false, now)
	}
}

func (t *trickle) begin(spell bool, now time.Time) { t.inSpell, t.since, t.records = spell, now, 0 }

func (t *trickle) rateAt(now time.Time) float64 {
	return t.rate * max(0, 1-float64(now.Sub(t.last))/float64(trickleBeats*system.Beat))
}

func (t *trickle) dense(now time.Time) bool { return t.rateAt(now) >= denseFrom }

func (t *trickle) onBeat(now time.Time) bool { return t.inSpell && t.dense(now) }
