package eventtime

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

// field has the executors of two spouts that meet in a stateful bolt, and the Pace frames between them.
type field struct {
	t       rapid.TB
	now     time.Time
	runners []*runner
	frames  []*frame.Frame
}

type runner struct {
	*Pacer
	source *Source
	ended  bool
}

const (
	// testLead makes a task's lead at most testRecords, and a split's no more.
	testRecords = 40
	testLead    = 2 * testRecords * recordCost
	longAgo     = int64(1e12)
)

func noSpout(topology.Task) (topology.Spout, error) { return nil, nil }
func noBolt(topology.Task) (topology.Bolt, error)   { return nil, nil }

func planOf(t rapid.TB, b *topology.Builder) *plan.Plan {
	built, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	return plan.New(built.Spec, built.Code)
}

// newField gives the second spout a long lag, which must make no difference.
func newField(t rapid.TB, left, right int) *field {
	b := topology.New("pace")
	b.Spout("left", noSpout).Fields("ts").Parallelism(left).EventTime(topology.EventTime{Field: "ts"})
	b.Spout("right", noSpout).Fields("ts").Parallelism(right).EventTime(topology.EventTime{Field: "ts", Lag: topology.Duration(time.Hour)})
	b.Bolt("join", noBolt).Global("left").Global("right").Stateful()
	p, f := planOf(t, b), &field{t: t, now: time.UnixMilli(2e12)}
	for _, e := range p.Executors[:left+right] {
		s := NewSpout(p, e, fresh, f.now)
		f.runners = append(f.runners, &runner{Pacer: s.NewPacer(testLead), source: s.Source(0)})
	}
	return f
}

func (f *field) clock() time.Time { return f.now }

func (f *field) emit(r *runner, split string, at int64) {
	r.source.Reading(split, f.clock)
	r.source.Record(wire.AppendInt(nil, at), 0, f.now)
	if r.Due(0) {
		f.update(r)
	}
}

func (f *field) update(r *runner) {
	r.Update(func(int) bool { return r.ended }, f.now)
	r.Report(f.now, func(to int, body []byte) {
		f.frames = append(f.frames, frame.New(frame.Header{Kind: frame.Pace, From: uint16(r.id), To: uint16(to)}, body))
	})
}

func (f *field) deliver(n int) {
	for _, next := range f.frames[:n] {
		if err := f.runners[next.To].Take(next); err != nil {
			f.t.Fatal(err)
		}
	}
	f.frames = f.frames[n:]
}

// settle lets every executor learn how far the others are.
func (f *field) settle() {
	for _, r := range f.runners {
		r.sentAt = time.Time{}
		f.update(r)
	}
	f.deliver(len(f.frames))
}

func (f *field) mayRead(r *runner, split string) bool {
	return !r.Ahead(0, f.now) && !r.Progress(0, split, f.now).Ahead
}

// track is a split with records at even steps.
type track struct {
	*runner
	name       string
	next, step int64
	left       int
	emitted    []int64
}

func TestSomeSplitCanAlwaysGoOnAndNoneLeadsByMuch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := newField(t, rapid.IntRange(1, 2).Draw(t, "left"), rapid.IntRange(1, 2).Draw(t, "right"))
		var tracks []*track
		for _, r := range f.runners {
			for i := range rapid.IntRange(1, 3).Draw(t, "splits") {
				tracks = append(tracks, &track{
					runner: r, name: fmt.Sprint(i), next: longAgo + rapid.Int64Range(0, 1000).Draw(t, "start"),
					step: rapid.SampledFrom([]int64{0, 1, 10, 3_600_000}).Draw(t, "step"), left: rapid.IntRange(0, 400).Draw(t, "records"),
				})
				r.source.Reading(fmt.Sprint(i), f.clock)
			}
		}
		for len(tracks) > 0 {
			blocked := func(k *track) bool { return !f.mayRead(k.runner, k.name) }
			ready := slices.DeleteFunc(slices.Clone(tracks), blocked)
			if len(ready) == 0 {
				f.settle()
				ready = slices.DeleteFunc(slices.Clone(tracks), blocked)
			}
			if len(ready) == 0 {
				t.Fatal("every split waits")
			}
			k := ready[rapid.IntRange(0, len(ready)-1).Draw(t, "split")]
			for burst := rapid.IntRange(1, 200).Draw(t, "burst"); burst > 0 && k.left > 0 && !blocked(k); burst-- {
				f.emit(k.runner, k.name, k.next)
				k.emitted, k.next, k.left = append(k.emitted, k.next), k.next+k.step, k.left-1
			}
			slowest := state.Forever
			for _, other := range tracks {
				slowest = min(slowest, other.next)
			}
			// The last few times are not yet confirmed.
			if caughtUp, _ := slices.BinarySearch(k.emitted, slowest+1); len(k.emitted)-caughtUp > testRecords+3 {
				t.Fatalf("a split is %d records ahead", len(k.emitted)-caughtUp)
			}
			if k.left == 0 {
				tracks = slices.DeleteFunc(tracks, func(other *track) bool { return other == k })
				k.source.Idle(k.name, f.clock)
				k.ended = !slices.ContainsFunc(tracks, func(other *track) bool { return other.runner == k.runner }) && rapid.Bool().Draw(t, "ends")
			}
			f.deliver(rapid.IntRange(0, len(f.frames)).Draw(t, "delivered"))
			if rapid.IntRange(0, 9).Draw(t, "lost") == 9 {
				f.frames = nil
			}
		}
	})
}

