package control

import (
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
)

// StatePath is where the worker of a task gives the Values of a key in canonical form. It answers 503 if
// the task is not open there, or is too busy to answer.
func StatePath(task int, key []byte) string {
	return "/state/" + strconv.Itoa(task) + "?key=" + hex.EncodeToString(key)
}

// Values is what one key has in each of a bolt's states, safe to encode as JSON. For a table that is a map.
type Values map[string]any

// Add adds one of the key's records.
func (v Values) Add(table string, r state.Record) {
	if !wire.Holds(r.Value, 1) {
		return
	}
	value := finite(wire.ToAny(r.Value))
	if !wire.Holds(r.Sub, 1) {
		v[table] = value
		return
	}
	entries, ok := v[table].(map[string]any)
	if !ok {
		entries = map[string]any{}
		v[table] = entries
	}
	entries[fmt.Sprint(wire.ToAny(r.Sub))] = value
}
