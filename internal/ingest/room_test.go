package ingest

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestOnlyUploadsMakeWayAndStalledOnesKeepNobodyOut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := &room{maxCalls: 4, maxBytes: 4 * steadyRate, uploading: map[*claim]bool{}}
		var now time.Time
		var inside []*claim
		arrived := map[*claim]bool{}
		pick := func(t *rapid.T) *claim {
			if len(inside) == 0 {
				t.Skip()
			}
			return rapid.SampledFrom(inside).Draw(t, "call")
		}
		stalled := func(c *claim) bool { return !arrived[c] && c.stalled(now) }
		t.Repeat(map[string]func(*rapid.T){
			"": func(t *rapid.T) {
				inside = slices.DeleteFunc(inside, func(c *claim) bool { return c.left })
				var bytes int64
				for _, c := range inside {
					bytes += c.bytes
				}
				if r.calls != len(inside) || r.bytes != bytes || r.calls > r.maxCalls || r.bytes > r.maxBytes {
					t.Fatalf("%d calls hold %d bytes, and the room is %+v", len(inside), bytes, r)
				}
			},
			"enter": func(t *rapid.T) {
				c := new(claim)
				c.onEvict = func() {
					if arrived[c] {
						t.Fatal("a call was evicted after its body had arrived")
					}
				}
				if r.enter(c, now) {
					inside = append(inside, c)
				} else if slices.ContainsFunc(inside, stalled) {
					t.Fatal("a stalled upload kept a call out")
				}
			},
			"send": func(t *rapid.T) {
				c, n := pick(t), rapid.SampledFrom([]int{1, steadyRate, 3 * steadyRate}).Draw(t, "bytes")
				if arrived[c] {
					t.Skip()
				}
				c.advance(n, now)
				if !r.hold(c, n, now) && slices.ContainsFunc(inside, func(o *claim) bool { return o != c && !o.left && o.bytes > 0 && stalled(o) }) {
					t.Fatal("a stalled upload kept its bytes from another")
				}
			},
			"finish": func(t *rapid.T) {
				c := pick(t)
				arrived[c] = true
				r.uploaded(c)
			},
			"leave": func(t *rapid.T) { r.leave(pick(t)) },
			"wait":  func(*rapid.T) { now = now.Add(stalledAfter / 2) },
		})
	})
}

func TestATrickleIsStalledHoweverFastItBegan(t *testing.T) {
	var now time.Time
	c := new(claim)
	c.advance(8<<20, now)
	for range 3 {
		now = now.Add(stalledAfter / 2)
		c.advance(100, now)
	}
	if !c.stalled(now) {
		t.Error("it is not stalled")
	}
}
