package sink

import (
	"cmp"
	"slices"
	"time"

	"github.com/galestream/gale/components/internal/retry"
)

// backlog decides which batch a writer takes next. That is the oldest, unless some have been put back with suspects.
//
// While it is in doubt whether the system works, batches go in rounds with a pause between them. A round has the
// oldest batch, which keeps the order if an outage has ended, and then one more for each writer, in case it is only
// the oldest that is bad. There is no pause while some are untried, and too few have failed to make an outage.
type backlog[T any] struct {
	writers int
	// queue is oldest first. accused has the batches whose suspects only need more tries, earliest due first.
	queue, accused []*entry[T]
	added          uint64

	inDoubt bool
	// doubted counts the batches that have had their first doubt since the last success.
	doubted int
	// rounds counts those since the doubt began. others is how many more batches this one may have.
	rounds, others int
	nextRound      time.Time
}

// entry is a batch in a backlog.
type entry[T any] struct {
	batch  T
	number uint64
	// doubts and strikes count the times that it was put back in doubt, and as accused.
	doubts, strikes int
	due             time.Time
}

func (q *backlog[T]) add(batch T) {
	q.added++
	q.queue = append(q.queue, &entry[T]{batch: batch, number: q.added})
}

// untried returns the newest batch if no writer has had it, or nil.
func (q *backlog[T]) untried() *entry[T] {
	if n := len(q.queue); n > 0 && q.queue[n-1].doubts == 0 {
		return q.queue[n-1]
	}
	return nil
}

// take removes the batch to write now. If there is none, it says when there may be, or gives the zero time.
func (q *backlog[T]) take(now time.Time) (next *entry[T], wakeAt time.Time) {
	if len(q.accused) > 0 {
		wakeAt = q.accused[0].due
		if !now.Before(wakeAt) {
			return remove(&q.accused, 0), time.Time{}
		}
	}
	if len(q.queue) == 0 {
		return nil, wakeAt
	}
	if !q.inDoubt {
		return remove(&q.queue, 0), time.Time{}
	}
	if i := q.leastTried(); q.others > 0 && (i > 0 || q.queue[0].doubts == 0) {
		q.others--
		return remove(&q.queue, i), time.Time{}
	}
	q.others = 0
	switch {
	case !now.Before(q.nextRound):
		q.nextRound = now.Add(retry.Delay(q.rounds))
		q.rounds++
	case q.doubted < outageRecords && q.untried() != nil:
	case wakeAt.IsZero() || q.nextRound.Before(wakeAt):
		return nil, q.nextRound
	default:
		return nil, wakeAt
	}
	q.others = q.writers
	return remove(&q.queue, 0), time.Time{}
}

// leastTried returns the place of the oldest batch among those that have been in doubt least often.
func (q *backlog[T]) leastTried() (least int) {
	for i, e := range q.queue {
		if e.doubts < q.queue[least].doubts {
			least = i
		}
		if e.doubts == 0 {
			break
		}
	}
	return least
}

// putBack returns a batch that has suspects left. witnessed is as in undecided.
func (q *backlog[T]) putBack(e *entry[T], witnessed bool, now time.Time) {
	if witnessed {
		e.due = now.Add(retry.Delay(e.strikes))
		e.strikes++
		insert(&q.accused, e, func(x, y *entry[T]) int { return x.due.Compare(y.due) })
		return
	}
	if e.doubts == 0 {
		q.doubted++
	}
	e.doubts++
	q.inDoubt = true
	insert(&q.queue, e, func(x, y *entry[T]) int { return cmp.Compare(x.number, y.number) })
}

// succeeded ends any doubt.
func (q *backlog[T]) succeeded() {
	q.inDoubt = false
	q.doubted, q.rounds, q.others = 0, 0, 0
	q.nextRound = time.Time{}
}

func remove[T any](list *[]*entry[T], i int) *entry[T] {
	e := (*list)[i]
	copy((*list)[1:], (*list)[:i])
	(*list)[0] = nil
	*list = (*list)[1:]
	return e
}

func insert[T any](list *[]*entry[T], e *entry[T], compare func(x, y *entry[T]) int) {
	i, _ := slices.BinarySearchFunc(*list, e, compare)
	*list = slices.Insert(*list, i, e)
}
