package ack

import (
	"container/heap"
	"iter"
	"time"
)

// maxRetries bounds the records of a Retries, together with maxBytes.
const maxRetries = 1 << 16

// Retries is one bolt executor's account of the tuples that it has failed, where there are no ackers to
// replay them. It tells bad records from outages as a Ledger does.
type Retries struct {
	maxAttempts int
	classifier  classifier
	queue       retryQueue
	// bytes and transient are of the records in the queue.
	bytes, transient int
	// While the bolt is down, retries are maxEmitGap apart, and so are new tuples.
	nextRetry, nextNew time.Time
}

// NewRetries returns an empty account.
func NewRetries(maxAttempts int) *Retries {
	return &Retries{maxAttempts: maxAttempts, classifier: classifier{components: map[string]*componentFailures{}}}
}

// Fail queues a record for a retry, unless it is dead. inputOver says that no other tuple will come to show that the bolt works.
func (q *Retries) Fail(r *Record, f Failure, inputOver bool, now time.Time) (dead bool) {
	if r.failures == 0 {
		q.nextNew = now.Add(maxEmitGap)
	}
	_, dead = q.classifier.fail(r, f, q.maxAttempts, inputOver, now)
	if !dead {
		q.push(r, now.Add(r.backOff()))
	}
	return dead
}

// Again queues a record whose attempt was undone because of another, and does not count.
func (q *Retries) Again(r *Record, now time.Time) {
	r.Last = nil
	q.push(r, now)
}

func (q *Retries) push(r *Record, due time.Time) {
	q.count(r, 1)
	heap.Push(&q.queue, retry{r, due})
}

func (q *Retries) count(r *Record, n int) {
	q.bytes += n * len(r.Values)
	if r.Last != nil && r.Last.Transient {
		q.transient += n
	}
}

// Succeed finishes a record that Due returned.
func (q *Retries) Succeed(r *Record, now time.Time) { r.stopFailing(now) }

// Due returns a record to try again, or nil. The caller must pass it to Fail, Again or Succeed.
func (q *Retries) Due(now time.Time) *Record {
	if len(q.queue) == 0 || now.Before(q.NextDue()) {
		return nil
	}
	r := heap.Pop(&q.queue).(retry).record
	q.count(r, -1)
	if q.classifier.anyDown() {
		q.nextRetry = now.Add(maxEmitGap)
	}
	return r
}

// NextDue is when Due next has something, or zero for never.
func (q *Retries) NextDue() time.Time {
	if len(q.queue) == 0 {
		return time.Time{}
	}
	if due := q.queue[0].at; due.After(q.nextRetry) || !q.classifier.anyDown() {
		return due
	}
	return q.nextRetry
}

// Admit reports whether the bolt may be given a new tuple, and if not, when to ask again unless a retry comes
// first. None overtakes a transient failure, since it would only fail too, and then be out of order.
func (q *Retries) Admit(now time.Time) (ok bool, again time.Time) {
	switch {
	case q.transient > 0 || len(q.queue) >= maxRetries || q.bytes >= maxBytes:
		return false, again
	case q.Down() && now.Before(q.nextNew):
		return false, q.nextNew
	}
	return true, again
}

// Down reports whether the bolt fails nearly everything.
func (q *Retries) Down() bool { return q.classifier.anyDown() }

// Len is the number of records that wait.
func (q *Retries) Len() int { return len(q.queue) }

// All yields them, in no order.
func (q *Retries) All() iter.Seq[*Record] {
	return func(yield func(*Record) bool) {
		for _, waiting := range q.queue {
			if !yield(waiting.record) {
				return
			}
		}
	}
}
