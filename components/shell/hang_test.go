package shell

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestPatienceEndsSoonForAnIdleChildAndLateForABusyOrStartingOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		timeout := time.Duration(rapid.IntRange(1, 60).Draw(t, "seconds")) * time.Second
		step := min(timeout/4, time.Second)
		busyFor := time.Duration(rapid.IntRange(0, 12).Draw(t, "timeouts of work")) * timeout
		starting := rapid.Bool().Draw(t, "starting")
		var now time.Duration
		p := hangDetector{timeout: timeout, cpu: func() time.Duration { return min(now, busyFor)/4 + now/100 }}
		var err error
		for err == nil {
			now += step
			err = p.wait(step, starting)
		}
		earliest, latest := min(max(timeout, busyFor), maxTimeouts*timeout), min(busyFor+timeout+2*step, maxTimeouts*timeout)
		if starting {
			earliest, latest = maxTimeouts*timeout, maxTimeouts*timeout
		}
		if now < earliest || now > latest+step || strings.Contains(err.Error(), "did not start") != starting {
			t.Fatalf("after %v, and not from %v to %v: %v", now, earliest, latest, err)
		}
	})
}
