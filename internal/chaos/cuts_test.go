package chaos

import (
	"testing"

	"github.com/galestream/gale/api/types"
)

func TestACutMayCostAllTheWorkersAtOneEnd(t *testing.T) {
	workers := []types.Worker{{Node: "a", PID: 1}, {Node: "b", PID: 2}, {Node: "b", PID: 3}}
	for _, c := range []struct {
		from, to              string
		victims, minSurvivors int
	}{{"a", "b", 3, 1}, {"c", "b", 2, 0}, {"b", "b", 2, 1}} {
		if victims, minSurvivors := atEnds(workers, c.from, c.to); len(victims) != c.victims || minSurvivors != c.minSurvivors {
			t.Errorf("%+v: got %v and %d", c, victims, minSurvivors)
		}
	}
}
