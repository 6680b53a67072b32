package frame

// A topology with checkpoints draws no edge ids, so there the argument of a Tuples frame is free to say that its
// tuples are dead letters being replayed. It then has replayTag in its high half, and their round in its low half.
const replayTag = 0xdead1e77

// MarkReplay says that the body, which must be empty, will have only dead letters of a round. Reset undoes that.
func (b *Batch) MarkReplay(round uint32) { b.Seed = Edges(replayTag<<32 | uint64(round)) }

// Replay returns what MarkReplay was given for the batch, or 0.
func (c *Cursor) Replay() (round uint32) {
	if c.edges>>32 != replayTag {
		return 0
	}
	return uint32(c.edges)
}
