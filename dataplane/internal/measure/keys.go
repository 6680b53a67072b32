package measure

import (
	"bytes"
	"slices"
	"sync"
)

const (
	// candidates is how many keys are followed. Any with more than that part of a sample is among them.
	candidates = 16
	// A sample of fewer than fewestKeys says nothing. One of more than freshKeys fades.
	fewestKeys = 20
	freshKeys  = 64
	fading     = 0.75
)

// Keys finds the commonest of the keys that it is shown, in fixed space, by the Space-Saving algorithm. It is safe
// for concurrent use.
type Keys struct {
	mu    sync.Mutex
	total float64
	top   [candidates]candidate
}

type candidate struct {
	key  []byte
	task int
	// Of count, inherited is from the keys that had the place before.
	count, inherited float64
}

// Add counts a tuple of a task, and copies its key, which is empty if it has none.
func (k *Keys) Add(key []byte, task int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.total++
	if len(key) == 0 {
		return
	}
	least := &k.top[0]
	for i := range k.top {
		c := &k.top[i]
		if c.task == task && bytes.Equal(c.key, key) {
			c.count++
			return
		}
		if c.count < least.count {
			least = c
		}
	}
	*least = candidate{append(least.key[:0], key...), task, least.count + 1, least.count}
}

// Fade makes what has been counted so far matter less.
func (k *Keys) Fade() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.total <= freshKeys {
		return
	}
	k.total *= fading
	for i := range k.top {
		k.top[i].count *= fading
		k.top[i].inherited *= fading
	}
}

// Commonest returns a key, its task, and a share of the tuples that it surely has. The key is nil if too few were counted.
func (k *Keys) Commonest() (key []byte, task int, share float64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, c := range k.top {
		if own := (c.count - c.inherited) / k.total; k.total >= fewestKeys && own > share {
			key, task, share = c.key, c.task, own
		}
	}
	return slices.Clone(key), task, share
}
