package kafka

import (
	"math"

	"github.com/twmb/franz-go/pkg/kgo"
)

// noEnd is the end of a spout that never stops.
var noEnd = place{Offset: math.MaxInt64, Epoch: noEpoch}

// cursor decides which records of a partition are emitted: those after start and before end.
type cursor struct {
	start, end place
	// next is the offset to fetch, in the log as the leader of epoch had it.
	next  int64
	epoch int32
	// located says that a leader has confirmed start and end. Nothing is read until then.
	located bool
}

func newCursor(start, end place) cursor {
	return cursor{start: start, end: end, next: start.first(), epoch: start.Epoch}
}

func (c *cursor) finished() bool { return c.end.Offset == 0 || c.located && c.next >= c.end.Offset }

// position is where a later task carries on.
func (c *cursor) position() place {
	if !c.located {
		return c.start
	}
	read := c.end.until(c.next)
	read.Epoch = c.epoch
	return c.start.union(read)
}

// pass moves past a record, and reports whether it is to be emitted.
func (c *cursor) pass(r *kgo.Record) bool {
	if r.Offset < c.next {
		return false
	}
	if c.start.replacedBy(r) {
		c.start = c.start.until(r.Offset)
	}
	if c.end.replacedBy(r) {
		c.end = c.end.until(r.Offset)
	}
	c.skipTo(r.Offset+1, r.LeaderEpoch)
	return !r.Attrs.IsControl() && !c.start.covers(r) && c.end.covers(r)
}

// skipTo moves forward, but not past the end.
func (c *cursor) skipTo(offset int64, epoch int32) {
	offset = min(offset, c.end.Offset)
	if offset > c.next {
		c.next, c.epoch = offset, epoch
	}
}

// relocated returns the cursor with its position and end where a leader has located them.
func (c *cursor) relocated(position, end place) cursor {
	moved := newCursor(position, end)
	if c.located {
		moved.next = min(c.next, position.Offset)
	}
	moved.located = true
	return moved
}
