package control

import (
	"maps"
	"slices"
)

// KeysOf returns the keys of each component's values, in order, or nil if there are none.
func KeysOf(values ByComponent) map[string][]string {
	if len(values) == 0 {
		return nil
	}
	keys := map[string][]string{}
	for component, byKey := range values {
		keys[component] = slices.Sorted(maps.Keys(byKey))
	}
	return keys
}
