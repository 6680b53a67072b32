package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/galestream/gale/topology"
)

// committer is the bolt in a topology that takes checkpoints. Its output is in the checkpoint, and so Gale
// bounds it, until a transaction has published it.
type committer struct {
	settings Bolt
	task     topology.Task
	to       *destination
	batch    batchBuilder

	mu sync.Mutex
	// shard wrote the last batch.
	shard *shard
}

func (c *committer) Execute(in topology.Tuple, _ topology.Output) error {
	_, err := c.settings.admit(in, c.to.limits.Load())
	if err == nil {
		c.batch.add(c.settings, in)
	}
	return err
}

// Prepare implements topology.Committer.
func (c *committer) Prepare() ([]byte, error) {
	data := c.batch.data
	c.batch.data = nil
	return data, nil
}

// Commit implements topology.Committer.
func (c *committer) Commit(ctx context.Context, batch topology.Batch) error {
	entries, err := parseBatch(batch.Data)
	if err != nil {
		return topology.Fatal(err)
	}
	p := newParcel(make([]message, len(entries)))
	for i, e := range entries {
		p.messages[i], err = e.message()
		if err != nil {
			p.refused[i] = err
		}
	}
	bury := func() error {
		var refusals []topology.Refusal
		for _, i := range slices.Sorted(maps.Keys(p.refused)) {
			refusals = append(refusals, entries[i].refusal(p.refused[i]))
		}
		return batch.Refuse(ctx, refusals)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.turnTo(fmt.Sprintf("gale-%s-%s-%d", batch.Run, c.task.Component(), batch.Shard), entries[0].Topic)
	for {
		if err := c.shard.publish(ctx, batch.Checkpoint, p, bury); topology.IsFatal(err) {
			return err
		} else if !isRefusal(err) {
			return c.to.outage(err)
		}
	}
}

// turnTo follows restored batches, which may be another task's, or from before an update changed the topic.
func (c *committer) turnTo(name, topic string) {
	if c.shard != nil {
		if c.shard.name == name && c.shard.to.topic == topic {
			return
		}
		c.shard.drop()
	}
	to := c.to
	if topic != to.topic {
		to = newDestination(to.cluster, topic)
	}
	c.shard = newShard(name, to)
}

func (c *committer) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.shard != nil {
		c.shard.drop()
	}
	return nil
}
