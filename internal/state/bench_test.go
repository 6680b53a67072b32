package state_test

import (
	"fmt"
	"iter"
	"slices"
	"testing"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
)

func nothing(string) iter.Seq[state.Record] { return slices.Values([]state.Record{}) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// keyOf appends a key of 12 characters.
func keyOf(dst []byte, n int) []byte {
	dst = append(dst, "\xacuser"...)
	for range 8 {
		dst, n = append(dst, byte('0'+n%10)), n/10
	}
	return dst
}

// benchmarkCalls makes calls that each use one of a thousand keys.
func benchmarkCalls[V any](b *testing.B, use func(cells *state.Cells[V], key []byte)) {
	store := state.NewStore(nil, 0, 1, nothing)
	cells := must(state.NewCells[V](store, "values", state.Options{TrackChanges: true}))
	var keys [1024][]byte
	for i := range keys {
		keys[i] = wire.AppendString(make([]byte, 0, 16), fmt.Sprint("word", i))
	}
	for i := 0; b.Loop(); i++ {
		use(cells, keys[i%len(keys)])
		store.Keep()
	}
}

// BenchmarkCount is what the count bolt does for a tuple.
func BenchmarkCount(b *testing.B) {
	benchmarkCalls(b, func(cells *state.Cells[int64], key []byte) { cells.At(key, nil).Value++ })
}

func BenchmarkStructWithBytes(b *testing.B) {
	type last struct {
		N    int
		Body []byte
	}
	body := make([]byte, 64)
	benchmarkCalls(b, func(cells *state.Cells[last], key []byte) {
		v := &cells.At(key, nil).Value
		*v = last{v.N + 1, body}
	})
}

func BenchmarkGetSlice(b *testing.B) {
	benchmarkCalls(b, func(cells *state.Cells[[]int64], key []byte) {
		if _, ok := cells.Get(key, nil); !ok {
			cells.At(key, nil).Value = make([]int64, 100)
		}
	})
}

func BenchmarkNewKey(b *testing.B) {
	store := state.NewStore(nil, 0, 1, nothing)
	cells := must(state.NewCells[int64](store, "values", state.Options{}))
	key := make([]byte, 0, 16)
	for i := 0; b.Loop(); i++ {
		cells.At(keyOf(key, i), nil).Value++
		store.Keep()
	}
}

func BenchmarkRestore(b *testing.B) {
	r := state.Record{Key: make([]byte, 0, 16), Value: wire.AppendInt(nil, 300)}
	store := state.NewStore(nil, 0, 1, func(string) iter.Seq[state.Record] {
		return func(yield func(state.Record) bool) {
			for i := range b.N {
				if !yield(state.Record{Key: keyOf(r.Key, i), Value: r.Value}) {
					return
				}
			}
		}
	})
	must(state.NewCells[int64](store, "values", state.Options{}))
}

// BenchmarkTimer sets a timer and fires another, with 100,000 waiting.
func BenchmarkTimer(b *testing.B) {
	store := state.NewStore(&host.Stream{}, 0, 1, nothing)
	timers := must(state.NewTimers(store, "timers", true, func(host.Tuple, int64, host.Output) error { return nil }))
	key := make([]byte, 0, 16)
	for i := 0; b.Loop(); i++ {
		store.Watermark = 1e12 + int64(i/100)
		timers.Set(keyOf(key, i), store.Watermark+1000)
		store.Keep()
		if due := store.Due(); due != nil && due.Fire(host.Output{}, nil) == nil {
			store.Keep()
		}
	}
}
