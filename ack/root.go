// Package ack tracks tuple trees: the XOR acker, and the spout's ledger of what is pending and what is
// to be replayed. It has no clock, socket or goroutine; time is an argument.
//
// Every tuple in a tree has a random edge id, which reaches the acker twice: from the task that
// emitted the tuple and from the task that finished with it. The XOR of all that has arrived is
// therefore zero exactly when the tree is complete, whatever the order.
package ack

// Root identifies one attempt at one spout tuple. It carries its own addresses, so that any task can
// route a message about it. Zero is never a root.
//
//	| acker: 8 bits | spout executor: 12 | slot in the ledger: 20 | generation of the slot: 24 |
type Root uint64

const (
	generationBits = 24
	slotBits       = 20
	spoutBits      = 12

	generationMask = 1<<generationBits - 1
)

func makeRoot(acker, spout, slot int, generation uint32) Root {
	return Root(acker)<<(spoutBits+slotBits+generationBits) | Root(spout)<<(slotBits+generationBits) |
		Root(slot)<<generationBits | Root(generation&generationMask)
}

// Acker is the index, among the topology's ackers, of the one that tracks the tree.
func (r Root) Acker() int { return int(r >> (spoutBits + slotBits + generationBits)) }

// Spout is the id of the executor that emitted the root.
func (r Root) Spout() int { return int(r>>(slotBits+generationBits)) & (1<<spoutBits - 1) }

func (r Root) slot() int { return int(r>>generationBits) & (1<<slotBits - 1) }

// Bounds is how many spout executors and ackers a topology has.
type Bounds struct{ Spouts, Ackers int }

// Hold reports whether a root's addresses are within the topology.
func (b Bounds) Hold(r Root) bool { return r != 0 && r.Spout() < b.Spouts && r.Acker() < b.Ackers }
