package measure

import (
	"bytes"
	"slices"
	"sync"
)

const (
	// candidates is how many keys are followed. Any key with over a sixteenth of a sample is among them.
	candidates = 16
	// A sample of fewer than fewestKeys says nothing. One of more than freshKeys decays.
	fewestKeys = 20
	freshKeys  = 64
	decay      = 0.75
)

// Keys finds the most frequent of the keys that it is shown, in fixed space, by the Space-Saving algorithm. It is safe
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

// MostFrequent returns a key, its task, and a share of the tuples that it surely has. The key is nil if too few were
// counted. What has been counted so far then decays, so that the next answer follows the newer keys.
func (k *Keys) MostFrequent() (key []byte, task int, share float64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, c := range k.top {
		if own := (c.count - c.inherited) / k.total; k.total >= fewestKeys && own > share {
			key, task, share = c.key, c.task, own
		}
	}
	if k.total > freshKeys {
		k.total *= decay
		for i := range k.top {
			k.top[i].count *= decay
			k.top[i].inherited *= decay
		}
	}
	return slices.Clone(key), task, share
}