// race has a busy source emit a few records every 10 ms, while it may. It returns how often it had to wait. A quiet source
// has a record every quietEvery, unless that is 0. Their times are so far behind the clock.
func race(f *field, lasts, quietEvery, busyBehind, quietBehind time.Duration) (waits int) {
	busy, quiet := f.runners[0], f.runners[1]
	for passed := time.Duration(0); passed < lasts; passed += 10 * time.Millisecond {
		f.now = f.now.Add(10 * time.Millisecond)
		if quietEvery > 0 && passed%quietEvery == 0 {
			f.emit(quiet, "", f.now.Add(-quietBehind).UnixMilli())
		}
		f.settle()
		if !f.mayRead(busy, "") {
			waits++
			continue
		}
		for range 3 {
			f.emit(busy, "", f.now.Add(-busyBehind).UnixMilli())
		}
	}
	return waits
}

func TestAQuietSourceDelaysNoBusyOneUnlessItIsFarBehindOrStuck(t *testing.T) {
	const s, h = time.Second, time.Hour
	for name, c := range map[string]struct {
		quietEvery, busyBehind, quietBehind time.Duration
		waits                               bool
	}{
		"both are live":                     {quietEvery: 4 * s},
		"both are live, with clocks apart":  {quietEvery: s / 10, quietBehind: 5 * s},
		"both are an hour late":             {quietEvery: 4 * s, busyBehind: h, quietBehind: h},
		"it has no record yet":              {},
		"it has none, and the other is old": {busyBehind: h, waits: true},
		"it is an hour behind":              {quietEvery: 4 * s, quietBehind: h, waits: true},
	} {
		f := newField(t, 1, 1)
		race(f, 12*s, c.quietEvery, c.busyBehind, c.quietBehind)
		if waits := race(f, 20*s, c.quietEvery, c.busyBehind, c.quietBehind); waits > 0 != c.waits {
			t.Errorf("%s: the busy source waited %d times", name, waits)
		}
	}
	f := newField(t, 1, 1)
	race(f, 5*s, s, 0, 0)
	if waits := race(f, time.Minute, 0, 0, 0); waits == 0 || f.runners[0].WaitsFor() != "right (task 2)" {
		t.Errorf("it waited %d times for a source that is stuck, and names %s", waits, f.runners[0].WaitsFor())
	}
	f.runners[1].source.Idle("", f.clock)
	if waits := race(f, s, 0, 0, 0); waits > 0 {
		t.Errorf("it waited %d times for a source that is idle", waits)
	}
}

func TestASplitDoesNotWaitForATimeThatItReachedByMistake(t *testing.T) {
	f := newField(t, 1, 1)
	for i := range int64(10 * testRecords) {
		f.settle()
		if !f.mayRead(f.runners[0], "") {
			t.Fatalf("it waits at record %d", i)
		}
		at := longAgo + i
		f.emit(f.runners[1], "", at)
		if i >= 10 && i < 15 {
			at += 1e11
		}
		f.emit(f.runners[0], "", at)
	}
}

func TestOnlySpoutsWhoseTimesMeetInAStatefulBoltArePeers(t *testing.T) {
	b, timed := topology.New("peers"), topology.EventTime{Field: "ts"}
	for _, id := range []string{"a", "b", "c", "unused"} {
		b.Spout(id, noSpout).Fields("ts").EventTime(timed)
	}
	b.Spout("text", noSpout).Fields("ts")
	b.Spout("rules", noSpout).Fields("ts")
	b.Bolt("parse", noBolt).Shuffle("text").Fields("ts").EventTime(timed)
	b.Bolt("relay", noBolt).Shuffle("a").Shuffle("parse").Fields("ts")
	b.Bolt("first", noBolt).Global("relay").Global("b").Global("rules").Stateful().Fields("ts")
	b.Bolt("second", noBolt).Global("c").Stateful().Fields("ts")
	b.Bolt("out", noBolt).Shuffle("first").Shuffle("second").Shuffle("unused")
	var got []string
	for _, c := range planOf(t, b).Components {
		if c.Pace != nil {
			got = append(got, fmt.Sprint(c.ID, " by ", c.Pace.Clock.ID, c.Pace.Peers))
		}
	}
	if want := []string{"a by a[0 1 4]", "b by b[0 1 4]", "c by c[2]", "text by parse[0 1 4]"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

// windowType declares what a window in event time does.
type windowType struct{}

func (windowType) OpenBolt(topology.Task) (topology.Bolt, error) { return nil, nil }

func (windowType) Declare([]topology.Source) (topology.Declaration, error) {
	d := topology.Fields("ts")
	d.Stateful, d.NeedsEventTime = true, true
	return d, nil
}

func TestSplitsMayBeReadInAnyOrderOnlyIfAllTheirRecordsGoToWindows(t *testing.T) {
	b := topology.New("order")
	for _, id := range []string{"direct", "relayed", "copied", "remembered"} {
		b.Spout(id, noSpout).Fields("ts").EventTime(topology.EventTime{Field: "ts"})
	}
	b.Bolt("relay", noBolt).Shuffle("relayed").Fields("ts")
	b.Bolt("remember", noBolt).Global("remembered").Stateful().Fields("ts")
	b.UseBolt("window", windowType{}).Global("direct").Global("relay").Global("copied").Global("remember")
	b.Bolt("out", noBolt).Shuffle("window").Shuffle("copied")
	var got []string
	for _, c := range planOf(t, b).Components {
		if c.Pace != nil && c.Pace.AnyOrder {
			got = append(got, c.ID)
		}
	}
	if want := []string{"direct", "relayed"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
