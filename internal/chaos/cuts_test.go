package chaos

import (
	"testing"

	"github.com/galestream/gale/api/types"
)

func TestACutMayCostAllTheWorkersAtOneEnd(t *testing.T) {
	workers := []types.Worker{{Node: "a", PID: 1}, {Node: "b", PID: 2}, {Node: "b", PID: 3}}
	for _, c := range []struct {
		from, to        string
		victims, spares int
	}{{"a", "b", 3, 1}, {"c", "b", 2, 0}, {"b", "b", 2, 1}} {
		if victims, spares := atEnds(workers, c.from, c.to); len(victims) != c.victims || spares != c.spares {
			t.Errorf("%+v: got %v and %d", c, victims, spares)
		}
	}
}
