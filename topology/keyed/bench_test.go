package keyed_test

import (
	"fmt"
	"iter"
	"slices"
	"testing"

	"github.com/galestream/gale/topology/keyed"
	"github.com/galestream/gale/topology/wire"
)

// benchmarkCalls makes calls that each change one of a thousand keys.
func benchmarkCalls[V any](b *testing.B, change func(*V)) {
	store := keyed.NewStore(nil, 0, 1, func(string) iter.Seq[keyed.Record] { return slices.Values([]keyed.Record{}) })
	cells, err := keyed.NewCells[V](store, "values", keyed.Options{TrackChanges: true})
	if err != nil {
		b.Fatal(err)
	}
	var keys [1024][]byte
	for i := range keys {
		keys[i] = wire.AppendString(nil, fmt.Sprint("word", i))
	}
	for i := 0; b.Loop(); i++ {
		change(&cells.At(keys[i%len(keys)], nil).Value)
		store.Keep()
	}
}

// BenchmarkCount is what the count bolt does for a tuple.
func BenchmarkCount(b *testing.B) { benchmarkCalls(b, func(n *int64) { *n++ }) }

func BenchmarkStructWithBytes(b *testing.B) {
	type last struct {
		N    int
		Body []byte
	}
	body := make([]byte, 64)
	benchmarkCalls(b, func(v *last) { *v = last{v.N + 1, body} })
}
