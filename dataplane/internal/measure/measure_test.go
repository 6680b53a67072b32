package measure

import (
	"fmt"
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestAStopwatchCountsEveryMomentOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var s Stopwatch
		var want Spent
		var now time.Duration
		doing, congested := Idle, false
		for range rapid.IntRange(0, 50).Draw(t, "changes") {
			if rapid.Bool().Draw(t, "congestion") {
				congested = !congested
				s.SetCongested(congested, now)
			} else {
				doing = Activity(rapid.IntRange(0, int(activities)-1).Draw(t, "activity"))
				s.Switch(doing, now)
			}
			lasts := time.Duration(rapid.IntRange(0, 1000).Draw(t, "lasts"))
			now += lasts
			if congested {
				want[ForCredit] += lasts
			} else {
				want[doing] += lasts
			}
		}
		if got := s.Read(now); got != want || s.Read(now-1) != want {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestFewStampsStandForManyRecords(t *testing.T) {
	const records = 20_000
	for _, gap := range []time.Duration{time.Microsecond, 100 * time.Microsecond, 10 * time.Millisecond} {
		var alone, together Latencies
		var cohort Cohort
		stamps := 0
		for i := range time.Duration(records) {
			if alone.Due() {
				stamp := alone.Stamp(i * gap)
				alone.Finish(stamp, i*gap+time.Second)
				cohort.Add(stamp)
				stamps++
			}
		}
		each, total := alone.Take(), uint64(0)
		for _, n := range each {
			total += n
		}
		if total < records || total > records+maxStride || stamps > 20+max(records/maxStride, int(2*records*gap/stampEvery)) {
			t.Errorf("%v apart: %d stamps stand for %d records", gap, stamps, total)
		}
		together.FinishAll(&cohort, records*gap)
		if median := together.Take().Quantile(0.5); math.Abs(float64(median)/float64(records*gap/2)-1) > 0.2 || len(cohort.groups) >= maxGroups {
			t.Errorf("%v apart: the median of a cohort of %d groups is %v", gap, len(cohort.groups), median)
		}
		if median := each.Quantile(0.5); (median-time.Second).Abs() > time.Second/16 || alone.Take() != nil {
			t.Errorf("%v apart: the median is %v, or was not taken", gap, median)
		}
		alone.ResetIfIdle(records*gap + time.Second)
		if !alone.Due() {
			t.Errorf("%v apart: the first record after a lull is not timed", gap)
		}
	}
}

func TestTheMostFrequentKeyIsFoundAndNeverOverstated(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var keys Keys
		counts, most := map[string]int{}, 0
		sample := rapid.SliceOfN(rapid.OneOf(rapid.Just(0), rapid.IntRange(0, 1000)), fewestKeys, 400).Draw(t, "keys")
		for _, n := range sample {
			keys.Add(fmt.Append(nil, n), 7)
			counts[fmt.Sprint(n)]++
			most = max(most, counts[fmt.Sprint(n)])
		}
		keys.MostFrequent() // This makes the counts decay.
		key, task, share := keys.MostFrequent()
		total := float64(len(sample))
		if task != 7 || share > float64(counts[string(key)])/total+1e-9 || share < float64(most)/total-1.0/candidates-1e-9 {
			t.Fatalf("%s of task %d has %v; the counts are %v", key, task, share, counts)
		}
	})
}

func ExampleStopwatch() {
	var s Stopwatch
	s.Switch(Busy, time.Second)
	s.SetCongested(true, 4*time.Second)
	spent := s.Read(10 * time.Second)
	fmt.Println(spent[Idle], spent[Busy], spent[ForCredit])
	// Output: 1s 3s 6s
}
