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

// handBack is a failed record that its spout has been asked to emit again.
type handBack struct {
	*Record
	serial uint64
	// skipped counts the sweeps in which the spout could have emitted it and did not.
	skipped int
}

// handBacks keeps such records until they are emitted again, so that one which never is can be stored.
type handBacks struct {
	// byID has the oldest first, for a spout that reuses ids.
	byID         map[taskID][]*handBack
	count, bytes int
	serial       uint64
	// emitsAgain holds the tasks that have ever emitted such a record again.
	emitsAgain map[int]bool
	// emitted says that one has done so since the last sweep. acked and generation are the ledger's at that sweep.
	emitted    bool
	acked      uint64
	generation uint32
}

// HandBack leaves a due record to its spout. If the spout emits the same id again, Track carries on the record's
// history. Until then, or until it is taken back and released, no later position is Safe. HandBack reports false if
// too many are waiting already, and the caller must then Retry the record.
func (l *Ledger) HandBack(r *Record) bool {
	hs := &l.handBacks
	if hs.count >= maxRecords || hs.bytes >= maxBytes {
		return false
	}
	l.count(r, -1)
	hs.add(r, 1)
	hs.serial++
	key := taskID{r.Task, r.ID}
	hs.byID[key] = append(hs.byID[key], &handBack{Record: r, serial: hs.serial})
	return true
}

// HandBackAll offers every record that waits for a retry, due or not. take reports whether it has passed one to HandBack.
func (l *Ledger) HandBackAll(take func(*Record) bool) {
	l.retries = slices.DeleteFunc(l.retries, func(waiting retry) bool { return take(waiting.record) })
	heap.Init(&l.retries)
}

func (hs *handBacks) add(r *Record, n int) {
	hs.count += n
	hs.bytes += n * len(r.Values)
}

// match returns the record that a spout is emitting again, and forgets it. It returns nil for a new record.
func (hs *handBacks) match(task int, id any) *Record {
	if hs.count == 0 || id == nil {
		return nil
	}
	return hs.remove(taskID{task, id})
}

func (hs *handBacks) remove(key taskID) *Record {
	same := hs.byID[key]
	if len(same) == 0 {
		return nil
	}
	r := same[0].Record
	hs.set(key, same[1:])
	hs.add(r, -1)
	hs.emitted = true
	hs.emitsAgain[key.task] = true
	return r
}

func (hs *handBacks) set(key taskID, same []*handBack) {
	if len(same) == 0 {
		delete(hs.byID, key)
	} else {
		hs.byID[key] = same
	}
}

// EmitsAgain reports whether a task has ever emitted a record that was handed back to it.
func (l *Ledger) EmitsAgain(task int) bool { return l.handBacks.emitsAgain[task] }

// TakeBack returns the records that were handed back to a task which will emit no more. They are dead: the caller
// must store and Release them.
func (l *Ledger) TakeBack(task int) []*Record {
	return l.takeBack(func(h *handBack) bool { return h.Task == task })
}

// sweepHandBacks takes back the records that their spout has had two timeouts' chance to emit again.
func (l *Ledger) sweepHandBacks(polled bool) []*Record {
	hs := &l.handBacks
	// A spout that is slowed down for an outage may not get to its failed records. It has still had its chance if it
	// has nothing else to emit, or if the bolt works again and it emits none of them.
	idle, recovered := l.pending.generation == hs.generation, l.acked > hs.acked
	hadChance := l.emitGap == 0 || idle || recovered && !hs.emitted
	hs.emitted, hs.acked, hs.generation = false, l.acked, l.pending.generation
	if !polled || !hadChance || l.pending.count >= l.window.limit {
		return nil
	}
	return l.takeBack(func(h *handBack) bool {
		h.skipped++
		return h.skipped > 2*sweepsPerTimeout
	})
}

// takeBack returns the chosen records in the order in which they were handed back.
func (l *Ledger) takeBack(choose func(*handBack) bool) (dead []*Record) {
	var chosen []*handBack
	for key, same := range l.handBacks.byID {
		l.handBacks.set(key, slices.DeleteFunc(same, func(h *handBack) bool {
			if !choose(h) {
				return false
			}
			chosen = append(chosen, h)
			return true
		}))
	}
	slices.SortFunc(chosen, func(a, b *handBack) int { return cmp.Compare(a.serial, b.serial) })
	for _, h := range chosen {
		l.handBacks.add(h.Record, -1)
		l.count(h.Record, 1)
		h.stopFailing(time.Time{})
		dead = append(dead, h.Record)
	}
	if len(dead) > 0 {
		l.endBackOff()
	}
	return dead
}
