package topology

import (
	"fmt"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
)

// MigrateFrom fills a State or a Table from the stored one of another name, whose values it converts:
//
//	topology.NewState[stats](task, "stats-2", topology.MigrateFrom("stats", func(old int64) (stats, error) {
//		return stats{Total: old}, nil
//	}))
//
// The first checkpoint that has the new state also deletes the old one. So no failure converts a value twice, and the
// option then does nothing. Keep it for as long as a savepoint may have the old state, and give one for each old
// name. If convert returns an error, the task fails to open, and an update is rolled back.
func MigrateFrom[Old, V any](name string, convert func(Old) (V, error)) StateOption {
	return migration(name, state.MigrateValues(name, convert))
}

// MigrateTableFrom is MigrateFrom for a Table whose entries get new names too. Within one key, the new names must differ.
func MigrateTableFrom[OldK, K string | int | int64, Old, V any](name string, convert func(OldK, Old) (K, V, error)) StateOption {
	return migration(name, state.MigrateEntries(name, entryKind[OldK](), entryKind[K](), func(sub []byte, old Old) ([]byte, V, error) {
		entry, value, err := convert(entryOf[OldK](sub), old)
		return appendEntry(nil, entry), value, err
	}))
}

// MigrateTable passes on each entry of the stored Table of that name, if there is one, and discards the table. It is for
// a change that MigrateFrom cannot make: use writes to the states that replace the table. Call it in the function that
// opens the task, after making those. A key's entries come one after another, shorter names first. The key is valid
// during the call.
func MigrateTable[K string | int | int64, V any](task Task, name string, use func(key Tuple, entry K, value V) error) {
	store, decode := storeOf(task, name), must(state.Decoder[V](entryKind[K]()))
	var in host.Input
	err := store.Take(name, func(r state.Record) error {
		value, err := decode(r)
		if err != nil {
			return err
		}
		return use(Tuple(store.Present(&in, r.Key)), entryOf[K](r.Sub), value)
	})
	in.Serial++
	if err != nil {
		failOn(fmt.Errorf("cannot migrate the state %q: %w", name, err))
	}
}

func migration(name string, m state.Migration) StateOption {
	return func(o *stateOptions) {
		checkStateName(name)
		o.set.Migrations = append(o.set.Migrations, m)
	}
}

// DropField discards a field that is in the stored values but no longer in the state's type. The path is the stored
// field names (their tags, if they had any) joined by dots, as in "Address.Zip". Slices, maps, pointers and embedded
// structs add nothing to the path.
func DropField(path string) StateOption {
	return func(o *stateOptions) { o.set.DropFields = append(o.set.DropFields, path) }
}

// DropState discards the stored state or timers of that name, if there is one. Call it in the function that
// opens the task, in place of the call that made it. Otherwise a stored state that is not opened fails the task.
func DropState(task Task, name string) {
	store := unkeyedStoreOf(task, name)
	failOn(store.Drop(name))
	failOn(store.Drop(state.SharedPrefix + name))
}

// UnopenedStates names the stored states that the task has so far not opened, migrated or dropped. It is for a bolt
// whose settings decide which states it has.
func UnopenedStates(task Task) []string {
	if store := storeOrNil(task); store != nil {
		return store.Unopened()
	}
	return nil
}
