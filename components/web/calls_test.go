package web

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestAPostIsAnsweredTruthfullyWithinBounds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := &callTracker{maxCalls: 4, maxDelay: time.Second, open: map[*call]bool{}, active: true}
		var now time.Time
		var posts, unacked []*call
		emitted, acked, status := map[*call]int{}, map[*call]int{}, map[*call]int{}
		check := func(t *rapid.T) {
			for _, p := range posts {
				if len(p.response) > 0 {
					status[p] = (<-p.response).status
				}
				switch s := status[p]; {
				case s == http.StatusOK && acked[p] != p.total, s == 0 && acked[p] == p.total:
					t.Fatalf("status %d with %d of %d acked", s, acked[p], p.total)
				case (s == http.StatusTooManyRequests || s == http.StatusServiceUnavailable) && emitted[p] > 0:
					t.Fatalf("status %d with %d emitted", s, emitted[p])
				case emitted[p] > acked[p] && !l.open[p]:
					t.Fatal("unacked records take no room")
				}
			}
			if l.bytes > maxOpenBytes || len(l.open) > l.maxCalls {
				t.Fatalf("%d bytes in %d posts", l.bytes, len(l.open))
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"": check,
			"post": func(t *rapid.T) {
				p := newCall(make([][]byte, rapid.IntRange(0, 3).Draw(t, "records")), rapid.SampledFrom([]int{10, maxOpenBytes / 3}).Draw(t, "size"))
				l.admit(p, now)
				if p.total > 0 {
					posts = append(posts, p)
				}
			},
			"emit": func(t *rapid.T) {
				if records, p := l.take(rapid.IntRange(1, 3).Draw(t, "limit")); p != nil && status[p] != 0 {
					t.Fatal("a record was emitted after its answer")
				} else if p != nil {
					emitted[p] += len(records)
					unacked = append(unacked, slices.Repeat([]*call{p}, len(records))...)
				}
			},
			"ack": func(t *rapid.T) {
				if len(unacked) > 0 {
					i := rapid.IntRange(0, len(unacked)-1).Draw(t, "which")
					acked[unacked[i]]++
					l.ack(unacked[i])
					unacked = slices.Delete(unacked, i, i+1)
				}
			},
			"give up": func(t *rapid.T) {
				if len(posts) > 0 {
					l.abort(rapid.SampledFrom(posts).Draw(t, "post"), "late")
				}
			},
			"pause":  func(*rapid.T) { l.pause() },
			"resume": func(*rapid.T) { l.active, now = true, now.Add(600*time.Millisecond) },
		})
		l.stop()
		check(t)
		for _, p := range unacked {
			l.ack(p)
		}
		if l.bytes != 0 || len(l.open)+len(l.queue) != 0 || len(status) != len(posts) {
			t.Fatalf("%d bytes are left, and %d of %d posts are answered", l.bytes, len(status), len(posts))
		}
	})
}

func TestAQueueThatDoesNotMoveRefusesPosts(t *testing.T) {
	l := &callTracker{maxCalls: 9, maxDelay: time.Second, open: map[*call]bool{}, active: true}
	var start time.Time
	l.admit(newCall(make([][]byte, 1), 2), start)
	if early, late := l.refusal(1, start.Add(time.Second)), l.refusal(1, start.Add(2*time.Second)); early.status != 0 || late.status != http.StatusTooManyRequests {
		t.Errorf("got %v and %v", early, late)
	}
}
