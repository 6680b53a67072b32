package dataplane

import (
	"testing"

	"github.com/galestream/gale/topology"
)

func TestStateMemoryIsWhatIsSetOrAShareOfTheRequestOrOfTheSlot(t *testing.T) {
	t.Parallel()
	const mib = 1 << 20
	for _, c := range []struct{ set, request, slot, want, limit topology.Size }{
		{slot: 3000 * mib, want: 1000 * mib},
		{slot: mib, want: mib},
		{request: 300 * mib, slot: 3000 * mib, want: 200 * mib, limit: 600 * mib},
		{set: 50 * mib, request: 300 * mib, slot: 3000 * mib, want: 50 * mib, limit: 600 * mib},
		{set: 500 * mib, request: 300 * mib, slot: 3000 * mib, want: 500 * mib, limit: 1000 * mib},
	} {
		spec := &topology.Spec{
			Config: topology.Config{StateMemory: c.set, Guarantee: topology.ExactlyOnce},
			Spouts: []topology.Component{{ID: "s", Parallelism: 2, Requests: topology.Resources{Memory: c.request}}},
		}
		executors := []int{0, 1}
		if got, limit := stateMemory(spec, executors, c.slot), spec.MemoryLimit(executors); got != c.want || limit != c.limit {
			t.Errorf("%+v: got %v, within %v", c, got, limit)
		}
	}
}
