package kafka

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/components/internal/retry"
	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/topology"
)

// renewEvery is less than the least offsets.retention.minutes, so the marker of a quiet task never expires.
const renewEvery = 30 * time.Second

// committer is the sink.Transactional of one task.
type committer struct {
	settings Bolt
	task     topology.Task
	to       *destination
	policy   sink.Policy
	// lastStored is the origin of the last tuple in the data for the next checkpoint.
	lastStored sink.Origin
	// unpublished counts the batches that the task has begun, and not yet published.
	unpublished atomic.Int64
	// finished says that its input has ended.
	finished atomic.Bool

	// mu lets one transaction run at a time.
	mu  sync.Mutex
	own *transactor
}

// finisher is a committer's bolt.
type finisher struct {
	topology.Bolt
	topology.Committer
	c *committer
}

func (f finisher) Close() error { return f.c.Close() }

// Finish tells the end of the input from a kill, after which a resume needs the marker.
func (f finisher) Finish(topology.Output) error {
	f.c.finished.Store(!f.c.task.Watermark().Before(topology.EndOfTime))
	return nil
}

func openCommitter(settings Bolt, task topology.Task, to *destination) (topology.Bolt, error) {
	c := &committer{settings: settings, task: task, to: to, policy: sink.Policy{Now: task.Now}}
	c.own = newTransactor(transactionalID(task.Run(), task.Component(), task.Index()), to)
	if err := c.renew(task.Context()); topology.IsFatal(err) {
		return nil, err
	} else if err != nil {
		return nil, to.cannotOpen(task, err)
	}
	task.Go(func() error {
		for retry.Sleep(task.Context(), renewEvery) {
			if err := c.renew(task.Context()); task.Context().Err() == nil {
				task.Report(to.classify(err))
			}
		}
		return nil
	})
	bolt := sink.NewWriteAhead(c)
	return finisher{bolt, bolt.(topology.Committer), c}, nil
}

func transactionalID(run, component string, index int) string {
	return fmt.Sprintf("gale-%s-%s-%d", run, component, index)
}

// renew writes the task's marker again, or for the first time.
func (c *committer) renew(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	err := c.own.open(ctx)
	if err == nil {
		err = c.own.commitMarker(ctx, c.own.marker)
	}
	if err != nil {
		c.own.disconnect()
	}
	return err
}

// Store encodes the tuple only to fail a bad one now, and not at the commit.
func (c *committer) Store(data []byte, in topology.Tuple) ([]byte, error) {
	if _, err := c.to.admit(c.settings, in); err != nil {
		return nil, err
	}
	if data == nil {
		c.unpublished.Add(1)
	} else if c.lastStored.Is(in) {
		return appendTuple(data, nil, in), nil
	}
	c.lastStored = sink.OriginOf(in)
	return appendTuple(data, &origin{c.lastStored, c.settings.Topic, c.settings.Key, c.settings.Value, *c.own.series.Load()}, in), nil
}

func (c *committer) Commit(ctx context.Context, stored topology.Batch) error {
	if stored.Published {
		return nil
	}
	l, err := load(stored.Data)
	if err != nil {
		return topology.Fatal(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	p := &publication{committer: c, transactor: c.own, stored: stored, batch: &l, id: batchID{stored.Checkpoint, l.format, l.series, len(l.Records)}}
	// A restored batch may be another task's, or from before an update changed the topic.
	if id := transactionalID(stored.Run, c.task.Component(), stored.Shard); id != c.own.id || l.topic != c.to.topic {
		to := c.to
		if l.topic != to.topic {
			to = newDestination(to.cluster, l.topic, to.throttle)
		}
		p.transactor = newTransactor(id, to)
		defer p.transactor.disconnect()
		// One id cannot serve two topics at once.
		if id == c.own.id {
			c.own.disconnect()
		}
	}
	if err := p.run(ctx); err != nil {
		return err
	}
	// Restored batches come before the task begins any.
	if c.unpublished.Load() > 0 {
		c.unpublished.Add(-1)
	}
	return nil
}

// Close retires the marker if the task has published all of its input.
func (c *committer) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.finished.Load() && c.unpublished.Load() == 0 && c.own.client != nil {
		ctx, cancel := context.WithTimeout(context.Background(), stopGrace)
		defer cancel()
		_ = c.own.retire(ctx) // otherwise it expires like any offset
	}
	c.own.disconnect()
	return nil
}
