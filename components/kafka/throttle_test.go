package kafka

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestOverlappingPausesCountOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var pauses throttle
		var elapsed, remaining time.Duration
		now := time.Unix(1e9, 0)
		for _, seconds := range rapid.SliceOf(rapid.IntRange(-10, 5)).Draw(t, "pauses") {
			if pause := time.Duration(seconds) * time.Second; pause > 0 {
				pauses.add(now, pause)
				remaining = max(remaining, pause)
			}
			now = now.Add(time.Second)
			if remaining > 0 {
				remaining -= time.Second
				elapsed += time.Second
			}
			if pauses.elapsed(now) != elapsed || pauses.remaining(now) != remaining {
				t.Fatalf("got %v and %v, not %v and %v", pauses.elapsed(now), pauses.remaining(now), elapsed, remaining)
			}
		}
	})
}
