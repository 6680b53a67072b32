package file

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/galestream/gale/topology"
)

// grow shows a file once a second until it ends.
func grow(b Bolt, burst, perSecond int64) (s segment, seconds int) {
	r := newRolling(b)
	for s.size = burst; ; s.copied += s.size {
		s.size, seconds = s.size+perSecond, seconds+1
		if r.isFull(&s) || r.timeLeft(&s, s.started.Add(time.Duration(seconds)*time.Second)) <= 0 {
			return s, seconds
		}
	}
}

func TestCopyingIsBounded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := Bolt{
			RollSize:  rapid.SampledFrom([]topology.Size{0, 1 << 20, 64 << 20, maxRollSize}).Draw(t, "size"),
			RollAfter: topology.Duration(rapid.SampledFrom([]time.Duration{0, time.Minute, 24 * time.Hour}).Draw(t, "age")),
		}
		s, seconds := grow(b, rapid.Int64Range(0, 200<<20).Draw(t, "burst"), rapid.Int64Range(1, 10<<20).Draw(t, "rate"))
		limit := int64(32 << 20)
		if b != (Bolt{}) {
			limit = max(512<<20, 16*int64(b.RollSize), int64(seconds)*4<<20)
		}
		if s.copied > limit {
			t.Fatalf("a file of %d bytes cost %d in %d s", s.size, s.copied, seconds)
		}
	})
}

func TestHowLongAFileLasts(t *testing.T) {
	for _, c := range []struct {
		bolt      Bolt
		perSecond int64
		seconds   int
	}{
		{Bolt{}, 1e6, 7},
		{Bolt{RollSize: 64 << 20}, 1e6, 45},
		{Bolt{RollSize: 64 << 20}, 4 << 20, 16},
		{Bolt{RollAfter: topology.Duration(time.Hour)}, 1000, 3600},
	} {
		if _, seconds := grow(c.bolt, 0, c.perSecond); seconds != c.seconds {
			t.Errorf("%+v lasted %d s", c, seconds)
		}
	}
}
