package kafka

import (
	"context"
	"fmt"
	"sync"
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
	// checker is Store's.
	checker encoder
	// lastStored is the origin of the last tuple in the data for the next checkpoint.
	lastStored sink.Origin

	// mu lets one transaction run at a time.
	mu  sync.Mutex
	own *transactor
}

func openCommitter(settings Bolt, task topology.Task, to *destination) (topology.Bolt, error) {
	c := &committer{settings: settings, task: task, to: to, policy: sink.Policy{Now: task.Now}, checker: encoder{key: settings.Key, value: settings.Value}}
	c.own = newTransactor(transactionalID(task.Run(), task.Component(), task.Index()), to)
	err := c.renew(task.Context())
	if isFenced(err) {
		err = c.renew(task.Context())
	}
	if topology.IsFatal(err) {
		return nil, err
	} else if err != nil {
		return nil, to.cannotOpen(task, err)
	}
	task.Go(func() error {
		for retry.Sleep(task.Context(), renewEvery) {
			if err := c.renew(task.Context()); task.Context().Err() == nil && !isFenced(err) {
				task.Report(to.classify(err))
			}
		}
		return nil
	})
	return sink.NewWriteAhead(c), nil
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
		c.own.fail(err)
	}
	return err
}

// Store encodes the tuple only to fail a bad one now, and not at the commit.
func (c *committer) Store(data []byte, in topology.Tuple) ([]byte, error) {
	c.checker.reuse()
	if _, err := c.to.admit(&c.checker, in); err != nil {
		return nil, err
	}
	if data != nil && c.lastStored.Is(in) {
		return appendTuple(data, nil, in), nil
	}
	c.lastStored = sink.OriginOf(in)
	return appendTuple(data, &origin{c.lastStored, c.settings.Topic, c.settings.Key, c.settings.Value, c.to.clusterID, *c.own.series.Load()}, in), nil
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
	p := &publication{committer: c, transactor: c.own, stored: stored, batch: &l, id: l.id(stored.Checkpoint, c.to.clusterID)}
	// A restored batch may be another task's, or from before an update changed the topic.
	if id := transactionalID(stored.Run, c.task.Component(), stored.Shard); id != c.own.id || l.first().Topic != c.to.topic {
		to := c.to
		if topic := l.first().Topic; topic != to.topic {
			to = newDestination(to.cluster, topic, to.throttle)
		}
		p.transactor = newTransactor(id, to)
		defer p.transactor.disconnect()
		// One id cannot serve two topics at once.
		if id == c.own.id {
			c.own.disconnect()
		}
	}
	return p.run(ctx)
}

func (c *committer) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.own.disconnect()
	return nil
}
