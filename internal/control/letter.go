package control

import (
	"fmt"
	"math"

	"github.com/galestream/gale/topology/wire"
)

// ByField returns the letter's values for a person to read. They are safe to encode as JSON, so a
// number that JSON lacks is given as text.
func (l Letter) ByField() map[string]any {
	values := map[string]any{}
	if !wire.Holds(l.Values, len(l.Fields)) {
		return values
	}
	rest := l.Values
	for _, field := range l.Fields {
		var value []byte
		value, rest = wire.Cut(rest)
		values[field] = finite(wire.ToAny(value))
	}
	return values
}

func finite(value any) any {
	switch v := value.(type) {
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return fmt.Sprint(v)
		}
	case []any:
		for i := range v {
			v[i] = finite(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = finite(v[key])
		}
	}
	return value
}
