package sink

import (
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

var keyFields = []string{"key"}

// Key returns a value in the form to write as a key, so that values which the fields grouping takes for one key are
// one key outside Gale too. A decimal loses its trailing zeros and a time is in UTC, also within a list or a map.
func Key(v topology.Value) topology.Value {
	switch v.Scalar().Kind() {
	case value.KindDecimal, value.KindFloat, value.KindTime, value.KindList, value.KindMap:
		key, _ := topology.Unpack(keyFields, string(v.AppendKey(nil))) // a key is a valid value
		return key.At(0)
	}
	return v
}
