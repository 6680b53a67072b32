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
	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/topology"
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

const (
	// defaultBatchBytes is Kafka's default for max.message.bytes. The client takes no limit under minBatchBytes,
	// and no tuple needs more than highestBatchBytes.
	defaultBatchBytes = 1<<20 + 12
	minBatchBytes     = 512
	highestBatchBytes = 64 << 20
	// recordOverhead is more than a batch of one record adds to its key and value.
	recordOverhead = 100
	// fullStep is how many bytes are sent before an answer is waited for.
	fullStep = 4 << 20
)

// limits is what a topic is known to take.
type limits struct {
	batchBytes int
	needsKey   bool
	// step is fullStep, or less while the record behind a refusal is being looked for.
	step int
}

func (m message) size() int { return len(m.key) + len(m.value) + recordOverhead }

func (l *limits) check(m message) error {
	switch {
	case m.size() > l.batchBytes:
		return fmt.Errorf("the record has %d bytes; the topic's max.message.bytes allows %d", m.size()-recordOverhead, l.batchBytes-recordOverhead)
	case m.key == nil && l.needsKey:
		return errors.New("the record has no key, which a compacted topic needs")
	}
	return nil
}

// isRefusal reports whether an error is about some record of a batch, which fails with all its neighbours.
func isRefusal(err error) bool {
	return isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord)
}

// after returns the limits to try next, now that the brokers have refused these messages together. It halves the step
// until one message is alone, and learns the topic's limit from that one.
func (l limits) after(refusal error, sent []message) *limits {
	if len(sent) > 1 {
		total := 0
		for _, m := range sent {
			total += m.size()
		}
		l.step = total / 2
		return &l
	}
	l.step = fullStep
	if errors.Is(refusal, kerr.InvalidRecord) {
		l.needsKey = l.needsKey || sent[0].key == nil
	} else {
		l.batchBytes = max(minBatchBytes, min(l.batchBytes, sent[0].size()-1))
	}
	return &l
}

// sendInSteps passes the rest of a batch to produce, step by step, and stops at its first error. After a refusal
// it also returns other limits, with which repeated calls are sure to get to the end.
func sendInSteps(b *sink.Batch[message], l *limits, produce func([]message) error) (learned *limits, err error) {
	for b.Done < len(b.Records) {
		var step []message
		end, last := b.Done, 0
		for size := 0; end < len(b.Records); end++ {
			m := b.Records[end]
			if err := l.check(m); err != nil && b.Failed[end] == nil {
				b.Refuse(end, err)
			}
			if b.Failed[end] != nil {
				continue
			}
			size += m.size()
			if size > l.step && len(step) > 0 {
				break
			}
			step = append(step, m)
			last = end
		}
		if len(step) > 0 {
			err = produce(step)
			if isRefusal(err) {
				if len(step) == 1 {
					b.Refuse(last, err)
				}
				return l.after(err, step), err
			} else if err != nil {
				return nil, err
			}
		}
		b.Done = end
	}
	return nil, nil
}
