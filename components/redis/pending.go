package redis

import (
	"hash/maphash"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

// pendingEntries is the entries that a task has read and not yet acked to the server. It is bounded by maxKept and by
// what Gale lets a spout have pending. Except for finish, it belongs to the consumer's goroutine.
//
// An id alone does not identify an entry. A new primary that lacks the last entries may give their ids to others.
type pendingEntries struct {
	entries map[string]pendingEntry
	// done lists the entries that the topology has finished with, oldest first.
	done []string
	// connection counts the task's connections.
	connection int32

	mu       sync.Mutex
	finished []string
}

type pendingEntry struct {
	digest uint64
	// touched is when it was last delivered or renewed.
	touched time.Time
	// inFlight counts the tuples with its id that are not finished. connection is the last that delivered it.
	inFlight, connection int32
}

var digestSeed = maphash.MakeSeed()

func digestOf(values map[string]any) (digest uint64) {
	for field, value := range values {
		text, _ := value.(string)
		digest += (maphash.String(digestSeed, field) | 1) * (maphash.String(digestSeed, text) ^ 1)
	}
	return digest
}

// take reports whether an entry is new, in which case finish must follow. One that is on its way through the topology
// is not emitted again.
func (h *pendingEntries) take(entry goredis.XMessage, now time.Time) bool {
	e, known := h.entries[entry.ID]
	digest := digestOf(entry.Values)
	isNew := !known || entry.Values != nil && digest != e.digest
	if isNew {
		e.digest = digest
		e.inFlight++
	}
	e.touched, e.connection = now, h.connection
	h.entries[entry.ID] = e
	return isNew
}

func (h *pendingEntries) has(id string) bool {
	_, known := h.entries[id]
	return known
}

// reconnect notes that the server may be another. No entry is acked until this one has delivered it too.
func (h *pendingEntries) reconnect() { h.connection++ }

// finish may be called from any goroutine.
func (h *pendingEntries) finish(id string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.finished = append(h.finished, id)
}

// countDone returns how many entries wait for their ack.
func (h *pendingEntries) countDone() int {
	h.mu.Lock()
	finished := h.finished
	h.finished = nil
	h.mu.Unlock()
	for _, id := range finished {
		e := h.entries[id]
		e.inFlight--
		h.entries[id] = e
		if e.inFlight == 0 {
			h.done = append(h.done, id)
		}
	}
	return len(h.done)
}

// toAck looks at up to limit of the oldest done entries, and returns how many, and the ids of those that this server has
// delivered. While rereading, it stops at one that the server may yet deliver. They stay until forget.
func (h *pendingEntries) toAck(limit int, rereading bool) (ids []string, n int) {
	for _, id := range h.done[:min(limit, len(h.done))] {
		switch e, known := h.entries[id]; {
		case !known || e.inFlight > 0:
		case e.connection == h.connection:
			ids = append(ids, id)
		case rereading:
			return ids, n
		}
		n++
	}
	return ids, n
}

// forget removes the n oldest done entries.
func (h *pendingEntries) forget(n int) {
	for _, id := range h.done[:n] {
		if h.entries[id].inFlight == 0 {
			delete(h.entries, id)
		}
	}
	h.done = h.done[n:]
}

// renew returns the entries that were last touched before a time, and touches them. It leaves out those that this
// server has turned out not to have given to the task.
func (h *pendingEntries) renew(before, now time.Time, rereading bool) (ids []string) {
	for id, e := range h.entries {
		if e.touched.Before(before) && (rereading || e.connection == h.connection) {
			ids = append(ids, id)
			e.touched = now
			h.entries[id] = e
		}
	}
	return ids
}
