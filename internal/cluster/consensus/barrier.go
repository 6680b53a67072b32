package consensus

import (
	"context"
	"sync"

	"github.com/galestream/gale/internal/watch"
	"github.com/hashicorp/raft"
)

// barriers lets any number of callers share Raft barriers, one in flight at a
// time. A caller never shares the one in flight: that may have been appended
// before a write which the caller has already seen.
type barriers struct {
	wanted watch.Bell

	mu   sync.Mutex
	next *barrier
}

type barrier struct {
	done chan struct{}
	err  error
}

// request returns a barrier that has not started yet.
func (b *barriers) request() *barrier {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = &barrier{done: make(chan struct{})}
		b.wanted.Ring()
	}
	return b.next
}

// pass returns nil once this node has proved that it leads, and has applied
// everything committed before the call.
func (b *barriers) pass(ctx context.Context) error {
	next := b.request()
	select {
	case <-next.done:
		return next.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (b *barriers) run(ctx context.Context, r *raft.Raft) {
	for {
		select {
		case <-b.wanted:
		case <-ctx.Done():
			return
		}
		b.mu.Lock()
		current := b.next
		b.next = nil
		b.mu.Unlock()
		current.err = await(ctx, r.Barrier(enqueueTimeout))
		close(current.done)
	}
}
