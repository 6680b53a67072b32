package state_test

import (
	"fmt"
	"iter"
	"slices"
	"testing"

	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
)

// benchmarkCalls makes calls that each change one of a thousand keys.
func benchmarkCalls[V any](b *testing.B, change func(*V)) {
	store := state.NewStore(nil, 0, 1, func(string) iter.Seq[state.Record] { return slices.Values([]state.Record{}) })
	cells, err := state.NewCells[V](store, "values", state.Options{TrackChanges: true})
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
