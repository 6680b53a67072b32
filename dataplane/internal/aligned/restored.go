package aligned

import (
	"cmp"
	"slices"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/state"
)

// The tuples that a checkpoint had stored come before any new one, and are let in by the same rules: in order, and
// none past a transient failure.
//
// Each meets the watermark that its task had then. After a change in the number of tasks, a task starts with the
// highest watermark of the old ones, for which the queue of one that was behind would be late. So its state's
// watermark is put back, and climbs to that again as the tuples are done with.

// queueRestored adds a task's stored tuples, which are in order.
func (b *bolt) queueRestored(t *boltTask, records []*ack.Record) {
	for _, r := range records {
		t.State.Watermark = min(t.State.Watermark, tupleOf(r).seen)
	}
	b.restored = append(b.restored, records...)
	slices.SortStableFunc(b.restored, func(x, y *ack.Record) int { return cmp.Compare(tupleOf(x).seen, tupleOf(y).seen) })
	for _, r := range b.restored {
		tupleOf(r).order = b.nextOrder()
	}
}

// executeRestored goes on until the executor is wanted elsewhere. It returns when it is next needed.
func (b *bolt) executeRestored(now time.Time) time.Time {
	for len(b.restored) > 0 {
		if admitted, again := b.retries.Admit(now); !admitted {
			return again
		}
		r := b.restored[0]
		b.catchUpWatermarks()
		b.restored[0] = nil
		b.restored = b.restored[1:]
		b.executeAgain(r, now)
		if len(b.restored) == 0 {
			b.restored = nil
			b.catchUpWatermarks()
		} else if b.Interrupted.Load() {
			return now
		}
	}
	return system.Never
}

// catchUpWatermarks takes those that were put back as far as the tuples that are not done with allow.
func (b *bolt) catchUpWatermarks() {
	next := state.Forever
	if len(b.restored) > 0 {
		next = tupleOf(b.restored[0]).seen
	}
	for _, t := range b.Tasks {
		if t.State.Watermark < min(t.Reached, next) {
			seen, _ := b.HoldBack()
			t.SetWatermark(min(t.Reached, seen))
			b.ReviewWatermarks()
		}
	}
}
