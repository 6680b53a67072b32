package supervisor

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var epoch = time.Unix(1e9, 0)

// runFor starts the worker as soon as it may, ends it after a time, and returns how long it must then wait.
func runFor(l *lifecycle, d time.Duration, reports, wasKilled bool) time.Duration {
	now := l.since
	l.enter(launching, now)
	l.enter(running, now)
	if reports {
		l.lastReport = now
	}
	now = now.Add(d)
	l.ended(wasKilled, now)
	if a, at := l.next(true, now); a == nothing {
		return at.Sub(now)
	}
	return 0
}

func TestCrashesBackOffUntilAWorkerRunsSteadily(t *testing.T) {
	l := &lifecycle{since: epoch}
	var delays []time.Duration
	for range 100 {
		delays = append(delays, runFor(l, time.Second, true, false))
	}
	if delays[0] != 0 || delays[1] == 0 || delays[2] != 2*delays[1] || !slices.IsSorted(delays) || delays[99] != slowestRestart {
		t.Errorf("the delays are %v", delays)
	}
	if d := runFor(l, time.Second, true, true); d != slowestAfterKilled {
		t.Errorf("a worker that was killed waits %v", d)
	}
	if d := runFor(l, time.Second, false, true); d != slowestRestart {
		t.Errorf("a worker that was killed before it ever reported waits only %v", d)
	}
	if d := runFor(l, stableAfter, true, false); d != 0 {
		t.Errorf("after a steady run it waits %v", d)
	}
}

// The test plays the supervisor, and keeps its own record of the process to judge each decision by.
func TestLifeUnderAnyEvents(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var l lifecycle
		now, wanted := epoch, true
		var exists, up, reported, termed, shot bool
		var lastSign, termedAt, endedAt time.Time
		t.Repeat(map[string]func(*rapid.T){
			"time passes": func(t *rapid.T) {
				now = now.Add(rapid.SampledFrom([]time.Duration{time.Millisecond, time.Second, termGrace, silenceLimit, startLimit}).Draw(t, "for"))
			},
			"the assignment changes": func(*rapid.T) { wanted = !wanted },
			"it comes up": func(*rapid.T) {
				if exists && !up {
					l.enter(running, now)
					up, lastSign = true, now
				}
			},
			"it reports": func(*rapid.T) {
				if up {
					l.lastReport, reported, lastSign = now, true, now
				}
			},
			"the supervisor wakes from a freeze": func(*rapid.T) {
				l.resetSilence(now)
				if reported {
					lastSign = now
				}
			},
			"it ends": func(t *rapid.T) {
				if exists {
					l.ended(rapid.Bool().Draw(t, "killed"), now)
					exists, up, reported, termed, shot, endedAt = false, false, false, false, false, now
				}
			},
			"": func(t *rapid.T) {
				limit := startLimit
				if reported {
					limit = silenceLimit
				}
				a, at := l.next(wanted, now)
				want := nothing
				switch {
				case !exists && !wanted:
					want = remove
				case !exists && (a == start || now.Sub(endedAt) >= slowestRestart):
					want = start
				case !up || shot:
				case termed && now.Sub(termedAt) >= termGrace, !termed && wanted && now.Sub(lastSign) >= limit:
					want = kill
				case !termed && !wanted:
					want = terminate
				}
				if a != want {
					t.Fatalf("the action is %d, not %d", a, want)
				}
				switch a {
				case nothing:
					if onlyEvents := exists && !up || shot; at.IsZero() != onlyEvents {
						t.Fatalf("it would look again at %v", at)
					} else if then, _ := l.next(wanted, at); !onlyEvents && (then == nothing || !at.After(now)) {
						t.Fatalf("there is nothing to do at %v", at)
					}
				case start:
					l.enter(launching, now)
					exists = true
				case terminate:
					l.enter(terminated, now)
					termed, termedAt = true, now
				case kill:
					l.enter(killed, now)
					shot = true
				case remove:
					l = lifecycle{}
				}
			},
		})
	})
}
