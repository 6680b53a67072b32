package exchange

import (
	"testing"
	"time"
)

func TestTheWindowFollowsTheSpeedOfTheBolt(t *testing.T) {
	var g Debloater
	window := LeastWindow
	for _, c := range []struct {
		perByte time.Duration
		want    int
	}{{time.Nanosecond, 128 << 10}, {10 * time.Microsecond, LeastWindow + 5000}, {10 * time.Millisecond, LeastWindow}} {
		for range 400 {
			g.Consumed(window/2, time.Duration(window/2)*c.perByte)
			window = g.Window(window, 128<<10, 4)
		}
		if window < c.want-10 || window > c.want+10 {
			t.Errorf("at %v a byte the window is %d", c.perByte, window)
		}
	}
}
