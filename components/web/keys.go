package web

import (
	"crypto/sha256"
	"encoding/binary"
	"net/http"
	"time"
)

const (
	// keyHeader is where a node puts a digest of the caller's Idempotency-Key.
	keyHeader = "Key-Digest"
	// With the default max_waiting and checkpoint_interval, a task takes fewer calls than defaultKeys in defaultKeyTTL.
	defaultKeyTTL            = time.Hour
	defaultKeys, highestKeys = 1_000_000, 100_000_000
)

// progress is what is remembered of an idempotency key. It is part of a stored format.
type progress struct {
	// Body is a digest of the body that the key came with.
	Body uint64 `json:"b"`
	// Emitted is how many of the body's records have been emitted, by all calls together.
	Emitted int `json:"n"`
}

func digestOf(body []byte) uint64 {
	sum := sha256.Sum256(body)
	return binary.BigEndian.Uint64(sum[:])
}

// keyStore is the part of a topology.SpoutState that idempotencyKeys needs.
type keyStore interface {
	Get(key string) (progress, bool)
	Set(key string, value progress)
	Delete(key string)
	Len() int
}

// idempotencyKeys makes a repeated call emit only the records that its earlier tries did not. The count changes with
// each Next, so a checkpoint has exactly the count that goes with the rest of its state, even in the middle of a call.
// Only Next may use it.
type idempotencyKeys struct {
	store keyStore
	limit int
	// durable says that there are checkpoints. A key that does not fit is then refused. Otherwise it takes the
	// place of the oldest, which is the least likely to come again.
	durable bool
	// oldestFirst lists the keys, unless they are durable.
	oldestFirst []string
}

// resume returns how many of a call's records were emitted before, and whether to record its progress. If refusal has a
// status, the call is refused.
func (k *idempotencyKeys) resume(c *call) (emitted int, remember bool, refusal response) {
	known, found := k.store.Get(c.key)
	if !found && !k.durable && c.total > 0 {
		k.makeRoomFor(c.key)
	}
	switch {
	case found && known.Body != c.digest:
		refusal = responsef(http.StatusUnprocessableEntity, "that Idempotency-Key has been used with another body; give each body a key of its own")
	case found || k.store.Len() < k.limit:
		return known.Emitted, true, refusal
	case k.durable:
		refusal = responsef(http.StatusTooManyRequests,
			"a task of the spout remembers %d idempotency keys, which is its max_keys; try again later, or raise that or lower key_ttl", k.limit)
	}
	return 0, false, refusal
}

func (k *idempotencyKeys) makeRoomFor(key string) {
	expired := max(0, len(k.oldestFirst)-k.store.Len())
	k.oldestFirst = k.oldestFirst[expired:]
	for len(k.oldestFirst) > 0 && k.store.Len() >= k.limit {
		k.store.Delete(k.oldestFirst[0])
		k.oldestFirst = k.oldestFirst[1:]
	}
	k.oldestFirst = append(k.oldestFirst, key)
}

// save records how far a call has come.
func (k *idempotencyKeys) save(c *call) {
	k.store.Set(c.key, progress{Body: c.digest, Emitted: c.skipped + c.emitted})
}
