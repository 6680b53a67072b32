package eventtime

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
)

var fresh = new(manifest.Checkpoint)

func TestNoRecordInOrderIsLateAndTimeKeepsUpWithTheSlowestSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawShape(t)
		m, in := newModel(t, s, fresh), drawInput(t, s.lag)
		in.open(m)
		in.readSome(m, in.all()...)
		slowest := state.Forever
		for split := range in.front {
			slowest = min(slowest, in.front[split])
			for range 3 {
				in.read(m, split, false)
			}
		}
		m.settle()
		m.wantWatermark(slowest-2*s.lag, slices.Min(in.front)-s.lag)
	})
}

func TestSplitsThatEndOneAfterAnotherLeaveTimeAtTheLastRecord(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawShape(t)
		m, in := newModel(t, s, fresh), drawInput(t, s.lag)
		in.open(m)
		for split := range in.front {
			in.readSome(m, split)
			in.rest(m, split)
		}
		m.settle()
		m.wantWatermark(in.final())
	})
}

func TestAPathThatStillSaysIdleIsWaitedForOnceItsSpoutHasWoken(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawShape(t)
		s.spouts, s.timeOnSpout = 1, rapid.Bool().Draw(t, "time on the spout")
		m, in := newModel(t, s, fresh), drawInput(t, s.lag)
		for range 4 {
			in.readSome(m, 0)
			in.read(m, 0, false)
			in.rest(m, 0)
			m.stir()
			if rapid.Bool().Draw(t, "settled") {
				m.settle()
			}
		}
		m.settle()
		m.wantWatermark(in.final())
	})
}

func TestASplitWhoseRecordsAreAllDroppedGoesIdle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawShape(t)
		m, in := newModel(t, s, fresh), drawInput(t, s.lag)
		in.open(m)
		// A path may be stuck for many times the idle time.
		for range 2 * leastGaps {
			for split := range in.front {
				in.read(m, split, split == 0)
			}
			for _, spout := range m.spouts {
				spout.tasks[0].Spent(modelIdle, 0)
			}
			m.stir()
		}
		m.settle()
		least := state.Forever
		for _, times := range in.last[1:] {
			least = min(least, slices.Min(times[len(times)-3:]))
		}
		m.wantWatermark(least-s.lag, slices.Min(in.front[1:]))
	})
}

func TestASplitWhoseRecordsAreStuckOnTheirWayDoesNotGoIdle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newModel(t, shape{spouts: 1, relays: 1, parsers: 1, windows: 1}, fresh)
		source := m.spouts[0].tasks[0]
		source.Reading("behind", m.clock)
		for i := range int64(3) {
			m.read(0, "ahead", 9000+i, false)
		}
		m.settle()
		const parse = 2
		for i := range int64(3 * leastGaps) {
			m.read(0, "behind", i, false)
			source.Spent(modelIdle, 0)
			m.turn(parse, func(n int) int { return n })
		}
		m.settle()
		m.wantWatermark(0, 3*leastGaps)
	})
}

func TestNeitherABacklogNorAnOutageMakesASplitWithDroppedRecordsIdle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newModel(t, shape{spouts: 1, relays: 1, parsers: 2, windows: 1}, fresh)
		source := m.spouts[0].tasks[0]
		source.Reading("behind", m.clock)
		for i := range int64(20) {
			m.read(0, "ahead", 9000+i, false)
			m.read(0, "behind", i, true)
			source.Spent(0, modelIdle)
			if i == 10 {
				source.Spent(time.Hour, 0)
			}
			m.settle()
		}
		m.wantWatermark(state.Never, state.Never)
	})
}

func TestARestoreMakesNothingLateAndLosesNoTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawShape(t)
		m, in := newModel(t, s, fresh), drawInput(t, s.lag)
		in.open(m)
		in.readSome(m, in.all()...)
		for range rapid.IntRange(1, 3).Draw(t, "restores") {
			next := drawShape(t)
			next.lag = s.lag
			m = newModel(t, next, m.checkpoint())
			in.open(m)
			if rapid.Bool().Draw(t, "more input") {
				in.readSome(m, in.all()...)
			}
		}
		for split := range in.front {
			in.rest(m, split)
		}
		m.settle()
		m.wantWatermark(in.final())
	})
}

func TestTheLastTimeOfASplitThatHasEndedOutlastsRestores(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := shape{spouts: 1, relays: 1, parsers: 2, windows: 1}
		m := newModel(t, s, fresh)
		m.read(0, "ended", 9000, false)
		m.spouts[0].tasks[0].Idle("ended", m.clock)
		for range 3 {
			m = newModel(t, s, m.checkpoint())
			m.spouts[0].tasks[0].Reading("empty", m.clock)
		}
		m.spouts[0].tasks[0].Idle("empty", m.clock)
		m.settle()
		m.wantWatermark(9000, 9000)
	})
}

func TestOneStrayTimeMovesNothingHoweverManyTuplesItsRecordGives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newModel(t, shape{spouts: 1, relays: 1, parsers: 3, windows: 1}, fresh)
		for at := range int64(10) {
			m.read(0, "log", at, false)
		}
		stray := m.spouts[0].tasks[0].Record(nil, -1, m.now)
		for range 10 {
			m.send(0, message{origin: stray, time: 9000})
		}
		m.settle()
		m.wantWatermark(8, 9)
	})
}

func TestMemoryAndCheckpointsAreBoundedWithEndlessSplits(t *testing.T) {
	var m *model
	rapid.Check(t, func(t *rapid.T) { m = newModel(t, shape{spouts: 1, relays: 1, parsers: 1, windows: 1}, fresh) })
	spout, finder := m.spouts[0], m.bolts[1].Finder
	source := spout.tasks[0]
	for i := range int64(2*maxSplits + 10) {
		name := fmt.Sprint("file ", i)
		source.Reading(name, m.clock)
		finder.Observe(source.Record(nil, -1, m.now), wire.AppendInt(nil, 1e12+i), 0, m.now.UnixMilli())
		source.Idle(name, m.clock)
		if i%3000 == 0 {
			finder.Report(new(watermark.Marks), func(_ int, _ uint64, body []byte) {
				if err := spout.TakeSamples(frame.New(frame.Header{From: 2}, body), m.now); err != nil || len(body) > 64<<10 {
					t.Fatalf("a frame of %d bytes: %v", len(body), err)
				}
			})
		}
	}
	feed := source.feeds[0]
	if splits, samples := max(len(feed.byKey), len(feed.named), len(feed.others)), len(finder.recent)+len(finder.old); splits > maxSplits || samples > 2*maxSampled {
		t.Fatalf("%d splits and %d samples are kept", splits, samples)
	}
	if saved, found := source.Save(), finder.save(); len(saved[0].Splits) > 1 || len(found) > watermark.MaxSaved {
		t.Fatalf("%d splits and %d times are saved", len(saved[0].Splits), len(found))
	}
	values := wire.AppendInt(nil, 1e12)
	if n := testing.AllocsPerRun(100, func() { finder.Observe(source.Record(nil, -1, m.now), values, 0, m.now.UnixMilli()) }); n > 0 {
		t.Fatalf("a record takes %v allocations", n)
	}
}
