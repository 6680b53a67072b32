package dataplane

import (
	"cmp"
	"slices"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/internal/state"
)

// The tuples that a checkpoint had stored come before any new one, and are let in by the same rules: in order, and
// none past a transient failure.
//
// Each meets the watermark that its task had then. After a change in the number of tasks, a task starts with the
// highest watermark of the old ones, for which the queue of one that was behind would be late. So its store's
// watermark is put back, and climbs to that again as the tuples are done with.

// queueRestored adds a task's stored tuples, which are in order.
func (x *exact) queueRestored(t *boltTask, records []*ack.Record) {
	for _, r := range records {
		t.store.Watermark = min(t.store.Watermark, r.ID.(input).seen)
	}
	x.restored = append(x.restored, records...)
	slices.SortStableFunc(x.restored, func(a, b *ack.Record) int { return cmp.Compare(a.ID.(input).seen, b.ID.(input).seen) })
	for _, r := range x.restored {
		in := r.ID.(input)
		in.order = x.bolt.nextOrder()
		r.ID = in
	}
}

// executeRestored goes on until the executor is wanted elsewhere. It returns when it is next needed.
func (x *exact) executeRestored(now time.Time) (wakeAt time.Time) {
	for len(x.restored) > 0 {
		if admitted, again := x.retries.Admit(now); !admitted {
			return again
		}
		r := x.restored[0]
		x.catchUpWatermarks()
		x.restored[0] = nil
		x.restored = x.restored[1:]
		x.executeStored(r, now)
		if len(x.restored) == 0 {
			x.restored = nil
			x.catchUpWatermarks()
		} else if x.bolt.interrupted.Load() {
			return now
		}
	}
	return wakeAt
}

// catchUpWatermarks takes those that were put back as far as the tuples that are not done with allow.
func (x *exact) catchUpWatermarks() {
	next := state.Forever
	if len(x.restored) > 0 {
		next = x.restored[0].ID.(input).seen
	}
	for _, t := range x.bolt.bolts {
		if t.store.Watermark < min(t.watermark, next) {
			seen, _ := x.holdBack()
			t.setWatermark(min(t.watermark, seen))
			x.bolt.clock.stale = true
		}
	}
}
