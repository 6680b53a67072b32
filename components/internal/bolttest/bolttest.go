// Package bolttest plays scripts to stateful bolts, with crashes in between.
package bolttest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

// Open opens a task, until the test ends.
func Open(t testing.TB, bolt topology.BoltType, options ...jobtest.Option) *jobtest.BoltDriver {
	t.Helper()
	d, err := jobtest.UseBolt(bolt, options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	return d
}

// Keyed is an input that is grouped by its first field.
func Keyed(from string, fields ...string) jobtest.Option {
	return jobtest.Read(topology.Input{From: from, Grouping: topology.ByFields, Fields: fields[:1]}, fields...)
}

// ReadOn makes a bolt find that another reads one of its streams.
func ReadOn(bolt topology.BoltType, stream string) topology.BoltType { return readOn{bolt, stream} }

type readOn struct {
	topology.BoltType
	stream string
}

func (r readOn) OpenBolt(task topology.Task) (topology.Bolt, error) {
	spec := task.Spec().Clone()
	spec.Bolts = append(spec.Bolts, topology.Component{ID: "reader", Inputs: []topology.Input{{From: task.Component(), Stream: r.stream}}})
	return r.BoltType.OpenBolt(withSpec{task, spec})
}

type withSpec struct {
	topology.Task
	spec *topology.Spec
}

func (t withSpec) Spec() *topology.Spec { return t.spec }

// Step is a tuple, and how far time has come when it arrives, in milliseconds since 1970.
type Step struct {
	Now    int64
	From   string
	Values []any
}

// ClockStart is the time at which a driver's clock starts.
var ClockStart = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC).UnixMilli()

// Script is a bolt and its input.
type Script struct {
	Bolt    topology.BoltType
	Options []jobtest.Option
	Clock   topology.Clock
	Steps   []Step
	// Settle, if it is set, is a time by which every window has closed. It takes the place of the end of the input.
	Settle int64
}

// Play returns the values that a script's bolt emits on each stream. At random it takes checkpoints, and crashes
// and replays from the last. The test fails if a call does, or if any state is left at the end.
func (s Script) Play(t testing.TB, random *rand.Rand) map[string][][]any {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	d, emitted := Open(t, s.Bolt, s.Options...), map[string][][]any{}
	var saved *jobtest.Checkpoint
	checkpoint := func() {
		var err error
		saved, err = d.Checkpoint()
		must(err)
		for _, e := range d.Take() {
			emitted[e.Stream] = append(emitted[e.Stream], e.Values)
		}
	}
	moveTo := func(now int64) error {
		if s.Clock == topology.Watermarks {
			return d.SetWatermark(time.UnixMilli(now))
		}
		return d.Advance(time.UnixMilli(now).Sub(d.Task().Now()))
	}
	checkpoint()
	for next, covered := 0, 0; next < len(s.Steps); {
		step := s.Steps[next]
		must(moveTo(step.Now))
		must(d.FeedFrom(step.From, topology.DefaultStream, step.Values...).Err())
		next++
		switch random.IntN(20) {
		case 0, 1, 2:
			checkpoint()
			covered = next
		case 3:
			d, next = Open(t, s.Bolt, append(slices.Clone(s.Options), jobtest.Restored(saved))...), covered
		}
	}
	if s.Settle != 0 {
		must(moveTo(s.Settle))
	} else {
		must(d.Finish())
	}
	checkpoint()
	if saved.Records() > 0 {
		t.Fatalf("%d records of state are left at the end", saved.Records())
	}
	return emitted
}

// Arrivals returns n times of tuples and the times at which they arrive. In event time the tuples are shuffled, on
// both sides of 1970, and the watermark follows with a lag that leaves some or none of them late.
func Arrivals(random *rand.Rand, clock topology.Clock, n int) (times, nows []int64) {
	step, disorder, lag := 1+random.Int64N(8), 1+random.Int64N(60), random.Int64N(80)
	now, watermark := ClockStart, int64(-1000)
	if clock == topology.Watermarks {
		now = -100
	}
	for range n {
		now += random.Int64N(step)
		if random.IntN(25) == 0 {
			now += random.Int64N(100)
		}
		if clock == topology.ProcessingTime {
			times, nows = append(times, now), append(nows, now)
			continue
		}
		t := now - random.Int64N(disorder)
		times, nows = append(times, t), append(nows, watermark)
		if random.IntN(3) == 0 {
			watermark = max(watermark, t-lag)
		}
	}
	return times, nows
}

// Starts lists, by trying them all, the windows that hold t and have not ended by now.
func Starts(t, now, size, slide int64) (starts []int64) {
	for start := t - size + 1; start <= t; start++ {
		if start%slide == 0 && start+size > now {
			starts = append(starts, start)
		}
	}
	return starts
}

// Same fails the test unless it got the rows that it wants, in any order.
func Same(t testing.TB, what string, got, want [][]any) {
	t.Helper()
	surplus := map[string]int{}
	for _, row := range got {
		surplus[fmt.Sprint(row)]++
	}
	for _, row := range want {
		surplus[fmt.Sprint(row)]--
	}
	maps.DeleteFunc(surplus, func(_ string, n int) bool { return n == 0 })
	if len(surplus) > 0 {
		t.Fatalf("%s: of %d rows these are extra (above 0) or missing (below 0): %v", what, len(want), surplus)
	}
}

// At is the time that a bolt emits for so many milliseconds since 1970.
func At(ms int64) time.Time { return time.UnixMilli(ms).UTC() }
