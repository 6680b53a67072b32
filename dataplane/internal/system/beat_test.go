package system

import (
	"sync"
	"testing"
	"time"
)

func TestEveryWaitForTheBeatEnds(t *testing.T) {
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			wait := Real{}.NewWaiter()
			for range 20 {
				// A wait may end early, but not again and again.
				for until, waits := NextBeat(time.Now()), 1; time.Now().Before(until); waits++ {
					if waits > 5 {
						t.Error("the waits for one beat keep ending early")
						return
					}
					wait(t.Context(), nil, until)
				}
			}
		})
	}
	wg.Wait()
}

func TestOnlyTheNextBeatHasATick(t *testing.T) {
	now := time.Now()
	for _, at := range []time.Time{Never, NextBeat(now).Add(-1), NextBeat(now).Add(-Beat), NextBeat(now.Add(time.Hour))} {
		if beats.tickAt(at) != nil {
			t.Errorf("at %v, %v has one", now, at)
		}
	}
}
