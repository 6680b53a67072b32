package segment

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
)

const benchRecords = 500_000

// benchKeys returns keys of 12 characters.
func benchKeys() (keys [][]byte) {
	for i := range benchRecords {
		keys = append(keys, wire.AppendString(nil, fmt.Sprintf("key-%08d", i)))
	}
	return keys
}

func perRecord(b *testing.B) {
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/benchRecords, "ns/record")
}

// BenchmarkCheckpoint takes changes from a task to the segments of a layer.
func BenchmarkCheckpoint(b *testing.B) {
	for name, r := range map[string]state.Record{
		"counts": {Value: wire.AppendInt(nil, 7)},
		"rows":   {Sub: wire.AppendInt(nil, 1_700_000_000_000), Value: wire.AppendString(nil, bytes.Repeat([]byte("r"), 80))},
	} {
		b.Run(name, func(b *testing.B) {
			heap, keys := NewHeap(newSpool(b), "c", 8<<20), benchKeys()
			for b.Loop() {
				for _, r.Key = range keys {
					heap.Add("t", r)
				}
				runs := must(heap.Take())
				must(0, runs.Read().Into(&Writer{Size: runs.Size(), Put: func([]byte) error { return nil }}))
				runs.Release()
			}
			perRecord(b)
		})
	}
}

// BenchmarkRestore indexes eight layers, and reads a table from them.
func BenchmarkRestore(b *testing.B) {
	const layers = 8
	var segments [][]byte
	heap, keys := NewHeap(newSpool(b), "c", 8<<20), benchKeys()
	for i, key := range keys {
		heap.Add("t", state.Record{Key: key, Value: wire.AppendInt(nil, 7)})
		if (i+1)%(benchRecords/layers) == 0 {
			segments = append(segments, must(write(must(heap.Take()).Read()))...)
		}
	}
	for b.Loop() {
		var sources []Source
		for _, segment := range segments {
			index := must(indexOf(segment))
			sources = append(sources, must(ReadTable(1, func(int) (*Index, error) { return index, nil }, "c", "t", allGroups)))
		}
		must(0, Merge(sources...).Each(func(*Record) error { return nil }))
	}
	perRecord(b)
}
