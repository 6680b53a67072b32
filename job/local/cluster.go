package local

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/watch"
	"github.com/galestream/gale/topology"
)

// cluster stands in for the control plane of a topology with one worker.
type cluster struct {
	id      control.Identity
	log     *slog.Logger
	changed watch.Signal

	mu       sync.Mutex
	orders   control.Orders
	agreed   map[[2]string]string
	restarts control.Restarts
	result   Result
	failure  error
}

func newCluster(spec *topology.Spec, log *slog.Logger) *cluster {
	spec = spec.Clone()
	if spec.Workers = 1; spec.Ackers() > 0 {
		spec.Config.Ackers = new(1)
	}
	id := control.Identity{Topology: spec.Name + "-" + strings.ToLower(rand.Text()[:10]), Worker: 1, Incarnation: 1}
	self := control.Peer{ID: id.Worker, Incarnation: id.Incarnation}
	for _, e := range spec.Executors() {
		self.Executors = append(self.Executors, e.ID)
	}
	return &cluster{id: id, log: log, agreed: map[[2]string]string{}, orders: control.Orders{
		Index: 1, Spec: spec, Mode: control.Run, Epoch: 1, Generation: 1, Workers: []control.Peer{self},
	}}
}

// publish needs the lock.
func (c *cluster) publish() {
	c.orders.Index++
	c.orders.Generation++
	c.changed.Notify()
}

func (c *cluster) end(failure error) {
	c.orders.Workers, c.failure = nil, failure
	c.publish()
}

func (c *cluster) drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.orders.Mode = control.Drain
	c.publish()
}

func (c *cluster) outcome() (result Result, over bool, failure error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.result, c.orders.Workers == nil, c.failure
}

func (c *cluster) Orders(ctx context.Context, after uint64) (control.Orders, error) {
	for {
		changed := c.changed.Changed()
		c.mu.Lock()
		orders := c.orders
		c.mu.Unlock()
		if orders.Index > after {
			return orders, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return orders, ctx.Err()
		}
	}
}

func (c *cluster) Commit(_ context.Context, r control.Request) (control.Reply, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case r.Register != nil:
		return control.Reply{Index: 1}, nil
	case c.orders.Workers == nil:
		return control.Reply{Fenced: true}, nil
	case r.Ended != nil && r.Ended.Generation == c.orders.Generation:
		c.result.Counts = r.Ended.Counts
		c.end(nil)
	case r.Fail != nil:
		c.end(errors.New(r.Fail.Reason))
	case r.Restart != nil && r.Restart.Epoch == c.orders.Epoch:
		c.restart(*r.Restart)
	case r.Agree != nil:
		key := [2]string{r.Agree.Component, r.Agree.Key}
		if _, agreed := c.agreed[key]; !agreed {
			c.agreed[key] = r.Agree.Value
		}
		return control.Reply{Value: c.agreed[key]}, nil
	case r.Bury != nil && r.Bury.Epoch == c.orders.Epoch:
		c.bury(r.Bury)
	}
	return control.Reply{}, nil
}

func (c *cluster) restart(why control.Restart) {
	if err := c.restarts.Add(why, c.orders.Spec.Config, time.Now()); err != nil {
		c.end(err)
		return
	}
	c.log.Warn("starting again from the beginning, to keep the totals exact", "cause", why.Reason)
	c.orders.Epoch++
	c.orders.StartDelay, c.result.DeadLetters, c.result.Dead = c.restarts.Delay(), nil, 0
	c.publish()
}

func (c *cluster) bury(b *control.Bury) {
	for _, l := range b.Letters {
		letter := DeadLetter{Spout: b.Batch.Spout, Values: l.ByField(), Bolt: l.Bolt, Error: l.Error}
		c.log.Error("dead letter", "spout", letter.Spout, "values", letter.Values, "bolt", l.Bolt, "error", l.Error)
		if c.result.Dead++; len(c.result.DeadLetters) < MaxDeadLetters {
			c.result.DeadLetters = append(c.result.DeadLetters, letter)
		}
	}
}

func (c *cluster) Report(_ context.Context, report control.Report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.orders.Workers != nil {
		c.result.Counts = report.Totals()
	}
	c.result.Errors = nil
	for _, e := range report.Errors {
		c.result.Errors = append(c.result.Errors, e.Component+": "+e.Message)
	}
}

func (*cluster) Letters(context.Context, control.LetterBatch) ([]control.Letter, error) {
	return nil, errors.New("a local run stores no dead letters to replay")
}
