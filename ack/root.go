// Package ack tracks tuple trees: the XOR acker, and the spout's ledger of what is pending and what is
// to be replayed. It has no clock, socket or goroutine; time is an argument.
//
// Every tuple in a tree has a random edge id, which reaches the acker twice: from the task that
// emitted the tuple and from the task that finished with it. The XOR of all that has arrived is
// therefore zero exactly when the tree is complete, whatever the order.
//
// While records flow fast, up to MaxMember of them in a row share one tree, so that their tuples are acked
// together. Each is still failed alone. One that a bolt holds is detached: it gets a tree of its own besides,
// and is acked when both are complete.
//
// It is part of the gale binary and of every job. Programs do not call it, and its API may change in any release.
package ack

// Root identifies one attempt at one spout tuple. It carries its own addresses, so that any task can
// route a message about it. Zero is never a root.
//
//	| acker: 8 bits | spout executor: 12 | shared: 1 | slot in the ledger: 19 | generation: 24 |
//
// The records that share a tree have one generation, and slots that differ only in their low bits, the member.
// Member 0 stands for the tree itself.
type Root uint64

const (
	generationBits = 24
	slotBits       = 19
	spoutShift     = generationBits + slotBits + 1
	spoutBits      = 12
	memberBits     = 7

	generationMask      = 1<<generationBits - 1
	sharedFlag     Root = 1 << (generationBits + slotBits)
	memberMask     Root = MaxMember << generationBits
)

// MaxMember is the most records that share a tree.
const MaxMember = 1<<memberBits - 1

func makeRoot(acker, spout, slot int, generation uint32) Root {
	return Root(acker)<<(spoutShift+spoutBits) | Root(spout)<<spoutShift | Root(slot)<<generationBits | Root(generation&generationMask)
}

// Acker is the index, among the topology's ackers, of the one that tracks the tree.
func (r Root) Acker() int { return int(r >> (spoutShift + spoutBits)) }

// Spout is the id of the executor that emitted the root.
func (r Root) Spout() int { return int(r>>spoutShift) & (1<<spoutBits - 1) }

func (r Root) slot() int { return int(r>>generationBits) & (1<<slotBits - 1) }

// Shared reports whether the record's tree is also that of others.
func (r Root) Shared() bool { return r&sharedFlag != 0 }

// Member is a shared root's place in its tree.
func (r Root) Member() byte { return byte(r>>generationBits) & MaxMember }

// WithMember returns the root of another record in a shared tree.
func (r Root) WithMember(member byte) Root { return r&^memberMask | Root(member)<<generationBits }

// Tree returns the root under which a tuple is acked.
func (r Root) Tree() Root {
	if r.Shared() {
		return r &^ memberMask
	}
	return r
}

// Own returns the root of the record's own tree.
func (r Root) Own() Root { return r &^ sharedFlag }

// Bounds is how many spout executors and ackers a topology has.
type Bounds struct{ Spouts, Ackers int }

// Contain reports whether a root's addresses are within the topology.
func (b Bounds) Contain(r Root) bool { return r != 0 && r.Spout() < b.Spouts && r.Acker() < b.Ackers }
