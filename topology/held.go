package topology

import (
	"fmt"
	"sync"

	"github.com/galestream/gale/internal/host"
)

// Hold lets the bolt ack the tuple later. It returns a copy, and the tuple is not complete until that copy is acked
// or failed.
func (t Tuple) Hold() *Held {
	in := t.holdable()
	h := &Held{in: in.Clone()}
	h.Tuple = Tuple(h.in.Tuple())
	h.anchor, h.call = in.Runner.Hold(&h.in)
	return h
}

func (t Tuple) holdable() *host.Input {
	in := t.input()
	if in.Runner == nil {
		panic(misuse(in, "held a copy of a tuple; only the tuple given to Execute can be held"))
	}
	return in
}

// Held is a tuple that a bolt acks or fails after Execute has returned, from any goroutine. It must do one or the other,
// once, within the message timeout.
type Held struct {
	Tuple
	in     host.Input
	anchor host.Anchor
	call   *host.Call
}

// Ack says that the bolt is done with the tuple. A second Ack or Fail is shown as an error in the status.
func (h *Held) Ack() { h.settle(nil) }

// Fail fails the tuple, as an error from Execute would. cause must not be nil.
func (h *Held) Fail(cause error) { h.settle(orNoCause(cause, h.in.Receiver)) }

func orNoCause(cause error, bolt string) error {
	if cause == nil {
		return fmt.Errorf("%s failed the tuple and gave no cause", bolt)
	}
	return cause
}

func (h *Held) settle(cause error) {
	if err := h.anchor.Settle(cause); err != nil {
		h.call.Runner.Mistake(h.call, nil, fmt.Errorf("%s settled %v from %s twice: %w", h.in.Receiver, h.Tuple, h.in.Stream.Component, err))
	}
}

// Extend restarts the message timeout of the tuple's tree. While the Execute that held the tuple has not returned, it
// also keeps the tuples that are queued for the bolt from timing out, for half a timeout. So a bolt can wait out an outage.
func (h *Held) Extend() { h.anchor.Extend() }

// Output emits tuples anchored to this one, from any goroutine, until it is acked or failed.
func (h *Held) Output() Output { return Output(h.call.Output()).Anchor(h) }

// HeldBatch holds tuples that a bolt will most likely ack together, such as those of one write. That costs far less than a
// Hold of each, but gives no copy to read and nothing to anchor to. The tuples are numbered from 0 as they are added.
//
// The zero value is empty. Any goroutine may call the methods other than Add.
type HeldBatch struct {
	mu sync.Mutex
	// bulk has all the tuples until one is singled out. From then on each has them, with nil for those that are settled.
	bulk host.Bulk
	each []host.Anchor
	size int
	bolt string
}

// Add holds the tuple being executed. A batch belongs to one task.
func (b *HeldBatch) Add(t Tuple) {
	in := t.holdable()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.size == 0 {
		b.bulk, b.bolt = in.Runner.NewBulk(), in.Receiver
	}
	b.size++
	if b.bulk == nil || !b.bulk.Add() {
		b.split()
		b.each = append(b.each, t.Hold().anchor)
	}
}

// Len is the number of tuples that have been added since the last AckRest.
func (b *HeldBatch) Len() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.size
}

// Ack acks one tuple, unless it has been acked or failed.
func (b *HeldBatch) Ack(i int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.settle(i, nil)
}

// Fail fails one tuple, unless it has been acked or failed. cause must not be nil.
func (b *HeldBatch) Fail(i int, cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.settle(i, orNoCause(cause, b.bolt))
}

// AckRest acks all the tuples that have been neither acked nor failed, and empties the batch.
func (b *HeldBatch) AckRest() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bulk != nil {
		b.bulk.Ack()
		b.bulk = nil
	}
	for i := range b.each {
		b.settle(i, nil)
	}
	b.each, b.size = b.each[:0], 0
}

// Extend restarts the message timeout of the tuples that have been neither acked nor failed.
func (b *HeldBatch) Extend() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.split()
	for _, anchor := range b.each {
		if anchor != nil {
			anchor.Extend()
		}
	}
}

func (b *HeldBatch) settle(i int, cause error) {
	b.split()
	if anchor := b.each[i]; anchor != nil {
		b.each[i] = nil
		_ = anchor.Settle(cause) // nothing else has the anchor
	}
}

func (b *HeldBatch) split() {
	if b.bulk != nil {
		b.each = b.bulk.Split(b.each)
		b.bulk = nil
	}
}
