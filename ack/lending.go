package ack

import (
	"cmp"
	"container/heap"
	"slices"
	"time"
)

type taskID struct {
	task int
	id   any
}

// loan is a failed record that its spout has been asked to emit again.
type loan struct {
	*Record
	serial uint64
	// passedOver counts the sweeps in which the spout could have emitted it and did not.
	passedOver int
}

// loans keeps such records until they come back, so that one which never does can be stored.
type loans struct {
	// byID has the oldest first, for a spout that reuses ids.
	byID         map[taskID][]*loan
	count, bytes int
	serial       uint64
	// returning holds the tasks that have emitted a lent record again.
	returning map[int]bool
	// returned says that one has done so since the last sweep. acked and generation are the ledger's at that sweep.
	returned   bool
	acked      uint64
	generation uint32
	// overdue holds the records that are waited for no longer.
	overdue []*Record
}

// Lend hands a due record back to its spout. If the spout emits the same id again, Track carries on the record's
// history. Until then, or until it is reclaimed and released, no later position is Safe. Lend reports false if
// too much is lent already, and the caller must then Retry the record.
func (l *Ledger) Lend(r *Record) bool {
	loans := &l.loans
	if loans.count >= maxRecords || loans.bytes >= maxBytes {
		return false
	}
	l.records--
	l.bytes -= len(r.Values)
	loans.count++
	loans.bytes += len(r.Values)
	loans.serial++
	key := taskID{r.Task, r.ID}
	loans.byID[key] = append(loans.byID[key], &loan{Record: r, serial: loans.serial})
	return true
}

// LendAll offers every record that waits for a retry, due or not, and forgets those that lend reports it has passed to Lend.
func (l *Ledger) LendAll(lend func(*Record) bool) {
	l.retries = slices.DeleteFunc(l.retries, func(waiting retry) bool { return lend(waiting.record) })
	heap.Init(&l.retries)
}

// borrowed ends the loan of a record that its spout emits again, and returns it, or nil if there is none.
func (l *Ledger) borrowed(task int, id any) *Record {
	if l.loans.count == 0 || id == nil {
		return nil
	}
	return l.loans.end(taskID{task, id})
}

func (ls *loans) end(key taskID) *Record {
	same := ls.byID[key]
	if len(same) == 0 {
		return nil
	}
	r := same[0].Record
	ls.set(key, same[1:])
	ls.count--
	ls.bytes -= len(r.Values)
	ls.returned = true
	ls.returning[key.task] = true
	return r
}

func (ls *loans) set(key taskID, same []*loan) {
	if len(same) == 0 {
		delete(ls.byID, key)
	} else {
		ls.byID[key] = same
	}
}

// EmitsAgain reports whether a task has ever emitted a record that it was lent.
func (l *Ledger) EmitsAgain(task int) bool { return l.loans.returning[task] }

// Reclaim ends the loans of a task that will emit no more. The records are dead: the caller must store and Release them.
func (l *Ledger) Reclaim(task int) []*Record {
	return l.reclaim(func(lent *loan) bool { return lent.Task == task })
}

// Overdue is like Reclaim, for the records that Sweep has found their spouts to pass over for two timeouts.
func (l *Ledger) Overdue() []*Record {
	overdue := l.loans.overdue
	l.loans.overdue = nil
	return overdue
}

// sweepLoans ages the loans, if the spout has had the chance to end them.
func (l *Ledger) sweepLoans(polled bool) {
	loans := &l.loans
	// A spout that is slowed for an outage may not get to its failed records. That is no excuse if it has
	// nothing else to emit, or if the bolt works again and it brings back none.
	idle, mended := l.pending.generation == loans.generation, l.acked > loans.acked
	able := l.pace == 0 || idle || mended && !loans.returned
	loans.returned, loans.acked, loans.generation = false, l.acked, l.pending.generation
	if !polled || !able || l.pending.count >= l.window.limit {
		return
	}
	loans.overdue = append(loans.overdue, l.reclaim(func(lent *loan) bool {
		lent.passedOver++
		return lent.passedOver > 2*sweepsPerTimeout
	})...)
}

// reclaim returns the chosen records in the order in which they were lent.
func (l *Ledger) reclaim(choose func(*loan) bool) []*Record {
	var chosen []*loan
	for key, same := range l.loans.byID {
		l.loans.set(key, slices.DeleteFunc(same, func(lent *loan) bool {
			if !choose(lent) {
				return false
			}
			chosen = append(chosen, lent)
			return true
		}))
	}
	slices.SortFunc(chosen, func(a, b *loan) int { return cmp.Compare(a.serial, b.serial) })
	var dead []*Record
	for _, lent := range chosen {
		l.loans.count--
		l.loans.bytes -= len(lent.Values)
		l.records++
		l.bytes += len(lent.Values)
		l.judge.release(lent.Record, time.Time{})
		dead = append(dead, lent.Record)
	}
	if len(dead) > 0 {
		l.resumePace()
	}
	return dead
}
