package exec

import (
	"testing"
	"time"

	"github.com/galestream/gale/dataplane/internal/system"
)

func TestOnlySeveralBurstsInABeatAreDense(t *testing.T) {
	for gap, want := range map[time.Duration]bool{
		system.Beat / 100: true, system.Beat / 2: true, system.Beat: false, 3 * system.Beat: false, time.Hour: false,
	} {
		var k trickle
		now := time.Unix(1e9, 0)
		for i := range 100 {
			now = now.Add(gap)
			k.burst(now)
			if i < 5 && k.dense(now) {
				t.Errorf("%d bursts, %v apart, are dense", i+1, gap)
			}
		}
		if k.dense(now) != want || k.dense(now.Add(trickleBeats*system.Beat)) {
			t.Errorf("bursts that are %v apart have the rate %v", gap, k.rate)
		}
	}
}
