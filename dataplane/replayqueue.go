package dataplane

import (
	"time"

	"github.com/galestream/gale/internal/control"
)

// replayQueue fetches, one after another, the batches of dead letters that the orders give a component to replay.
type replayQueue struct {
	orders *control.Orders
	// taken has the component's batches in the orders, and says which have been fetched or are being.
	taken map[string]bool
	// waiting has the others, oldest first.
	waiting  []control.LetterBatch
	fetching job[*replayBatch]
}

// replayBatch is the letters that were left in a stored batch when it was fetched.
type replayBatch struct {
	blob    string
	letters []control.Letter
	// round is as in control.Orders.
	round uint32
}

// concerns takes the latest orders, and reports whether the executor is the one that replays its component's
// letters, and may have any.
func (q *replayQueue) concerns(e *executor, orders *control.Orders) bool {
	if len(orders.Replays) == 0 && q.orders == nil || e.ID != e.component.executors[0].ID {
		return false
	}
	if orders == q.orders {
		return true
	}
	before := q.taken
	q.orders, q.taken, q.waiting = orders, map[string]bool{}, nil
	for _, batch := range orders.Replays {
		if batch.Source != e.Component {
			continue
		}
		q.taken[batch.Blob] = before[batch.Blob]
		if !before[batch.Blob] {
			q.waiting = append(q.waiting, batch)
		}
	}
	return true
}

// wanted reports false once a batch has been removed or discarded.
func (q *replayQueue) wanted(b *replayBatch) bool { return q.taken[b.blob] }

// busy reports whether any batch is still to come.
func (q *replayQueue) busy() bool { return len(q.waiting) > 0 || q.fetching.running() }

// next returns a batch, or else nil and rings the executor's bell when there is one.
func (q *replayQueue) next(e *executor) *replayBatch {
	if b, ok := q.fetching.result(); ok && e.ctx.Err() == nil && q.wanted(b) {
		return b
	}
	if q.fetching.running() || len(q.waiting) == 0 {
		return nil
	}
	batch, round := q.waiting[0], q.orders.ReplayRound
	q.waiting, q.taken[batch.Blob] = q.waiting[1:], true
	q.fetching.start(e.run, e.in.bell, func() *replayBatch {
		letters, err := e.run.worker.Cluster.Letters(e.ctx, batch)
		if err != nil {
			<-e.ctx.Done() // The executor, or the whole worker, is about to stop.
		}
		return &replayBatch{batch.Blob, letters, round}
	})
	return nil
}

// keptLetter is a letter that goes back to the store because it cannot be emitted. The new time makes it a new blob.
func keptLetter(l control.Letter, why error, now time.Time) control.Letter {
	l.Time, l.NotReplayed = now.UTC(), message(why)
	return l
}
