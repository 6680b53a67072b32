package ingest

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestOnlyUploadsAreEvictedAndStalledOnesKeepNobodyOut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		q := &quota{maxCalls: 4, maxBytes: 4 * minRate, uploading: map[*call]bool{}}
		var now time.Time
		var inside []*call
		arrived := map[*call]bool{}
		pick := func(t *rapid.T) *call {
			if len(inside) == 0 {
				t.Skip()
			}
			return rapid.SampledFrom(inside).Draw(t, "call")
		}
		stalled := func(c *call) bool { return !arrived[c] && c.stalled(now) }
		t.Repeat(map[string]func(*rapid.T){
			"": func(t *rapid.T) {
				inside = slices.DeleteFunc(inside, func(c *call) bool { return c.released })
				var bytes int64
				for _, c := range inside {
					bytes += c.bytes
				}
				if q.calls != len(inside) || q.bytes != bytes || q.calls > q.maxCalls || q.bytes > q.maxBytes {
					t.Fatalf("%d calls reserve %d bytes, and the quota is %+v", len(inside), bytes, q)
				}
			},
			"admit": func(t *rapid.T) {
				c := new(call)
				c.onEvict = func() {
					if arrived[c] {
						t.Fatal("a call was evicted after its body had arrived")
					}
				}
				if q.admit(c, now) {
					inside = append(inside, c)
				} else if slices.ContainsFunc(inside, stalled) {
					t.Fatal("a stalled upload kept a call out")
				}
			},
			"send": func(t *rapid.T) {
				c, n := pick(t), rapid.SampledFrom([]int{1, minRate, 3 * minRate}).Draw(t, "bytes")
				if arrived[c] {
					t.Skip()
				}
				c.advance(n, now)
				if !q.reserve(c, n, now) && slices.ContainsFunc(inside, func(o *call) bool { return o != c && !o.released && o.bytes > 0 && stalled(o) }) {
					t.Fatal("a stalled upload kept its bytes from another")
				}
			},
			"finish": func(t *rapid.T) {
				c := pick(t)
				arrived[c] = true
				q.uploaded(c)
			},
			"release": func(t *rapid.T) { q.release(pick(t)) },
			"wait":    func(*rapid.T) { now = now.Add(stalledAfter / 2) },
		})
	})
}

func TestATrickleIsStalledHoweverFastItBegan(t *testing.T) {
	var now time.Time
	c := new(call)
	c.advance(8<<20, now)
	for range 3 {
		now = now.Add(stalledAfter / 2)
		c.advance(100, now)
	}
	if !c.stalled(now) {
		t.Error("it is not stalled")
	}
}
