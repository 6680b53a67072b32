package host

// Origin names the record that a tuple follows from, so that a bolt which finds a time in the tuple can tell the
// record's split. Only tuples on their way to such a bolt have one. The zero value is no record.
type Origin struct {
	Split SplitID
	// Seq rises from each record of a task to the next.
	Seq uint64
}

// SplitID is the id of a task, and the key of one of its splits. It is never zero, as task ids start at 1.
type SplitID uint64

// SplitKeyBits is the width of a split's key.
const SplitKeyBits = 48

// NewSplitID takes a key of at most SplitKeyBits.
func NewSplitID(task int, key uint64) SplitID { return SplitID(uint64(task)<<SplitKeyBits | key) }

// Task is the id of the task that reads the split.
func (id SplitID) Task() int { return int(id >> SplitKeyBits) }

// Key tells the split from the task's others.
func (id SplitID) Key() uint64 { return uint64(id) & (1<<SplitKeyBits - 1) }
