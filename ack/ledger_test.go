package ack

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var start = time.Unix(1000, 0)

// simulation runs a ledger against one bolt with a queue, on a simulated clock.
type simulation struct {
	records int
	timeout time.Duration
	// cost and fails describe the bolt.
	cost  func(elapsed time.Duration) time.Duration
	fails func(record int, elapsed time.Duration) bool
	// gap is the time between the records of the input.
	gap time.Duration

	executions, acked, timeouts int
	dead                        []int
	elapsed                     time.Duration
}

type queued struct {
	root   Root
	record int
}

func (s *simulation) run(t interface{ Fatalf(string, ...any) }) {
	l := NewLedger(Config{Timeout: s.timeout, MaxAttempts: 5})
	var queue []queued
	var health Health
	var successes uint64
	now, emitted := start, 0
	for emitted < s.records || l.Unfinished() > 0 {
		s.elapsed = now.Sub(start)
		if s.elapsed > time.Hour {
			t.Fatalf("stuck: %d emitted, %d unfinished, %d dead", emitted, l.Unfinished(), len(s.dead))
		}
		fail := func(root Root, f Failure) {
			if r, dead := l.Fail(root, f, emitted == s.records, now); dead {
				s.dead = append(s.dead, r.ID.(int))
				l.Release(r)
			}
		}
		expired, _, _ := l.Sweep(true, now)
		for _, root := range expired {
			s.timeouts++
			fail(root, Failure{})
		}
		for r := l.Due(now, emitted < s.records); r != nil; r = l.Due(now, emitted < s.records) {
			queue = append(queue, queued{l.Retry(r), r.ID.(int)})
		}
		for ; emitted < s.records && s.elapsed >= time.Duration(emitted)*s.gap && l.HasRoomAt(now); emitted++ {
			queue = append(queue, queued{l.Track(0, 0, 0, emitted, []byte{1}, now), emitted})
		}
		if len(queue) == 0 || s.cost(s.elapsed) < 0 {
			now = l.NextEvent(now)
			continue
		}
		next := queue[0]
		queue, now = queue[1:], now.Add(s.cost(s.elapsed))
		s.executions++
		if s.fails != nil && s.fails(next.record, s.elapsed) {
			f := Failure{Component: "bolt", Task: 2}
			health.Fail(successes, &f)
			fail(next.root, f)
			continue
		}
		successes++
		if _, _, ok := acked(l, next.root, now); ok {
			s.acked++
		}
	}
	if s.acked+len(s.dead) != s.records {
		t.Fatalf("%d acked and %d dead of %d", s.acked, len(s.dead), s.records)
	}
}

func steady(cost time.Duration) func(time.Duration) time.Duration {
	return func(time.Duration) time.Duration { return cost }
}

func TestSlowBoltCausesNoReplays(t *testing.T) {
	slowsDown := func(elapsed time.Duration) time.Duration {
		if elapsed < 20*time.Millisecond {
			return 10 * time.Microsecond
		}
		return 20 * time.Millisecond
	}
	for name, cost := range map[string]func(time.Duration) time.Duration{"always": steady(20 * time.Millisecond), "suddenly": slowsDown} {
		s := simulation{records: 5000, timeout: 5 * time.Second, cost: cost}
		s.run(t)
		if s.executions != s.records {
			t.Errorf("%s slow: %d executions of %d records", name, s.executions, s.records)
		}
	}
}

func TestStalledBoltKillsNoRecordAndCausesNoStorm(t *testing.T) {
	s := simulation{records: 5000, timeout: 5 * time.Second, cost: func(elapsed time.Duration) time.Duration {
		if elapsed > 200*time.Millisecond && elapsed < 10*time.Minute {
			return -1
		}
		return time.Millisecond
	}}
	s.run(t)
	if len(s.dead) > 0 || s.timeouts == 0 || s.executions > s.records*5/4 {
		t.Fatalf("%d dead, %d timeouts, %d executions", len(s.dead), s.timeouts, s.executions)
	}
}

