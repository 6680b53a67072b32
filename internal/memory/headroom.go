package memory

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	defaultPercent = 100
	// minHeadroom and minPercent keep collections rare enough that their fixed costs do not matter.
	minHeadroom = 16 << 20
	minPercent  = 10
)

// gcPercent returns the GOGC for a heap with so many live bytes, of which the collector scans some.
//
// By default the heap may double between collections, to pay for the work of scanning it. But state is kept without
// pointers, and costs the collector nothing. So only what is scanned earns headroom.
func gcPercent(live, scanned uint64) int {
	return int(min(max(100*max(scanned, minHeadroom)/max(live, 1), minPercent), defaultPercent))
}

// LimitHeadroom sets GOGC after each collection, as gcPercent says. It is for a process whose whole purpose is to run a
// topology. It does nothing if the user has set GOGC, and stops if the program does.
func LimitHeadroom() {
	if os.Getenv("GOGC") == "" {
		adjustHeadroom(defaultPercent)
	}
}

// adjustHeadroom is given the GOGC that it last set.
func adjustHeadroom(percent int) {
	samples := []metrics.Sample{{Name: "/gc/gogc:percent"}, {Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
	metrics.Read(samples)
	if samples[0].Value.Uint64() != uint64(percent) {
		return
	}
	next := gcPercent(samples[1].Value.Uint64(), samples[2].Value.Uint64())
	if next != percent {
		debug.SetGCPercent(next)
	}
	// The next collection frees this object. It has a pointer so that it shares its memory with no other.
	runtime.AddCleanup(new(*byte), adjustHeadroom, next)
}
