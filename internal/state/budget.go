package state

import "sync/atomic"

// Budget is the memory that the stores of one worker share. It is safe for concurrent use.
type Budget struct {
	limit int64
	open  func() (Disk, error)
	// used is the bytes that the stores have in memory, and stores is how many there are.
	used, stores atomic.Int64
}

// NewBudget returns a budget of so many bytes. open is called by each store that has to spill, when it first does.
// Its errors are as those of a Disk.
func NewBudget(limit int64, open func() (Disk, error)) *Budget {
	return &Budget{limit: limit, open: open}
}

// Limit is the size of the budget, in bytes.
func (b *Budget) Limit() int64 { return b.limit }

// Used is how many bytes the stores have in memory.
func (b *Budget) Used() int64 { return b.used.Load() }

// share is what each store may have when all need more.
func (b *Budget) share() int64 { return b.limit / max(b.stores.Load(), 1) }

// Usage says how much state a store has, and where.
type Usage struct {
	// Records counts them wherever they are, and Bytes is their stored size, as of the last Changes. Gale's own are left out.
	Records int
	Bytes   int64
	// Memory is the bytes of memory that the store takes, and Spilled the stored size of what is only on disk.
	Memory, Spilled int64
}
