package sink

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// play writes batches 0 to count-1 with one writer, which takes no time. It returns those that succeeded, in order, and
// the number of tries. A batch that fails for the fifth time after another's success is given up.
func play(t *testing.T, count int, fails func(batch int, elapsed time.Duration) bool) (written []int, tries int) {
	q := backlog[int]{writers: 1}
	for n := range count {
		q.add(n)
	}
	start := time.Unix(1e9, 0)
	writtenAtFirstFailure := map[int]int{}
	for now := start; len(q.queue)+len(q.accused) > 0; {
		e, wakeAt := q.take(now)
		if e == nil && (!wakeAt.After(now) || now.Sub(start) > time.Hour) {
			t.Fatalf("stuck after %v, with %v written", now.Sub(start), written)
		}
		if e == nil {
			now = wakeAt
			continue
		}
		tries++
		if !fails(e.batch, now.Sub(start)) {
			written = append(written, e.batch)
			q.succeeded()
			continue
		}
		if e.doubts == 0 {
			writtenAtFirstFailure[e.batch] = len(written)
		}
		if e.strikes < 4 {
			q.putBack(e, len(written) > writtenAtFirstFailure[e.batch], now)
		}
	}
	return written, tries
}

func TestABacklogKeepsItsOrderAndItsPaceInAnOutage(t *testing.T) {
	t.Parallel()
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		count, outage := 1+random.IntN(100), time.Duration(random.Int64N(int64(10*time.Minute)))
		written, tries := play(t, count, func(_ int, elapsed time.Duration) bool { return elapsed < outage })
		if len(written) != count || !slices.IsSorted(written) || tries-count > 2*outageRecords+16+int(outage.Seconds()) {
			t.Fatalf("seed %d: %d tries in %v wrote %v", seed, tries, outage, written)
		}
	}
}

func TestBadBatchesHoldUpNoOthers(t *testing.T) {
	t.Parallel()
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		count, share := 1+random.IntN(100), random.Float64()
		var good []int
		for n := range count {
			if n == count-1 || random.Float64() > share {
				good = append(good, n)
			}
		}
		if written, _ := play(t, count, func(n int, _ time.Duration) bool { return !slices.Contains(good, n) }); !slices.Equal(written, good) {
			t.Fatalf("seed %d: wrote %v of %v", seed, written, good)
		}
	}
}

func TestShortRunsOfBadBatchesCostNoPause(t *testing.T) {
	t.Parallel()
	play(t, 10*outageRecords, func(n int, elapsed time.Duration) bool {
		good := n%outageRecords == outageRecords-1
		if good && elapsed > 0 {
			t.Fatalf("batch %d waited for %v", n, elapsed)
		}
		return !good
	})
}
