package memory

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"time"
)

func TestOnlyScannedMemoryEarnsHeadroom(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct {
		live, scanned uint64
		want          int
	}{
		{0, 0, 100}, {8 * mib, mib, 100}, {64 * mib, mib, 25}, {4096 * mib, mib, 10},
		{1024 * mib, 512 * mib, 50}, {1024 * mib, 1030 * mib, 100},
	} {
		if got := gcPercent(c.live, c.scanned); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func percentNow() int {
	samples := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(samples)
	return int(samples[0].Value.Uint64())
}

func TestHeadroomFollowsTheHeapUntilTheProgramSetsItsOwn(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(defaultPercent))
	collectUntil := func(want int) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); percentNow() != want; runtime.GC() {
			if time.Now().After(deadline) {
				t.Fatalf("GOGC is %d, want %d", percentNow(), want)
			}
		}
	}
	slab := make([]byte, 512<<20)
	runtime.GC()
	t.Setenv("GOGC", "100")
	LimitHeadroom()
	if got := percentNow(); got != defaultPercent {
		t.Errorf("the user's GOGC became %d", got)
	}
	t.Setenv("GOGC", "")
	LimitHeadroom()
	collectUntil(minPercent)
	runtime.KeepAlive(slab)
	collectUntil(defaultPercent)

	debug.SetGCPercent(300)
	adjustHeadroom(defaultPercent)
	if got := percentNow(); got != 300 {
		t.Errorf("the program's GOGC became %d", got)
	}
}
