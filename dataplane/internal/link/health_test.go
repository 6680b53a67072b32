package link

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

// simulated is one end of a link.
type simulated struct {
	health
	paused               time.Duration
	received, peerCutOff bool
}

// beat lets checkEvery pass for an end that may be paused, and whose pings may be lost.
func (e *simulated) beat(peer *simulated, paused, lost bool) {
	if paused {
		e.paused += checkEvery
		return
	}
	ping := e.check(checkEvery+e.paused, e.received, e.peerCutOff)
	e.received, e.paused = false, 0
	if ping && !lost {
		peer.received, peer.peerCutOff = true, e.cutOff()
	}
}

func TestBothEndsLearnOfACutInEitherDirection(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := new(simulated), new(simulated)
		run := func(d time.Duration, there, back bool) {
			for range d / checkEvery {
				a.beat(b, false, there)
				b.beat(a, false, back)
			}
		}
		run(time.Duration(rapid.IntRange(0, 5).Draw(t, "beats"))*checkEvery, false, false)
		lost := rapid.SampledFrom([][2]bool{{true, true}, {true, false}, {false, true}}).Draw(t, "lost")
		run(6*time.Second, lost[0], lost[1])
		if max(a.failing, b.failing) < 5*time.Second || min(a.failing, b.failing) < 3*time.Second || b.cutOff() != lost[0] || a.cutOff() != lost[1] {
			t.Fatalf("during the cut: %+v and %+v", a, b)
		}
		run(2*time.Second, false, false)
		if a.inOutage() || b.inOutage() {
			t.Fatalf("after the healing: %+v and %+v", a, b)
		}
	})
}

func TestAWorkerThatFreezesReportsNoOutage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		steady, freezing := new(simulated), new(simulated)
		for range 20 {
			paused := rapid.Bool().Draw(t, "paused")
			for range rapid.OneOf(rapid.IntRange(1, 4), rapid.IntRange(1, 20)).Draw(t, "beats") {
				steady.beat(freezing, false, false)
				freezing.beat(steady, paused, false)
				if steady.inOutage() && freezing.inOutage() {
					t.Fatalf("both report an outage: %+v and %+v", steady, freezing)
				}
			}
		}
	})
}
