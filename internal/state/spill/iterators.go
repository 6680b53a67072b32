package spill

import (
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// iterators keeps those that are not in use, since making one costs as much as a read. An iterator sees the database as
// it was, and keeps its files from being deleted. So every write makes them all expire.
type iterators struct {
	// lastFilters says whether to use the Bloom filters of the last level.
	lastFilters atomic.Bool

	mu     sync.Mutex
	idle   []iterator
	writes uint64
}

type iterator struct {
	*pebble.Iterator
	// writes is how many there had been when it was made.
	writes uint64
}

func (p *iterators) take(db *pebble.DB) (it iterator, err error) {
	p.mu.Lock()
	it.writes = p.writes
	if last := len(p.idle) - 1; last >= 0 {
		it, p.idle = p.idle[last], p.idle[:last]
	}
	p.mu.Unlock()
	if it.Iterator == nil {
		it.Iterator, err = db.NewIter(&pebble.IterOptions{UseL6Filters: p.lastFilters.Load()})
	}
	return it, err
}

// put returns the error that the iterator has had, if any.
func (p *iterators) put(it iterator) error {
	p.mu.Lock()
	keep := it.writes == p.writes && it.Error() == nil
	if keep {
		p.idle = append(p.idle, it)
	}
	p.mu.Unlock()
	if keep {
		return nil
	}
	return it.Close()
}

func (p *iterators) expire() {
	p.mu.Lock()
	idle := p.idle
	p.idle = nil
	p.writes++
	p.mu.Unlock()
	for _, it := range idle {
		it.Close()
	}
}
