package web

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/galestream/gale/topology"
)

const (
	// maxBacklog and maxBacklogBytes bound what a Webhook's task holds. One tuple can take it past the second.
	maxBacklog, maxBacklogBytes = 16_384, 16 << 20
	// maxBatchBytes bounds the records of a batch of more than one.
	maxBatchBytes = 1 << 20
)

// delivery is a held tuple, and its JSON.
type delivery struct {
	held *topology.Held
	body []byte
}

// backlog has the tuples that a Webhook's task holds. Every wait ends with its context.
type backlog struct {
	ctx   context.Context
	shown *topology.Gauge

	mu sync.Mutex
	// arrived wakes senders, and changed the bolt.
	arrived, changed sync.Cond
	// open has them all, and queue those that no sender has taken.
	open  map[*delivery]bool
	queue []*delivery
	bytes int
	// outage is the last request's error, if that was not the fault of its records.
	outage error
}

func newBacklog(ctx context.Context, shown *topology.Gauge) *backlog {
	b := &backlog{ctx: ctx, shown: shown, open: map[*delivery]bool{}}
	b.arrived.L, b.changed.L = &b.mu, &b.mu
	context.AfterFunc(ctx, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.arrived.Broadcast()
		b.changed.Broadcast()
	})
	return b
}

// awaitRoom waits until a tuple can be added or, if it is impatient, until there is an outage, which it returns.
func (b *backlog) awaitRoom(impatient bool) error {
	return b.await(impatient, func() bool { return len(b.open) < maxBacklog && b.bytes < maxBacklogBytes })
}

// awaitEmpty waits until nothing is held, or there is an outage, which it returns.
func (b *backlog) awaitEmpty() error { return b.await(true, func() bool { return len(b.open) == 0 }) }

func (b *backlog) await(impatient bool, reached func() bool) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for !reached() {
		if b.ctx.Err() != nil {
			return b.ctx.Err()
		} else if impatient && b.outage != nil {
			return b.outage
		}
		b.changed.Wait()
	}
	return nil
}

func (b *backlog) add(d *delivery) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.open[d], b.queue, b.bytes = true, append(b.queue, d), b.bytes+len(d.body)
	b.shown.Set(float64(len(b.open)))
	b.arrived.Signal()
}

// take waits for a tuple, and returns up to most of the oldest. It returns none once the context has ended.
func (b *backlog) take(most int) []*delivery {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.queue) == 0 && b.ctx.Err() == nil {
		b.arrived.Wait()
	}
	if b.ctx.Err() != nil {
		return nil
	}
	n := 1
	for size := len(b.queue[0].body); n < min(most, len(b.queue)); n++ {
		size += len(b.queue[n].body)
		if size > maxBatchBytes {
			break
		}
	}
	batch := slices.Clone(b.queue[:n])
	clear(b.queue[:n])
	b.queue = b.queue[n:]
	return batch
}

// settle acks tuples that were taken or, given a cause, fails them.
func (b *backlog) settle(batch []*delivery, cause error) {
	for _, d := range batch {
		if cause == nil {
			d.held.Ack()
		} else {
			d.held.Fail(cause)
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, d := range batch {
		delete(b.open, d)
		b.bytes -= len(d.body)
	}
	b.shown.Set(float64(len(b.open)))
	b.changed.Broadcast()
}

func (b *backlog) setOutage(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.outage = err
	b.changed.Broadcast()
}

func (b *backlog) queued() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.queue) > 0
}

func (b *backlog) all() []*delivery {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Keys(b.open))
}
