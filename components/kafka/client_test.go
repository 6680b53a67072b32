package kafka_test

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

// silentBroker returns an address that takes connections and answers nothing, as a frozen broker does.
func silentBroker(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

func TestSilentBrokersInTheListDoNotKeepATaskFromOpening(t *testing.T) {
	to := newTopic(t, 1)
	to.write(0, "a")
	s := to.spout()
	s.Brokers = []string{silentBroker(t), silentBroker(t), to.Addr}
	// A client begins with a random one of them.
	for range 2 {
		d, err := jobtest.UseSpout(s)
		check(t, err)
		equal(t, to.read(d, 1), []any{"a"})
		check(t, d.Close())
	}
}

// stoppable is a task that is told to stop along with others, as those of one executor are.
type stoppable struct {
	topology.Task
	ctx context.Context
}

func (s stoppable) Context() context.Context { return s.ctx }

func TestTheLastCommitsOfAnExecutorShareOneWaitForFrozenBrokers(t *testing.T) {
	to, c := newReplicatedTopic(t, spread[:1])
	to.write(0, "a")
	s := to.spout()
	s.Group = to.name
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var tasks []*jobtest.SpoutDriver
	for range 4 {
		d, err := opened(t, func() (*jobtest.SpoutDriver, error) {
			return jobtest.Spout(func(task topology.Task) (topology.Spout, error) { return s.OpenSpout(stoppable{task, ctx}) }, jobtest.Fields("value", "key"))
		})
		check(t, err)
		to.read(d, 1)
		tasks = append(tasks, d)
	}
	for _, b := range c.Brokers {
		b.Freeze()
	}
	for _, d := range tasks {
		check(t, d.AckAll())
		_, err := d.SavePositions()
		check(t, err)
	}
	stop()
	stopped := time.Now()
	for _, d := range tasks {
		if d.Close() == nil {
			t.Error("a commit that failed was not reported")
		}
	}
	// They take 2 s together, and would take 3 s each.
	if took := time.Since(stopped); took > 10*time.Second {
		t.Errorf("the tasks took %v to stop", took)
	}
}
