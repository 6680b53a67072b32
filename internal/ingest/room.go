package ingest

import "time"

const (
	// An upload falls behind while it sends under steadyRate bytes a second, and is stalled once it is stalledAfter behind.
	steadyRate   = 256 << 10
	stalledAfter = 250 * time.Millisecond
)

// claim is one call's share of a room.
type claim struct {
	bytes int64
	// paidUntil is the time up to which its upload has kept up with steadyRate. A fast start earns nothing for later.
	paidUntil time.Time
	// left says that it has given up its share, and evicted that it was made to.
	left, evicted bool
	// onEvict is told of that.
	onEvict func()
}

// room decides which calls a server holds. When it is full, an upload that has stalled makes way for a call
// that needs its place or its bytes. A call whose body has arrived never does.
type room struct {
	maxCalls int
	maxBytes int64

	calls     int
	bytes     int64
	uploading map[*claim]bool
}

// enter reports whether there is a place for a new call.
func (r *room) enter(c *claim, now time.Time) bool {
	if r.calls >= r.maxCalls {
		// Senders that keep opening connections must not fill the room with uploads too young to count as stalled.
		crowded := len(r.uploading) > r.maxCalls/2
		slowest := r.slowest(func(other *claim) bool { return crowded || other.stalled(now) })
		if slowest == nil {
			return false
		}
		r.evict(slowest)
	}
	c.paidUntil = now
	r.calls++
	r.uploading[c] = true
	return true
}

// advance notes that some bytes of an upload have arrived.
func (c *claim) advance(bytes int, now time.Time) {
	c.paidUntil = c.paidUntil.Add(time.Duration(bytes) * time.Second / steadyRate)
	if c.paidUntil.After(now) {
		c.paidUntil = now
	}
}

func (c *claim) stalled(now time.Time) bool { return now.Sub(c.paidUntil) >= stalledAfter }

// hold reports whether a call may keep so many more bytes.
func (r *room) hold(c *claim, bytes int, now time.Time) bool {
	for !c.left && r.bytes+int64(bytes) > r.maxBytes {
		slowest := r.slowest(func(other *claim) bool { return other != c && other.bytes > 0 && other.stalled(now) })
		if slowest == nil {
			return false
		}
		r.evict(slowest)
	}
	if c.left {
		return false
	}
	c.bytes += int64(bytes)
	r.bytes += int64(bytes)
	return true
}

// slowest returns the eligible upload that is furthest behind, or nil.
func (r *room) slowest(eligible func(*claim) bool) (found *claim) {
	for c := range r.uploading {
		if eligible(c) && (found == nil || c.paidUntil.Before(found.paidUntil)) {
			found = c
		}
	}
	return found
}

func (r *room) evict(c *claim) {
	r.leave(c)
	c.evicted = true
	c.onEvict()
}

// uploaded says that a call reads no more of its body.
func (r *room) uploaded(c *claim) { delete(r.uploading, c) }

func (r *room) leave(c *claim) {
	if c.left {
		return
	}
	c.left = true
	r.uploaded(c)
	r.calls--
	r.bytes -= c.bytes
}
