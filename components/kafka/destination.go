package kafka

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/components/internal/retry"
	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/topology"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// describeEvery is how often a topic's settings are read again.
const describeEvery = 30 * time.Second

// destination is a topic to write to.
type destination struct {
	*cluster
	topic  string
	limits atomic.Pointer[limits]
}

func newDestination(c *cluster, topic string) *destination {
	d := &destination{cluster: c, topic: topic}
	d.limits.Store(&limits{batchBytes: defaultBatchBytes, step: fullStep})
	return d
}

// watch reads the topic's limits, and keeps doing so until the task stops.
func (d *destination) watch(task topology.Task) error {
	admin, err := d.client()
	if err != nil {
		return err
	}
	if err := d.readLimits(task.Context(), admin); err != nil {
		admin.Close()
		return d.cannotOpen(task, err)
	}
	task.Go(func() error {
		defer admin.Close()
		for retry.Sleep(task.Context(), describeEvery) {
			_ = d.readLimits(task.Context(), admin) // the writes report an outage
		}
		return nil
	})
	return nil
}

// readLimits leaves them as they are for a user who may write to the topic but not read its settings.
func (d *destination) readLimits(ctx context.Context, admin *kgo.Client) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if _, err := describe(ctx, admin, d.topic, true); errors.Is(err, kerr.UnknownTopicOrPartition) {
		return fmt.Errorf("there is no topic %s", d.topic)
	} else if err != nil {
		return err
	}
	topics, err := kadm.NewClient(admin).DescribeTopicConfigs(ctx, d.topic)
	if err != nil || len(topics) != 1 || topics[0].Err != nil {
		return ctx.Err()
	}
	l := limits{batchBytes: defaultBatchBytes, step: fullStep}
	for _, setting := range topics[0].Configs {
		switch setting.Key {
		case "max.message.bytes":
			if n, err := strconv.Atoi(setting.MaybeValue()); err == nil {
				l.batchBytes = max(minBatchBytes, min(n, highestBatchBytes))
			}
		case "cleanup.policy":
			l.needsKey = strings.Contains(setting.MaybeValue(), "compact")
		}
	}
	d.limits.Store(&l)
	return nil
}

// producer is a client that writes to a destination.
type producer struct {
	to      *destination
	options []kgo.Opt
	// id is its transactional id, if it has one.
	id string
	// client is nil until it is needed. batchBytes is the limit that it was made with.
	client     *kgo.Client
	batchBytes int
}

// connect makes sure that there is a client, and returns the limits that it keeps to.
func (p *producer) connect() (l *limits, err error) {
	l = p.to.limits.Load()
	if p.client != nil && p.batchBytes == l.batchBytes {
		return l, nil
	}
	p.disconnect()
	p.batchBytes = l.batchBytes
	p.client, err = p.to.client(append([]kgo.Opt{
		kgo.DefaultProduceTopic(p.to.topic), kgo.ProducerBatchMaxBytes(int32(l.batchBytes)), kgo.MaxBufferedRecords(fullStep/recordOverhead + 1),
	}, p.options...)...)
	return l, err
}

// disconnect closes the client, and discards the records that it still holds.
func (p *producer) disconnect() {
	if p.client != nil {
		p.client.Close()
		p.client = nil
	}
}

// send writes the rest of a batch, with a timeout for each step. After a refusal, the next call gets further.
func (p *producer) send(ctx context.Context, l *limits, batch *sink.Batch[message], timeout time.Duration) error {
	learned, err := sendInSteps(batch, l, func(step []message) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return p.produce(ctx, step)
	})
	if learned != nil {
		p.to.limits.Store(learned)
	}
	return err
}

// produce waits for the outcome of each message, and returns the first failure.
func (p *producer) produce(ctx context.Context, messages []message) error {
	// First wait for the records that an earlier call timed out on, or a refusal of those would be blamed on these.
	if err := p.client.Flush(ctx); err != nil {
		return err
	}
	outcomes := make(chan error, len(messages))
	promise := func(_ *kgo.Record, err error) { outcomes <- err }
	records := make([]kgo.Record, len(messages))
	for i, m := range messages {
		records[i].Key, records[i].Value = m.key, m.value
		p.client.Produce(ctx, &records[i], promise)
	}
	if err := p.client.Flush(ctx); err != nil {
		return err
	}
	for range messages {
		select {
		case err := <-outcomes:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
