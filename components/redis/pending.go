package redis

import (
	"sync"
	"time"
)

// pendingEntries is the entries that a task has read and not yet acked to the server. It is bounded by maxKept and by
// what Gale lets a spout have pending.
type pendingEntries struct {
	// touched is when each was last delivered or renewed. It belongs to the consumer's goroutine.
	touched map[string]time.Time

	mu       sync.Mutex
	finished []string
}

// take reports whether an entry is new. One that is on its way through the topology is not emitted again.
func (h *pendingEntries) take(id string, now time.Time) bool {
	_, known := h.touched[id]
	h.touched[id] = now
	return !known
}

// finish may be called from any goroutine.
func (h *pendingEntries) finish(id string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.finished = append(h.finished, id)
}

// toAck returns the finished entries. They stay until they are passed to forget.
func (h *pendingEntries) toAck() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.finished[:len(h.finished):len(h.finished)]
}

// forget removes some entries, which must be the first of those that toAck returned.
func (h *pendingEntries) forget(acked []string) {
	for _, id := range acked {
		delete(h.touched, id)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.finished = h.finished[len(acked):]
}

// untouchedSince returns the entries that need to be renewed.
func (h *pendingEntries) untouchedSince(t time.Time) (ids []string) {
	for id, touched := range h.touched {
		if touched.Before(t) {
			ids = append(ids, id)
		}
	}
	return ids
}
