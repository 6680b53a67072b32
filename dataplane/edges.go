package dataplane

import (
	"slices"
	"sync/atomic"

	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
	"golang.org/x/sys/cpu"
)

// maxSampledKey is the size of the largest key that can be found to be hot.
const maxSampledKey = 4 << 10

// edge is one of a bolt's inputs, as one executor sees it.
type edge struct {
	_        cpu.CacheLinePad
	received atomic.Uint64
	// key holds the positions of the fields that it is grouped by.
	key []int
	_   cpu.CacheLinePad
}

// layEdges follows the making of the senders.
func (b *bolt) layEdges() {
	b.edges = make([]edge, len(b.component.Inputs))
	bySource := map[string][]*edge{}
	for i, in := range b.component.Inputs {
		source := b.run.spec.Component(in.From)
		if bySource[in.From] == nil {
			bySource[in.From] = make([]*edge, len(source.Declared.Streams))
		}
		stream := source.StreamIndex(in.Stream)
		bySource[in.From][stream] = &b.edges[i]
		if in.Grouping != topology.ByFields && in.Grouping != topology.PartialKey {
			continue
		}
		for _, field := range in.Fields {
			b.edges[i].key = append(b.edges[i].key, slices.Index(source.Declared.Streams[stream].Fields, field))
		}
		b.keyed = true
		b.keysWanted.Store(keysSampled)
	}
	for _, s := range b.senders {
		s.edges = bySource[s.component.ID]
	}
}

// sampling reports whether anyone wants a look at the next tuple. Only a batch that is not brisk gives one.
func (b *bolt) sampling() bool {
	return b.keysWanted.Load() > 0 || len(b.streams) == 0 && b.out.taps.hungry()
}

// sample looks at the tuple that is about to be executed.
func (b *bolt) sample(values [][]byte) {
	if b.keysWanted.Load() > 0 {
		b.keysWanted.Add(-1)
		key := b.sampledKey[:0]
		for _, position := range b.edge.key {
			if len(key)+len(values[position]) > maxSampledKey {
				key = key[:0]
				break
			}
			key = wire.AppendKey(key, values[position])
		}
		b.keys.Add(key, b.current.id)
		b.sampledKey = key
	}
	if len(b.streams) == 0 && b.out.taps.hungry() {
		b.out.taps.offer(b.current.id, b.source, values)
	}
}
