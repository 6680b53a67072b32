package local

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/watch"
	"github.com/galestream/gale/topology"
)

// cluster stands in for the control plane of a topology with one worker.
type cluster struct {
	id      control.Identity
	log     *slog.Logger
	changed watch.Signal

	mu        sync.Mutex
	orders    control.Orders
	store     *store
	rollbacks control.Rollbacks
	// before holds the counts that the tasks of this epoch add to.
	before, atCheckpoint metrics.Totals
	result               Result
	failure              error
	// letterDir is Options.DeadLetterDir.
	letterDir string
}

func newCluster(spec *topology.Spec, store *store, options Options) *cluster {
	spec = spec.Clone()
	spec.Workers = 1
	if spec.Ackers() > 0 {
		spec.Config.Ackers = new(1)
	}
	id := control.Identity{Topology: store.Run, Worker: 1, Incarnation: 1}
	self := control.Peer{ID: id.Worker, Incarnation: id.Incarnation}
	for _, e := range spec.Executors() {
		self.Executors = append(self.Executors, e.ID)
	}
	return &cluster{id: id, log: options.Log, letterDir: options.DeadLetterDir, store: store, orders: control.Orders{
		Index: 1, Spec: spec, Mode: control.Run, Epoch: 1, Generation: 1, Workers: []control.Peer{self},
		Checkpoint: store.Checkpoint, Resumes: store.dir != "" && spec.Checkpoints(), Volatile: store.dir == "",
		Agreed: control.KeysOf(store.Agreed),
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
		c.result.Counts = c.before.Plus(r.Ended.Counts)
		c.store.Checkpoint = c.store.Checkpoint.Drained()
		c.end(c.store.save())
	case r.Fail != nil:
		c.end(errors.New(r.Fail.Reason))
	case r.Rollback != nil && r.Rollback.Epoch == c.orders.Epoch:
		c.rollBack(*r.Rollback)
	case r.Agree != nil:
		if _, agreed := c.store.Agreed[r.Agree.Component][r.Agree.Key]; !agreed {
			add(&c.store.Agreed, r.Agree.Component, map[string]string{r.Agree.Key: r.Agree.Value})
			c.check(c.store.save())
		}
		return control.Reply{Value: c.store.Agreed[r.Agree.Component][r.Agree.Key]}, nil
	case r.Resume != nil:
		return control.Reply{Positions: maps.Clone(c.store.Positions[r.Resume.Component])}, nil
	case r.Save != nil:
		add(&c.store.Positions, r.Save.Component, r.Save.Positions)
		c.check(c.store.save())
	case r.Commit != nil && r.Commit.Epoch != c.orders.Epoch:
		return control.Reply{Error: "the topology has gone back to an earlier checkpoint", Code: control.StaleEpoch}, nil
	case r.Commit != nil:
		c.check(c.commit(r.Commit))
	case r.Bury != nil && r.Bury.StandsIn(c.orders.Epoch) && !slices.Contains(c.store.Refused, r.Bury.Batch.Key):
		c.check(c.buryNow(r.Bury))
	}
	return control.Reply{Fenced: c.failure != nil}, nil
}

func add(table *manifest.ByComponent, component string, values map[string]string) {
	all := control.Commit{Positions: *table}
	all.AddPositions(component, values)
	*table = all.Positions
}

// check ends the run after a failure to store something.
func (c *cluster) check(err error) {
	if err != nil {
		c.end(fmt.Errorf("cannot store the run's state: %w", err))
	}
}

func (c *cluster) commit(commit *control.Commit) error {
	for _, batch := range commit.Letters {
		data, err := c.store.get(batch.Blob)
		if err != nil {
			return err
		}
		letters, err := control.DecodeLetters(data)
		if err != nil {
			return err
		}
		if err := c.bury(batch.Source, letters); err != nil {
			return err
		}
	}
	for spout, positions := range commit.Positions {
		add(&c.store.Positions, spout, positions)
	}
	c.rollbacks.Committed(c.orders.Spec.Config, time.Now())
	c.atCheckpoint = c.before.Plus(commit.Checkpoint.Counts)
	return c.store.commit(commit, time.Now())
}

func (c *cluster) rollBack(why control.Rollback) {
	if err := c.rollbacks.Add(why, time.Now()); err != nil {
		c.end(err)
		return
	}
	c.log.Warn("going back to the last checkpoint", "cause", why.Reason)
	c.orders.Epoch++
	c.orders.Restarted, c.orders.Agreed = true, control.KeysOf(c.store.Agreed)
	c.orders.StartDelay, c.orders.Checkpoint, c.before = c.rollbacks.Delay(), c.store.Checkpoint, c.atCheckpoint
	c.check(c.store.removeUncommitted())
	c.publish()
}

func (c *cluster) Store(_ context.Context, data []byte) (string, error) {
	return c.store.put(data, time.Now())
}

func (c *cluster) Fetch(_ context.Context, name string) ([]byte, error) { return c.store.get(name) }

func (c *cluster) Report(_ context.Context, report control.Report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.orders.Workers != nil && report.Epoch == c.orders.Epoch {
		c.result.Counts = c.before.Plus(report.Totals())
	}
	c.result.Errors = nil
	for _, e := range report.Errors {
		c.result.Errors = append(c.result.Errors, e.Component+": "+e.Message)
	}
}

func (*cluster) Letters(context.Context, control.LetterBatch) ([]control.Letter, error) {
	return nil, errors.New("a local run stores no dead letters to replay")
}
