package kafka

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/galestream/gale/components/internal/sink"
)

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
