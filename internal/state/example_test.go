package state_test

import (
	"fmt"
	"iter"
	"log"
	"slices"

	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
)

// The runner ends each call with Keep or Undo, and takes the changes at a checkpoint.
func ExampleStore() {
	store := state.NewStore(nil, 0, 1, func(string) iter.Seq[state.Record] { return slices.Values([]state.Record{}) })
	counts, err := state.NewCells[int64](store, "counts", state.Options{})
	if err != nil {
		log.Panic(err)
	}
	store.Seal()

	key := wire.AppendString(nil, "wind")
	counts.At(key, nil).Value++
	store.Keep()
	counts.At(key, nil).Value += 100
	store.Undo() // This call failed.

	err = store.Changes(func(table string, r state.Record) {
		fmt.Println(table, wire.ToAny(r.Key), wire.ToAny(r.Value))
	})
	if err != nil {
		log.Panic(err)
	}
	// Output: counts wind 1
}
