package kafka_test

import (
	"testing"

	"github.com/galestream/gale/topology"
)

func TestASpoutIsBehindOnlyUntilItHasCaughtUp(t *testing.T) {
	to := newTopic(t, 2)
	to.write(0, "a", "b")
	for _, stopAtEnd := range []bool{false, true} {
		s := to.spout()
		s.StopAtEnd = stopAtEnd
		d := to.open(s)
		spout := d.Instance().(topology.Queuer)
		if stopAtEnd {
			equal(t, spout.Behind(), true)
		}
		to.read(d, 2)
		equal(t, spout.Behind(), false)
	}
}
