package kafka_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/galestream/gale/components/kafka"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

// aheadSpout is told that its partition 0 is ahead in event time, while the flag is set.
type aheadSpout struct {
	kafka.Spout
	ahead *atomic.Bool
}

type aheadTask struct {
	topology.Task
	ahead *atomic.Bool
}

func (s aheadSpout) OpenSpout(task topology.Task) (topology.Spout, error) {
	return s.Spout.OpenSpout(aheadTask{task, s.ahead})
}

func (t aheadTask) Progress(split string) topology.Progress {
	return topology.Progress{Paced: true, Ahead: t.ahead.Load() && strings.HasSuffix(split, "/0")}
}

func TestAPartitionThatIsAheadWaitsAndIsThenReadInOrder(t *testing.T) {
	to := newTopic(t, 2)
	// This is more than may be set aside, so its fetches are stopped and started again.
	var values []string
	for i := range 100 {
		values = append(values, strings.Repeat(string(rune('a'+i%26)), 300<<10))
	}
	to.write(0, values...)
	var ahead atomic.Bool
	ahead.Store(true)
	d, err := opened(t, func() (*jobtest.SpoutDriver, error) { return jobtest.UseSpout(aheadSpout{to.spout(), &ahead}) })
	check(t, err)
	defer d.Close()
	for range 30 {
		to.write(1, "behind")
		equal(t, to.read(d, 1), []any{"behind"})
	}
	ahead.Store(false)
	if got := to.read(d, len(values)); !slices.EqualFunc(got, values, func(a any, b string) bool { return a == b }) {
		t.Errorf("got %d records, or not in order", len(got))
	}
}