func TestExactlyTheBadRecordsDie(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := simulation{records: rapid.IntRange(100, 1000).Draw(t, "records"), timeout: 30 * time.Second, cost: steady(time.Millisecond)}
		bad := map[int]bool{}
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, s.records-1), 1, 15).Draw(t, "bad") {
			bad[n] = true
		}
		s.fails = func(record int, _ time.Duration) bool { return bad[record] }
		s.run(t)
		if len(s.dead) != len(bad) {
			t.Fatalf("%v died, want %v", s.dead, bad)
		}
	})
}

func TestLongRunOfBadRecordsDoesNotBlockTheRest(t *testing.T) {
	s := simulation{records: 3000, timeout: 30 * time.Second, cost: steady(time.Millisecond),
		fails: func(record int, _ time.Duration) bool { return record >= 500 && record < 1200 }}
	s.run(t)
	if len(s.dead) != 700 {
		t.Fatalf("%d died", len(s.dead))
	}
}

func TestLoneBadRecordDiesPromptly(t *testing.T) {
	for _, bad := range []int{0, 50, 99} {
		s := simulation{records: 100, timeout: 30 * time.Second, cost: steady(time.Millisecond),
			fails: func(record int, _ time.Duration) bool { return record == bad }}
		s.run(t)
		if len(s.dead) != 1 || s.elapsed > 10*time.Second {
			t.Errorf("record %d: %v dead after %v", bad, s.dead, s.elapsed)
		}
	}
}

func TestOutageKillsNoRecordAndSlowsTheSpout(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := simulation{records: rapid.IntRange(2, 2000).Draw(t, "records"), timeout: 30 * time.Second, cost: steady(time.Millisecond)}
		from := time.Duration(rapid.IntRange(0, s.records-2).Draw(t, "from")) * time.Millisecond
		working := rapid.SampledFrom([]float64{0, 0, 0.03}).Draw(t, "share that works")
		if s.records-int(from/time.Millisecond) < 200 {
			working = 0
		}
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		s.fails = func(_ int, elapsed time.Duration) bool {
			return elapsed >= from && elapsed < from+time.Minute && random.Float64() >= working
		}
		s.run(t)
		if len(s.dead) > 0 || s.executions > 2*s.records+2000 || s.elapsed > 70*time.Second {
			t.Fatalf("%d dead, %d executions, done after %v", len(s.dead), s.executions, s.elapsed)
		}
	})
}

func TestTransientFailuresAndLossesAreNoAttempts(t *testing.T) {
	l := NewLedger(Config{Timeout: time.Minute, MaxAttempts: 1})
	now := start
	root := l.Track(0, 0, 0, nil, []byte{7}, now)
	for i := range 50 {
		if i%2 == 0 {
			l.Lose(now)
		} else if _, dead := l.Fail(root, Failure{Component: "bolt", Transient: true, Successes: uint64(i)}, true, now); dead {
			t.Fatal("a transient failure killed the record")
		}
		if _, _, ok := acked(l, root, now); ok {
			t.Fatal("a closed tree was acked")
		}
		now = now.Add(lastRetry)
		root = l.Retry(l.Due(now, false))
	}
	if r := l.Peek(root); r.Attempts != 0 || r.Values[0] != 7 {
		t.Fatalf("got %+v", r)
	}
}

func TestAttemptsFollowTheIDOfARecordThatIsHandedBack(t *testing.T) {
	l := NewLedger(Config{Timeout: time.Minute, MaxAttempts: 3})
	now := start
	for attempt := 1; attempt <= 3; attempt++ {
		root := l.Track(0, 0, 0, "id", nil, now)
		_, dead := l.Fail(root, Failure{Component: "bolt", Successes: uint64(attempt)}, true, now)
		if dead != (attempt == 3) {
			t.Fatalf("attempt %d: dead is %v", attempt, dead)
		}
		now = now.Add(lastRetry)
		if !dead {
			l.HandBack(l.Due(now, false))
		}
	}
}

