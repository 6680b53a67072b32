package kafka

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/galestream/gale/components/internal/retry"
	"github.com/galestream/gale/topology"
)

// describeEvery is how often a topic's settings are read again.
const describeEvery = 30 * time.Second

// destination is a topic to write to.
type destination struct {
	*cluster
	topic    string
	limits   atomic.Pointer[limits]
	throttle *throttle
	// clusterID is set by watch.
	clusterID string
}

func newDestination(c *cluster, topic string, t *throttle) *destination {
	d := &destination{cluster: c, topic: topic, throttle: t}
	d.limits.Store(&limits{batchBytes: highestBatchBytes})
	return d
}

// watch reads the topic's limits, and keeps doing so until the task stops.
func (d *destination) watch(task topology.Task) error {
	admin, err := d.client()
	if err != nil {
		return err
	}
	err = d.identify(task.Context(), admin)
	if err == nil {
		err = d.readLimits(task.Context(), admin)
	}
	if err != nil {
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

func (d *destination) identify(ctx context.Context, admin *kgo.Client) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	described, err := kadm.NewClient(admin).BrokerMetadata(ctx)
	d.clusterID = described.Cluster
	return err
}

// readLimits leaves them as they are for a user who may write to the topic but not read its settings. The brokers
// then decide about each record.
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
	l := limits{batchBytes: highestBatchBytes}
	for _, setting := range topics[0].Configs {
		switch setting.Key {
		case "max.message.bytes":
			if n, err := strconv.Atoi(setting.MaybeValue()); err == nil {
				l.batchBytes = min(n, highestBatchBytes)
			}
		case "cleanup.policy":
			l.needsKey = strings.Contains(setting.MaybeValue(), "compact")
		}
	}
	d.limits.Store(&l)
	return nil
}

const (
	// highestBatchBytes is more than any tuple needs.
	highestBatchBytes = 64 << 20
	// batchOverhead and recordOverhead are more than a batch adds to its records, and a record to its key and value.
	batchOverhead, recordOverhead = 76, 24
)

// limits is what a topic is known to take.
type limits struct {
	batchBytes int
	needsKey   bool
}

// size is that of a batch which has only this message.
func (m message) size() int { return len(m.key) + len(m.value) + recordOverhead + batchOverhead }

func (l *limits) check(m message) error {
	const overhead = recordOverhead + batchOverhead
	switch {
	case m.size() > l.batchBytes:
		return fmt.Errorf("the record has %d bytes; the topic's max.message.bytes allows %d", m.size()-overhead, l.batchBytes-overhead)
	case m.key == nil && l.needsKey:
		return errors.New("the record has no key, which a compacted topic needs")
	}
	return nil
}

// admit returns a tuple's message, or the reason why the topic would not take it.
func (d *destination) admit(e *encoder, in topology.Tuple) (message, error) {
	m, err := e.encode(in)
	if err != nil {
		return m, err
	}
	return m, topology.BadRecord(d.limits.Load().check(m))
}

// isRefusal reports whether an error is about some record of a batch, which fails with all its neighbours.
func isRefusal(err error) bool {
	return isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord)
}

// classify marks the error of a write for the sinks' policy.
func (d *destination) classify(err error) error {
	switch {
	case topology.IsFatal(err):
		return err
	case isRefusal(err):
		return topology.BadRecord(err)
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		err = fmt.Errorf("topic %s: %w", d.topic, err)
	}
	return d.outage(err)
}
