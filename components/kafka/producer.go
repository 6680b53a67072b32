package kafka

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/galestream/gale/components/internal/retry"
)

// producer is a client that writes to a destination, one step at a time.
//
// A step is one batch for each partition, and one request to each broker. So a partition takes all of its records or
// none, a refusal reorders nothing, and the pauses of a quota fall between the steps.
type producer struct {
	to      *destination
	options []kgo.Opt
	// client is nil until it is needed.
	client *kgo.Client
	// stepBytes is the size of the next step.
	stepBytes int
	// scratch is empty between calls.
	scratch []message
}

// connect makes sure that there is a client.
func (p *producer) connect() (err error) {
	if p.client != nil {
		return nil
	}
	// The first step is one record. Until the client knows the partitions, it could split a step's batch.
	p.stepBytes = 0
	p.client, err = p.to.client(append([]kgo.Opt{
		kgo.DefaultProduceTopic(p.to.topic), kgo.WithHooks(p.to.throttle), kgo.ManualFlushing(),
		kgo.ProducerBatchMaxBytes(highestBatchBytes), kgo.MaxBufferedRecords(maxStep / recordOverhead),
	}, p.options...)...)
	return err
}

// disconnect closes the client, and discards the records that it still holds.
func (p *producer) disconnect() {
	if p.client != nil {
		p.client.Close()
		p.client = nil
	}
}

// pause is how long the brokers want the producer to wait.
func (p *producer) pause() time.Duration { return p.to.throttle.remaining(time.Now()) }

// waitOutPause returns once the brokers take requests again.
func (p *producer) waitOutPause(ctx context.Context) error {
	if pause := p.pause(); pause > 0 {
		retry.Sleep(ctx, pause)
	}
	return ctx.Err()
}

// step is some records that the client has been given. It retries them by itself, and the brokers drop the repeats.
type step struct {
	records []kgo.Record
	bytes   int
	began   time.Time
	// answered is closed once each record is written, or in failed.
	answered chan struct{}

	mu      sync.Mutex
	pending int
	failed  map[*kgo.Record]error
}

// begin starts a step with the first of some messages, of which there is at least one.
func (p *producer) begin(messages iter.Seq[message]) *step {
	taken, size := cutStep(p.scratch, messages, min(p.stepBytes, p.to.limits.Load().batchBytes))
	n := len(taken)
	s := &step{records: make([]kgo.Record, n), bytes: size, began: time.Now(), answered: make(chan struct{}), pending: n, failed: map[*kgo.Record]error{}}
	promise := s.answer
	for i, m := range taken {
		r := &s.records[i]
		r.Key, r.Value = m.key, m.value
		p.client.Produce(context.Background(), r, promise)
	}
	clear(taken)
	p.scratch = taken[:0]
	return s
}

func (s *step) answer(r *kgo.Record, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.failed[r] = err
	}
	s.pending--
	if s.pending == 0 {
		close(s.answered)
	}
}

// await returns nil once a step is answered. After an error, the step is still under way.
func (p *producer) await(ctx context.Context, s *step, patience time.Duration) error {
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if p.client.Flush(waiting) == nil {
		select {
		case <-s.answered:
			p.stepBytes = nextStep(s.bytes, time.Since(s.began)+p.pause())
			return nil
		case <-waiting.Done():
		}
	}
	return cmp.Or(ctx.Err(), p.findWeakPartition(ctx), waiting.Err())
}

// findWeakPartition returns a likely reason why a step is not answered, or nil. The client keeps to itself the errors
// that it retries.
func (p *producer) findWeakPartition(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, seedPatience)
	defer cancel()
	described, _ := kadm.NewClient(p.client).Metadata(ctx, p.to.topic) // without it, there is no reason to give
	for _, d := range described.Topics[p.to.topic].Partitions.Sorted() {
		switch name := splitName(d.Topic, d.Partition); {
		case d.Leader < 0:
			return fmt.Errorf("no answer in time, and %s has no leader", name)
		case len(d.ISR) < len(d.Replicas):
			return fmt.Errorf("no answer in time, and %s has %d of %d replicas in sync; writes wait while that is under min.insync.replicas", name, len(d.ISR), len(d.Replicas))
		}
	}
	return nil
}

// failure returns an error of an answered step, which is a refusal only if all of them are. If the brokers refused a
// single record, it calls refuse with its place in the step.
func (s *step) failure(refuse func(i int, cause error)) (err error) {
	for i := 0; len(s.failed) > 0 && i < len(s.records); i++ {
		switch cause := s.failed[&s.records[i]]; {
		case cause == nil:
		case !isRefusal(cause):
			return cause
		case len(s.failed) == 1:
			refuse(i, cause)
			return cause
		default:
			err = cause
		}
	}
	return err
}