func TestTimeoutComesOnTimeAndCanBeExtended(t *testing.T) {
	const timeout = 8 * time.Second
	l := NewLedger(Config{Timeout: timeout, MaxAttempts: 5})
	l.Sweep(true, start)
	plain, extended := l.Track(0, 0, 0, nil, nil, start), l.Track(0, 0, 0, nil, nil, start)
	expired := map[Root]time.Duration{}
	for now := start; len(expired) < 2; now = l.NextEvent(now) {
		roots, _, _ := l.Sweep(true, now)
		for _, root := range roots {
			expired[root] = now.Sub(start)
			l.Fail(root, Failure{}, true, now)
		}
		if now.Sub(start) == 5*time.Second {
			l.Extend(extended)
		}
		// Younger trees that complete are no reason to wait.
		acked(l, l.Track(0, 0, 0, nil, nil, now), now)
	}
	if expired[plain] != 9*time.Second || expired[extended] != 14*time.Second {
		t.Fatalf("expired after %v and %v", expired[plain], expired[extended])
	}
}

func TestTreesBehindAWaitingBoltDoNotTimeOut(t *testing.T) {
	const timeout, wait = 8 * time.Second, 100 * time.Second
	l := NewLedger(Config{Timeout: timeout, MaxAttempts: 5})
	l.Sweep(true, start)
	l.Track(0, 0, 0, nil, nil, start)
	keeps := 0
	for now := start; ; now = l.NextEvent(now) {
		if now.Sub(start) <= wait {
			l.Postpone()
		}
		expired, kept, _ := l.Sweep(true, now)
		keeps += len(kept)
		if len(expired) > 0 {
			if now.Sub(start) != wait+timeout/2 || keeps != 12 {
				t.Errorf("it expired after %v, and its acker was told %d times to keep it", now.Sub(start), keeps)
			}
			return
		}
	}
}

func TestSafePositionNeverPassesAnUnfinishedRecord(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := NewLedger(Config{Timeout: time.Hour, Limit: 1000, MaxAttempts: 1000})
		now, emitted, safe := start, 0, 0
		var open []Root
		var handedBack []int
		done := map[int]bool{}
		pick := func() Root {
			if len(open) == 0 {
				return 0
			}
			i := rapid.IntRange(0, len(open)-1).Draw(t, "tree")
			root := open[i]
			open = append(open[:i], open[i+1:]...)
			return root
		}
		ack := func(root Root) {
			if _, id, ok := acked(l, root, now); ok {
				done[id.(int)] = true
			}
		}
		retry := func(handBack bool) {
			now = now.Add(lastRetry)
			for _, id := range handedBack {
				open = append(open, l.Track(0, 0, 0, id, nil, now))
			}
			handedBack = nil
			if r := l.Due(now, false); r != nil && handBack {
				l.HandBack(r)
				handedBack = append(handedBack, r.ID.(int))
			} else if r != nil {
				open = append(open, l.Retry(r))
			}
		}
		mark := func(*rapid.T) { l.Mark(map[string]string{"": strconv.Itoa(emitted)}) }
		check := func(t *rapid.T) {
			if positions := l.Safe(); positions != nil {
				safe, _ = strconv.Atoi(positions[""])
			}
			for n := range safe {
				if !done[n] {
					t.Fatalf("position %d passes record %d", safe, n)
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"emit":  func(*rapid.T) { open = append(open, l.Track(0, 0, 0, emitted, nil, now)); emitted++ },
			"ack":   func(*rapid.T) { ack(pick()) },
			"fail":  func(*rapid.T) { l.Fail(pick(), Failure{Component: "bolt"}, true, now) },
			"lose":  func(*rapid.T) { l.Lose(now) },
			"retry": func(t *rapid.T) { retry(rapid.Bool().Draw(t, "handBack")) },
			"mark":  mark,
			"":      check,
		})
		for len(done) < emitted {
			retry(false)
			ack(pick())
		}
		check(t)
		mark(t)
		check(t)
		if safe != emitted {
			t.Fatalf("position %d after all %d are done", safe, emitted)
		}
	})
}

