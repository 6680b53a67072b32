package control

import (
	"testing"
	"time"

	"github.com/galestream/gale/topology"
)

func TestRestartsEndOnlyWhenTheTopologyIsToBlame(t *testing.T) {
	const never = 1000
	for _, c := range []struct {
		blame    Blame
		running  time.Duration
		restarts int
		atLeast  time.Duration
	}{
		{Bystander, 0, never, 0},
		{Culprit, 0, 3, 0},
		{Culprit, time.Hour, 3, 0},
		{Suspect, 0, 15, time.Minute},
		{Suspect, 35 * time.Second, 15, 0},
		{Suspect, time.Hour, never, 0},
	} {
		var r Restarts
		start := time.Unix(1e9, 0)
		now, config := start, topology.Config{MessageTimeout: topology.Duration(30 * time.Second)}
		for r.Count < never && r.Add(Restart{Blame: c.blame}, config, now) == nil {
			now = now.Add(time.Duration(r.Delay()) + c.running)
		}
		if r.Count != c.restarts || now.Sub(start) < c.atLeast {
			t.Errorf("%+v: %d restarts in %v", c, r.Count, now.Sub(start))
		}
	}
}
