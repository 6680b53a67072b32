package exec

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/backoff"
)

func TestOnlySeveralBurstsInABeatAreDense(t *testing.T) {
	for gap, want := range map[time.Duration]bool{
		system.Beat / 100: true, system.Beat / 2: true, system.Beat: false, 3 * system.Beat: false, time.Hour: false,
	} {
		var k trickle
		now := time.Unix(1e9, 0)
		for i := range 100 {
			now = now.Add(gap)
			k.burst(1, now)
			if i < 5 && k.dense(now) {
				t.Errorf("%d bursts, %v apart, are dense", i+1, gap)
			}
		}
		if k.dense(now) != want || k.dense(now.Add(trickleBeats*system.Beat)) {
			t.Errorf("bursts that are %v apart have the rate %v", gap, k.rate)
		}
	}
}

func TestASourceThatWaitsForItsOwnRecordsIsHardlySlowed(t *testing.T) {
	const roundTrip, length = 200 * time.Microsecond, 20 * time.Second
	for _, clients := range []int{1, 3, 10, 100} {
		var k trickle
		start := time.Unix(1e9, 0)
		next := make([]time.Time, clients)
		for i := range next {
			next[i] = start.Add(roundTrip * time.Duration(i) / time.Duration(clients))
		}
		records := 0
		for now := start; now.Sub(start) < length; records++ {
			client := &next[records%clients]
			if client.After(now) {
				now = *client
			}
			k.burst(1, now)
			sent := now
			if k.onBeat(now) {
				sent = backoff.Beat(now, system.Beat)
			}
			*client = sent.Add(roundTrip)
		}
		if most := clients * int(length/roundTrip); records < most*9/10 {
			t.Errorf("%d clients sent %d records, of a possible %d", clients, records, most)
		}
	}
}

func TestASourceThatKeepsItsOwnPaceIsMostlySentOnTheBeat(t *testing.T) {
	const records = 100_000
	for _, gap := range []time.Duration{system.Beat / 100, system.Beat * 2 / 5} {
		var k trickle
		now, random, onBeat := time.Unix(1e9, 0), rand.New(rand.NewPCG(1, 2)), 0
		for range records {
			now = now.Add(time.Duration(random.ExpFloat64() * float64(gap)))
			k.burst(1, now)
			if k.onBeat(now) {
				onBeat++
			}
		}
		if onBeat < records*9/10 {
			t.Errorf("of records that are about %v apart, %d in %d were", gap, onBeat, records)
		}
	}
}
