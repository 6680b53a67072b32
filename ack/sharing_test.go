package ack

import (
	"math/rand/v2"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// busyLedger has so much going on that its next records share trees.
func busyLedger() *Ledger {
	l := NewLedger(Config{Timeout: time.Minute, MaxAttempts: 1})
	l.window.limit, l.window.fast, l.sharing.unshared = maxWindow, true, 0
	for range shareFrom {
		l.Track(0, 0, 0, nil, nil, time.Time{})
	}
	l.Share(MaxMember)
	return l
}

func TestRecordsThatShareATreeKeepTheirOwnAckOrFail(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random, l, now := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 1)), busyLedger(), time.Time{}
		var acker Acker
		acks, left := map[int]int{}, map[int]int{}
		notify := func(root Root) {
			l.Complete(root, now, func(_ int, id any) {
				acks[id.(int)]++
				if left[id.(int)] > 0 {
					t.Fatalf("record %d was acked with %d messages to come", id, left[id.(int)])
				}
			})
		}
		var messages []func()
		send := func(id int, message func()) {
			left[id]++
			messages = append(messages, func() { left[id]--; message() })
		}
		want, joined := map[int]int{}, map[Root]uint64{}
		for id := range rapid.IntRange(2, 300).Draw(t, "records") {
			root := l.Track(0, 0, 0, id, nil, now)
			want[id] = 1
			for range 1 + random.IntN(3) {
				edge, hold := random.Uint64(), random.Uint64()
				joined[root.Tree()] ^= edge
				switch fate := random.IntN(40); {
				case fate == 0:
					want[id] = 0
					send(id, func() { l.Fail(root, Failure{Component: "bolt"}, false, now); acker.Fail(root, edge, notify) })
				case fate < 5 && root.Shared():
					send(id, func() { acker.Ack(root.Tree(), edge^hold, notify) })
					send(id, func() { acker.Ack(root, hold, notify) })
					if fate == 1 {
						want[id] = 0 // It is held for ever.
					} else {
						send(id, func() { acker.Ack(root.Own(), hold, notify) })
					}
				default:
					send(id, func() { acker.Ack(root.Tree(), edge, notify) })
				}
			}
			if random.IntN(100) == 0 {
				l.Share(MaxMember)
			}
		}
		for tree, edges := range joined {
			messages = append(messages, func() { acker.Ack(tree, edges, notify) })
		}
		random.Shuffle(len(messages), func(i, j int) { messages[i], messages[j] = messages[j], messages[i] })
		for _, message := range messages {
			message()
		}
		for id, n := range want {
			if acks[id] != n {
				t.Fatalf("record %d was acked %d times, not %d", id, acks[id], n)
			}
		}
		acker.Sweep()
		if len(joined) > len(want)/10+8 || len(acker.detached) > 0 {
			t.Fatalf("%d records had %d trees, and %d are left", len(want), len(joined), len(acker.detached))
		}
	})
}

func TestASharedTreesTimeoutIsNoAttempt(t *testing.T) {
	l, now := busyLedger(), time.Time{}
	l.Track(0, 0, 0, nil, nil, now)
	root := l.Track(0, 0, 0, "id", nil, now)
	if !root.Shared() || !l.RetryShared(root.Own(), now) {
		t.Fatalf("got %x", root)
	}
	r := l.Due(now, false)
	if again := l.Retry(r); r.ID != "id" || r.Attempts != 0 || again.Shared() || l.RetryShared(again, now) {
		t.Fatalf("got %+v", r)
	}
}

func TestARecordThatItsSpoutEmitsAgainSharesNoTree(t *testing.T) {
	l, now := busyLedger(), time.Time{}
	l.Track(0, 0, 0, nil, nil, now)
	if root := l.Track(0, 0, 0, "id", nil, now); !l.RetryShared(root, now) {
		t.Fatalf("got %x", root)
	}
	l.HandBack(l.Due(now, false))
	if again := l.Track(0, 0, 0, "id", nil, now); again.Shared() || l.RetryShared(again, now) {
		t.Fatalf("its timeouts never count as attempts, under %x", again)
	}
}
