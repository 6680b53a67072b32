package inspect

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/galestream/gale/dataplane/internal/measure"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/wire"
)

const (
	// keysSampled is how many of a bolt executor's keys are looked at between two readings.
	keysSampled = 256
	// maxSampledKey is the size of the largest key that can be found to be hot, and keyText how much of a field is shown.
	maxSampledKey = 4 << 10
	keyText       = 80
)

// KeySampler finds the most frequent key of a bolt executor. Only the executor calls Add.
type KeySampler struct {
	wanted  atomic.Int32
	keys    measure.Keys
	scratch []byte
	// spellings has the values of the sample's keys that have decimals or offsets, which the canonical form leaves out.
	spellings sync.Map
}

// Start asks for a fresh sample.
func (s *KeySampler) Start() { s.wanted.Store(keysSampled) }

// Wanting reports whether the sample is incomplete.
func (s *KeySampler) Wanting() bool { return s.wanted.Load() > 0 }

// Add takes a task's tuple, whose key is the values at some positions.
func (s *KeySampler) Add(task int, values [][]byte, positions []int) {
	s.wanted.Add(-1)
	key := s.scratch[:0]
	for _, position := range positions {
		if len(key)+len(values[position]) > maxSampledKey {
			key = key[:0]
			break
		}
		key = wire.AppendKey(key, values[position])
	}
	if len(key) > 0 && slices.ContainsFunc(positions, func(p int) bool { return wire.FormatOf(values[p]) > 1 }) {
		var spelling []byte
		for _, position := range positions {
			spelling = append(spelling, values[position]...)
		}
		s.spellings.LoadOrStore(string(key), spelling)
	}
	s.keys.Add(key, task)
	s.scratch = key
}

// Hottest returns the most frequent key, or nil, and starts the next sample.
func (s *KeySampler) Hottest() *metrics.HotKey {
	key, task, share := s.keys.MostFrequent()
	spelling, spelled := s.spellings.Load(string(key))
	s.spellings.Clear()
	if spelled {
		// The next sample may be empty.
		s.spellings.Store(string(key), spelling)
		key = spelling.([]byte)
	}
	s.Start()
	if key == nil {
		return nil
	}
	hot := &metrics.HotKey{Task: task, Share: share}
	for len(key) > 0 {
		var value []byte
		value, key = wire.Cut(key)
		hot.Key = append(hot.Key, control.ValueText(value, keyText))
	}
	return hot
}
