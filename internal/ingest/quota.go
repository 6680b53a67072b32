package ingest

import "time"

const (
	// An upload falls behind while it sends under minRate bytes a second, and is stalled once it is stalledAfter behind.
	minRate      = 256 << 10
	stalledAfter = 250 * time.Millisecond
)

// call is one request's share of a quota.
type call struct {
	bytes int64
	// onScheduleAt is the time up to which its upload has kept up with minRate. It never passes the present, so a fast
	// start does not make up for a later stall.
	onScheduleAt time.Time
	// released is set once it has given up its share, and evicted if it was forced to.
	released, evicted bool
	// onEvict is called when it is evicted.
	onEvict func()
}

// quota decides which calls a server holds. When it is full, a stalled upload is evicted for a call that needs its
// place or its bytes. A call whose body has arrived is never evicted.
type quota struct {
	maxCalls int
	maxBytes int64

	calls     int
	bytes     int64
	uploading map[*call]bool
}

// admit reports whether there is a place for a new call.
func (q *quota) admit(c *call, now time.Time) bool {
	if q.calls >= q.maxCalls {
		// Senders that keep opening connections must not fill the quota with uploads too young to count as stalled.
		crowded := len(q.uploading) > q.maxCalls/2
		slowest := q.slowest(func(other *call) bool { return crowded || other.stalled(now) })
		if slowest == nil {
			return false
		}
		q.evict(slowest)
	}
	c.onScheduleAt = now
	q.calls++
	q.uploading[c] = true
	return true
}

// advance notes that some bytes of an upload have arrived.
func (c *call) advance(bytes int, now time.Time) {
	c.onScheduleAt = c.onScheduleAt.Add(time.Duration(bytes) * time.Second / minRate)
	if c.onScheduleAt.After(now) {
		c.onScheduleAt = now
	}
}

func (c *call) stalled(now time.Time) bool { return now.Sub(c.onScheduleAt) >= stalledAfter }

// reserve counts more bytes against a call, and reports whether they fit.
func (q *quota) reserve(c *call, bytes int, now time.Time) bool {
	for !c.released && q.bytes+int64(bytes) > q.maxBytes {
		slowest := q.slowest(func(other *call) bool { return other != c && other.bytes > 0 && other.stalled(now) })
		if slowest == nil {
			return false
		}
		q.evict(slowest)
	}
	if c.released {
		return false
	}
	c.bytes += int64(bytes)
	q.bytes += int64(bytes)
	return true
}

// slowest returns the eligible upload that is furthest behind, or nil.
func (q *quota) slowest(eligible func(*call) bool) (found *call) {
	for c := range q.uploading {
		if eligible(c) && (found == nil || c.onScheduleAt.Before(found.onScheduleAt)) {
			found = c
		}
	}
	return found
}

func (q *quota) evict(c *call) {
	q.release(c)
	c.evicted = true
	c.onEvict()
}

// uploaded says that a call reads no more of its body.
func (q *quota) uploaded(c *call) { delete(q.uploading, c) }

func (q *quota) release(c *call) {
	if c.released {
		return
	}
	c.released = true
	q.uploaded(c)
	q.calls--
	q.bytes -= c.bytes
}
