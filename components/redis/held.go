package redis

import (
	"sync"
	"time"
)

// held is the entries that a task has read, and that the server does not yet know to be done with. What Gale
// lets a spout have pending, and maxKept, bound it.
type held struct {
	// touched is when each was last delivered or renewed. It belongs to the consumer's goroutine.
	touched map[string]time.Time

	mu       sync.Mutex
	finished []string
}

// take reports whether an entry is new. One that is on its way through the topology is not emitted again.
func (h *held) take(id string, now time.Time) bool {
	_, known := h.touched[id]
	h.touched[id] = now
	return !known
}

// finish may be called from any goroutine.
func (h *held) finish(id string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.finished = append(h.finished, id)
}

// toAck returns the finished entries, until forget is given them.
func (h *held) toAck() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.finished[:len(h.finished):len(h.finished)]
}

// forget takes the first of those that toAck returned.
func (h *held) forget(acked []string) {
	for _, id := range acked {
		delete(h.touched, id)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.finished = h.finished[len(acked):]
}

// untouchedSince returns the entries that need to be renewed.
func (h *held) untouchedSince(t time.Time) (ids []string) {
	for id, touched := range h.touched {
		if touched.Before(t) {
			ids = append(ids, id)
		}
	}
	return ids
}