func TestOutageKillsNoRecordOfASlowStream(t *testing.T) {
	for _, gap := range []time.Duration{2 * time.Second, 20 * time.Second, 5 * time.Minute} {
		s := simulation{records: 10, gap: gap, timeout: 8 * time.Second, cost: steady(time.Millisecond),
			fails: func(_ int, elapsed time.Duration) bool { return elapsed >= 2*gap && elapsed < 2*gap+time.Minute }}
		s.run(t)
		if len(s.dead) > 0 {
			t.Errorf("with a record every %v, %v died", gap, s.dead)
		}
	}
}

func TestARecordThatItsSpoutDropsHoldsPositionsBackUntilItIsStored(t *testing.T) {
	l := NewLedger(Config{Timeout: 8 * time.Second, MaxAttempts: 5})
	l.Fail(l.Track(0, 0, 0, "id", []byte("values"), start), Failure{Component: "bolt"}, false, start)
	l.HandBack(l.Due(start.Add(lastRetry), false))
	l.Mark(map[string]string{"split": "1"})
	for sweep := range 117 {
		// The first hundred find the spout paused.
		_, _, overdue := l.Sweep(sweep >= 100, start.Add(time.Duration(sweep)*time.Second))
		if l.Safe() != nil || (len(overdue) == 1) != (sweep == 116) {
			t.Fatalf("after sweep %d, %v are overdue", sweep, overdue)
		}
		for _, r := range overdue {
			if string(r.Values) != "values" || l.Unfinished() != 1 {
				t.Fatalf("got %+v", r)
			}
			l.Release(r)
		}
	}
	if l.Safe() == nil || l.Unfinished() != 0 {
		t.Fatal("the stored record still holds positions back")
	}
}

func TestRecordsDroppedInAnOutageAreAllReclaimedAndEndTheBackingOff(t *testing.T) {
	l := NewLedger(Config{Timeout: 8 * time.Second, MaxAttempts: 5})
	now := start
	for n := range 2 * certainOutage {
		l.Fail(l.Track(0, 0, 0, "one id for all", []byte{byte(n)}, now), Failure{Component: "bolt"}, false, now)
		now = now.Add(time.Millisecond)
	}
	for range 2 * certainOutage {
		now = now.Add(lastRetry)
		l.HandBack(l.Due(now, false))
	}
	var dead []*Record
	for range 2*sweepsPerTimeout + 2 {
		now = now.Add(time.Second)
		acked(l, l.Track(0, 0, 0, nil, nil, now), now)
		_, _, overdue := l.Sweep(true, now)
		dead = append(dead, overdue...)
	}
	if len(dead) != 2*certainOutage || dead[7].Values[0] != 7 || l.BackingOff() {
		t.Fatalf("%d are dead, and backing off is %v", len(dead), l.BackingOff())
	}
}

func TestLostRecordsThatAreAheadOfTheFailedOnesDoNotCrawlAfterAnOutage(t *testing.T) {
	const lost = 1000
	l := NewLedger(Config{Timeout: time.Hour, MaxAttempts: 5, Limit: 2 * lost})
	for range lost {
		l.Track(0, 0, 0, nil, nil, start)
	}
	l.Lose(start)
	for range 2 * certainOutage {
		l.Fail(l.Track(0, 0, 0, nil, nil, start), Failure{}, false, start)
	}
	for now := start; l.Unfinished() > 0; {
		if now.Sub(start) > time.Second {
			t.Fatalf("%d records are left", l.Unfinished())
		}
		if r := l.Due(now, false); r != nil {
			acked(l, l.Retry(r), now)
		} else {
			now = now.Add(time.Millisecond)
		}
	}
}

func acked(l *Ledger, root Root, now time.Time) (task int, id any, ok bool) {
	l.Complete(root, now, func(t int, i any) { task, id, ok = t, i, true })
	return task, id, ok
}
