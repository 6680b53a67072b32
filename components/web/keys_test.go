package web

import (
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

type mapStore map[string]progress

func (m mapStore) Set(key string, value progress) { m[key] = value }
func (m mapStore) Delete(key string)              { delete(m, key) }
func (m mapStore) Len() int                       { return len(m) }

func (m mapStore) Get(key string) (progress, bool) {
	value, ok := m[key]
	return value, ok
}

// snapshot is what a checkpoint has: the keys, and the effects of the records emitted so far.
type snapshot struct {
	keys mapStore
	// effects is by key, and has each record's place in its body.
	effects map[string][]byte
}

func (s snapshot) clone() snapshot { return snapshot{maps.Clone(s.keys), maps.Clone(s.effects)} }

func TestAKeyTakesEffectOnceThroughRetriesCheckpointsAndCrashes(t *testing.T) {
	const limit = 2
	whole := []byte{0, 1, 2}
	rapid.Check(t, func(t *rapid.T) {
		committed := snapshot{mapStore{}, map[string][]byte{}}
		var live, captured snapshot
		var l callTracker
		var waiting, unacked []*call
		var covered int
		restore := func() {
			live, captured, unacked, covered = committed.clone(), committed.clone(), nil, 0
			l = newCallTracker(4, time.Hour, idempotencyKeys{store: live.keys, limit: limit, durable: true})
			l.active = true
		}
		restore()
		check := func(t *rapid.T) {
			waiting = slices.DeleteFunc(waiting, func(p *call) bool {
				if len(p.response) == 0 {
					return false
				}
				switch status := (<-p.response).status; {
				case status == http.StatusOK && (!slices.Equal(committed.effects[p.key], whole) || committed.keys[p.key].Body != p.digest):
					t.Fatalf("200 for %s with %+v committed", p.key, committed)
				case status == http.StatusUnprocessableEntity && live.keys[p.key].Body == p.digest:
					t.Fatal("422 for the same body")
				case status != http.StatusOK && status != http.StatusGatewayTimeout && p.emitted > 0:
					t.Fatalf("status %d with %d emitted", status, p.emitted)
				}
				return true
			})
			for key, effects := range live.effects {
				if len(effects) > len(whole) || !slices.Equal(effects, whole[:len(effects)]) {
					t.Fatalf("%s has had the effects %v", key, effects)
				}
			}
			if len(live.keys) > limit {
				t.Fatalf("%d keys are remembered", len(live.keys))
			}
		}
		emit := func(t *rapid.T) {
			records, p := l.take(rapid.IntRange(1, 3).Draw(t, "limit"))
			for _, record := range records {
				live.effects[p.key] = slices.Concat(live.effects[p.key], record)
				unacked = append(unacked, p)
			}
		}
		barrier := func(*rapid.T) { captured, covered = live.clone(), len(unacked) }
		commit := func(*rapid.T) {
			committed = captured
			for _, p := range unacked[:covered] {
				l.ack(p)
			}
			unacked, covered = unacked[covered:], 0
		}
		t.Repeat(map[string]func(*rapid.T){
			"": check, "emit": emit, "emit again": emit, "barrier": barrier, "commit": commit,
			"post": func(t *rapid.T) {
				p := newCall([][]byte{{0}, {1}, {2}}, 10)
				p.key = rapid.SampledFrom([]string{"a", "a", "b", "c"}).Draw(t, "key")
				p.digest = rapid.SampledFrom([]uint64{1, 1, 1, 2}).Draw(t, "body")
				l.admit(p, time.Time{})
				waiting = append(waiting, p)
			},
			"give up": func(t *rapid.T) {
				if len(waiting) > 0 {
					l.abort(rapid.SampledFrom(waiting).Draw(t, "post"), "late")
				}
			},
			"crash": func(t *rapid.T) {
				l.stop()
				check(t)
				restore()
			},
		})
		for len(l.queue) > 0 {
			emit(t)
		}
		barrier(t)
		commit(t)
		check(t)
		if len(waiting)+len(l.open)+len(l.unacked)+l.bytes > 0 {
			t.Fatalf("%d calls have no answer, and the ledger is %+v", len(waiting), l)
		}
	})
}
