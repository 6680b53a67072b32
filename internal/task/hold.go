package task

import (
	"cmp"

	"github.com/galestream/gale/internal/host"
)

// Claim is the engine's side of a held tuple. Any goroutine may call its methods.
type Claim interface {
	// Release acks the tuple if cause is nil, and otherwise fails it. It is the last use of the claim.
	Release(cause error)
	// Extend restarts the tuple's message timeout.
	Extend()
}

// BulkClaim is the engine's side of a host.Bulk.
type BulkClaim interface {
	Add() bool
	Ack()
	// Split returns a claim for each tuple.
	Split() []Claim
}

func (t boltRunner) Hold(kept *host.Input) (host.Anchor, *host.Call) {
	t.watched, t.holding = true, true
	h := &hold{task: t.Bolt, claim: t.engine.Hold(kept)}
	if t.traced {
		t.holdsMu.Lock()
		defer t.holdsMu.Unlock()
		t.stopStaging()
		h.origin = *t.origin
		h.run = t.held.add(h.origin)
	}
	return h, t.share()
}

// hold implements host.Anchor, under every guarantee.
type hold struct {
	task  *Bolt
	claim Claim
	// origin and run are set if the task is traced. The latter is as in heldOrigins.
	origin  host.Origin
	run     uint64
	settled bool
	// mistake turns an ack into a failure, after an emit anchored to the tuple could not be sent.
	mistake error
}

func (h *hold) noteMistake(err error) {
	h.task.holdsMu.Lock()
	defer h.task.holdsMu.Unlock()
	h.mistake = err
}

func (h *hold) Settle(cause error) error {
	h.task.holdsMu.Lock()
	again := h.settled
	h.settled = true
	if h.task.traced && !again {
		h.task.held.remove(h.run)
	}
	cause = cmp.Or(cause, h.mistake)
	h.task.holdsMu.Unlock()
	if again {
		return host.ErrSettled
	}
	if cause == nil {
		h.task.acked.Store(true)
	}
	h.claim.Release(cause)
	return nil
}

func (h *hold) Extend() {
	h.task.holdsMu.Lock()
	defer h.task.holdsMu.Unlock()
	if !h.settled {
		h.claim.Extend()
	}
}

// NewBulk leaves a traced task to Hold, which keeps track of the origins.
func (t boltRunner) NewBulk() host.Bulk {
	if t.traced {
		return nil
	}
	claim := t.engine.NewBulk()
	if claim == nil {
		return nil
	}
	return bulk{claim, t.Bolt}
}

// bulk implements host.Bulk.
type bulk struct {
	BulkClaim
	task *Bolt
}

func (b bulk) Split(to []host.Anchor) []host.Anchor {
	for _, claim := range b.BulkClaim.Split() {
		to = append(to, &hold{task: b.task, claim: claim})
	}
	return to
}
