package kafka

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/galestream/gale/topology"
)

// writer is the bolt in a topology without checkpoints. It sends one parcel while it gathers the next.
type writer struct {
	settings Bolt
	task     topology.Task
	producer producer
	// patience lets an outage fail tuples as transient well before they would time out, which could count against them.
	patience time.Duration
	// arrived and taken are bells, for the goroutine that sends and for Execute.
	arrived, taken chan struct{}

	mu       sync.Mutex
	messages []message
	held     []*topology.Held
	bytes    int
	sending  bool
	// outage is the error of the last parcel.
	outage error
}

func startWriter(b Bolt, task topology.Task, to *destination) *writer {
	w := &writer{settings: b, task: task, producer: producer{to: to}, arrived: make(chan struct{}, 1), taken: make(chan struct{}, 1)}
	w.patience = max(time.Second, min(time.Duration(task.Spec().Config.MessageTimeout)/4, requestLimit))
	task.Go(w.run)
	return w
}

func ring(bell chan struct{}) {
	select {
	case bell <- struct{}{}:
	default:
	}
}

func (w *writer) Execute(in topology.Tuple, _ topology.Output) error {
	m, err := w.settings.admit(in, w.producer.to.limits.Load())
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.bytes >= fullStep {
		if w.outage != nil {
			return w.outage
		}
		w.mu.Unlock()
		select {
		case <-w.taken:
		case <-w.task.Context().Done():
		}
		w.mu.Lock()
		if w.task.Context().Err() != nil {
			return topology.Transient(w.task.Context().Err())
		}
	}
	w.messages, w.held, w.bytes = append(w.messages, m), append(w.held, in.Hold()), w.bytes+m.size()
	ring(w.arrived)
	return nil
}

// Behind implements topology.Queuer.
func (w *writer) Behind() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.sending || len(w.held) > 0
}

// take empties the queue.
func (w *writer) take(outage error) (*parcel, []*topology.Held) {
	w.mu.Lock()
	defer w.mu.Unlock()
	p, held := newParcel(w.messages), w.held
	w.messages, w.held, w.bytes, w.sending, w.outage = nil, nil, 0, len(held) > 0, outage
	ring(w.taken)
	return p, held
}

func (w *writer) run() error {
	defer w.producer.drop()
	var outage error
	for ctx := w.task.Context(); ctx.Err() == nil; {
		p, held := w.take(outage)
		if len(held) == 0 {
			select {
			case <-w.arrived:
			case <-ctx.Done():
			}
			continue
		}
		outage = w.producer.to.outage(w.send(p))
		if ctx.Err() != nil {
			break
		}
		for i, h := range held {
			switch {
			case p.refused[i] != nil:
				h.Fail(topology.BadRecord(p.refused[i]))
			case i < p.sent:
				h.Ack()
			default:
				h.Fail(outage)
			}
		}
		if outage != nil {
			// What has waited behind it has little time left.
			_, waiting := w.take(outage)
			for _, h := range waiting {
				h.Fail(outage)
			}
		}
	}
	return nil
}

func (w *writer) send(p *parcel) error {
	for {
		l, err := w.producer.connect()
		if err != nil {
			return err
		}
		// A client that is only slow is kept, since a new one would have to connect and sign in within the same time.
		err = w.producer.send(w.task.Context(), l, p, w.patience)
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			w.producer.drop()
		}
		if !isRefusal(err) {
			return err
		}
	}
}
