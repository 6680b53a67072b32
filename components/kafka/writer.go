package kafka

import (
	"context"
	"time"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/topology"
)

// writer is the sink.Sink of a task that takes no checkpoints.
type writer struct {
	encoder  encoder
	policy   sink.Policy
	producer producer
	// patience is how long a step may be unanswered before the status shows an outage.
	patience time.Duration
	// unanswered is the step that a Write has given up waiting for. It has the first tuples of the next try, which
	// waits for it again: to send them anew, or by another client, would repeat them.
	unanswered *step
}

func newWriter(settings Bolt, task topology.Task, to *destination) *writer {
	patience := max(time.Second, min(time.Duration(task.Spec().Config.MessageTimeout)/4, requestTimeout))
	return &writer{encoder: encoder{key: settings.Key, value: settings.Value}, policy: sink.Policy{Now: task.Now}, producer: producer{to: to}, patience: patience}
}

func (w *writer) Encode(messages []message, in topology.Tuple) ([]message, int, error) {
	m, err := w.producer.to.admit(&w.encoder, in)
	return append(messages, m), m.size(), err
}

func (w *writer) Write(ctx context.Context, batch *sink.Batch[message]) error {
	return batch.Write(ctx, &w.policy, func(ctx context.Context, tuples []int) error {
		for len(tuples) > 0 {
			n, err := w.writeStep(ctx, batch, tuples)
			if err != nil {
				return w.producer.to.classify(err)
			}
			tuples = tuples[n:]
			// Returning has the written tuples acked, so that the spouts see how fast the bolt really is.
			if len(tuples) > 0 && w.producer.pause() >= longPause {
				return errThrottled
			}
		}
		return nil
	})
}

// writeStep returns how many of the tuples it has written, or an error.
func (w *writer) writeStep(ctx context.Context, batch *sink.Batch[message], tuples []int) (int, error) {
	p := &w.producer
	if err := p.waitOutPause(ctx); err != nil {
		return 0, err
	}
	if err := p.connect(); err != nil {
		return 0, err
	}
	if w.unanswered == nil {
		w.unanswered = p.begin(func(yield func(message) bool) {
			for _, i := range tuples {
				if !yield(batch.Records[i]) {
					return
				}
			}
		})
	}
	s := w.unanswered
	if err := p.await(ctx, s, w.patience); err != nil {
		return 0, err
	}
	w.unanswered = nil
	for i := range s.records {
		if s.failed[&s.records[i]] == nil {
			batch.Written(tuples[i])
		}
	}
	err := s.failure(func(i int, cause error) { batch.Refuse(tuples[i], cause) })
	// The client may have failed for good, as after the topic was made again. It has nothing under way.
	if err != nil && !isRefusal(err) {
		p.disconnect()
	}
	return len(s.records), err
}

func (w *writer) Close() error {
	w.producer.disconnect()
	return nil
}
