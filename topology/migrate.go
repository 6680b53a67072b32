package topology

import "github.com/galestream/gale/internal/state"

// MigrateFrom fills a State or a Table from the stored one of another name, whose values it converts:
//
//	topology.NewState[stats](task, "stats-2", topology.MigrateFrom("stats", func(old int64) (stats, error) {
//		return stats{Total: old}, nil
//	}))
//
// The old state goes in the checkpoint that first has the new one. So no value is converted twice, whatever fails,
// and the option does nothing from then on. Keep it for as long as a savepoint may have the old state, and give
// one for each old name. An error fails the task as it opens, which undoes an update.
func MigrateFrom[Old, V any](name string, convert func(Old) (V, error)) StateOption {
	return migration(name, state.MigrateValues(name, convert))
}

// MigrateTableFrom is MigrateFrom for a Table whose entries get new names too. No two of a key may get the same.
func MigrateTableFrom[OldK, K string | int | int64, Old, V any](name string, convert func(OldK, Old) (K, V, error)) StateOption {
	return migration(name, state.MigrateEntries(name, entryKind[OldK](), entryKind[K](), func(sub []byte, old Old) ([]byte, V, error) {
		entry, value, err := convert(entryOf[OldK](sub), old)
		return appendEntry(nil, entry), value, err
	}))
}

func migration(name string, m state.Migration) StateOption {
	return func(o *stateOptions) {
		o.Migrations = append(o.Migrations, must(m, checkID("the name of a state", name)))
	}
}

// DropField gives up a field that stored values have and the state's type no longer does. The path has the names
// under which the fields were stored, which are their tags if they had any, with dots between: "Address.Zip". Slices,
// maps, pointers and embedded structs add nothing to it.
func DropField(path string) StateOption {
	return func(o *stateOptions) { o.DropFields = append(o.DropFields, path) }
}

// DropState gives up the stored State, Table or Timers of that name, if there is one. Call it in the function that
// opens the task, in place of the call that made it. Otherwise a stored state that is not opened fails the task.
func DropState(task Task, name string) {
	store := storeOf(task, name)
	must(store, store.Drop(name))
}

// UnopenedStates names the stored states that the task has so far not opened, migrated or dropped. It is for a bolt
// whose settings decide which states it has.
func UnopenedStates(task Task) []string {
	if store := storeOrNil(task); store != nil {
		return store.Unopened()
	}
	return nil
}
