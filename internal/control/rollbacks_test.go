package control

import (
	"testing"
	"time"

	"github.com/galestream/gale/topology"
)

func TestOnlyAFaultThatKeepsComingBackEndsATopology(t *testing.T) {
	config := topology.Config{MessageTimeout: topology.Duration(time.Second)}
	for _, c := range []struct {
		penalty Penalty
		between time.Duration
		want    int
	}{{PoisonRecord, time.Second, 3}, {FailingBolt, time.Second, 15}, {Transient, time.Second, 100}, {PoisonRecord, time.Minute, 100}} {
		var r Rollbacks
		now := time.Unix(0, 0)
		for r.Count < 100 && r.Add(Rollback{Penalty: c.penalty}, now) == nil {
			now = now.Add(c.between)
			r.Committed(config, now)
		}
		if delayed := r.Delay() > 0; r.Count != c.want || delayed != (c.penalty == FailingBolt) {
			t.Errorf("%+v: got %+v, with a delay of %v", c, r, r.Delay())
		}
	}
}
