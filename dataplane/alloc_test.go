//go:build !race

package dataplane_test

import (
	"runtime"
	"testing"
)

// The race detector makes sync.Pool drop buffers at random, so this runs only without it.
func TestTheHotPathAllocatesNothingForEachTuple(t *testing.T) {
	for _, s := range shapes {
		t.Run(string(s.guarantee), func(t *testing.T) { checkAllocations(t, s) })
	}
}

func checkAllocations(t *testing.T, s shape) {
	b, words := wordCount(t, s, 500_000)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	r := run(t, b)
	runtime.ReadMemStats(&after)
	if counted := r.metricsOf("count").Executed; counted != uint64(words) {
		t.Fatalf("%d of %d words were counted", counted, words)
	}
	// What remains is the set-up, the maps of words and the buffers. One for each line would be 500,000.
	if allocations := after.Mallocs - before.Mallocs; allocations > 100_000 {
		t.Fatalf("%d allocations for %d words", allocations, words)
	}
}
