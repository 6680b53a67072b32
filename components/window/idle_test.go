package window_test

import (
	"testing"
	"time"

	"github.com/galestream/gale/components/internal/bolttest"
	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

const day = 24 * time.Hour

func TestEverNewKeysTakeNoMoreStateAndLoseNoTuple(t *testing.T) {
	for name, span := range map[string]window.Span{"event": window.Counted(100, 100).By("ts"), "processing": window.Counted(100, 100)} {
		d := bolttest.Open(t, window.Bolt{Span: span}, keyed)
		var sizes []int
		for n := range 100 {
			must(t, d.Feed(n, d.Task().Now(), nil).Err())
			must(t, d.Advance(day))
			if name == "event" {
				must(t, d.SetWatermark(d.Task().Now()))
			}
			saved, err := d.Checkpoint()
			must(t, err)
			sizes = append(sizes, saved.Records())
		}
		early := len(d.Take())
		must(t, d.Finish())
		if rest := len(d.Take()); sizes[99] != sizes[10] || early != 94 || rest != 6 {
			t.Errorf("in %s time, %d windows closed early and %d at the end, and the records of state were %v", name, early, rest, sizes)
		}
	}
}

func TestAShorterIdleAppliesToStoredKeys(t *testing.T) {
	d := bolttest.Open(t, window.Bolt{Span: window.Counted(3, 3).By("ts")}, keyed)
	d.Feed("a", 5, nil)
	saved, err := d.Checkpoint()
	must(t, err)
	d = bolttest.Open(t, window.Bolt{Span: window.Span{Tuples: 3, Time: "ts", Idle: topology.Duration(time.Second)}}, keyed, jobtest.Restored(saved))
	must(t, d.SetWatermark(at(1004)))
	bolttest.Same(t, "too early", jobtest.Values(d.Take()), nil)
	must(t, d.SetWatermark(at(1005)))
	bolttest.Same(t, "results", jobtest.Values(d.Take()), [][]any{{"a", at(5), at(6), 1}})
}

func TestByDefaultRecordsThatAreMonthsApartFillAWindow(t *testing.T) {
	d := bolttest.Open(t, window.Bolt{Span: window.Counted(3, 3).By("ts")}, keyed)
	month := (30 * day).Milliseconds()
	for n := range int64(3) {
		must(t, d.SetWatermark(at(n*month)))
		must(t, d.Feed("a", at(n*month), nil).Err())
	}
	bolttest.Same(t, "results", jobtest.Values(d.Take()), [][]any{{"a", at(0), at(2*month + 1), 3}})
}

func TestAKeyThatIsOverdueAtARestartWaitsForItsBacklog(t *testing.T) {
	d := bolttest.Open(t, window.Bolt{Span: window.Counted(2, 2)}, keyed)
	first := d.Task().Now()
	d.Feed("a", 0, nil)
	d.Feed("b", 0, nil)
	must(t, d.Advance(2*day))
	saved, err := d.Checkpoint()
	must(t, err)
	// To the bolt, a shorter idle is the same as a long stop.
	d = bolttest.Open(t, window.Bolt{Span: window.Span{Tuples: 2, Idle: topology.Duration(day)}}, keyed, jobtest.Restored(saved))
	must(t, d.Advance(time.Hour))
	d.Feed("a", 0, nil)
	bolttest.Same(t, "full", jobtest.Values(d.Take()), [][]any{{"a", first, d.Task().Now().Add(time.Millisecond), 2}})
	must(t, d.Advance(day))
	bolttest.Same(t, "idle", jobtest.Values(d.Take()), [][]any{{"b", first, first.Add(time.Millisecond), 1}})
}

// Reading every key at once would take them all into memory, however small the budget.
func TestARestoreGoesThroughTheKeysOnlyIfIdleHasChanged(t *testing.T) {
	const keys = 200
	d := bolttest.Open(t, window.Bolt{Span: window.Counted(3, 3).By("ts")}, keyed)
	for n := range keys {
		must(t, d.Feed(n, 0, nil).Err())
	}
	saved, err := d.Checkpoint()
	must(t, err)
	// Each key that is moved to event time is compared with the watermark.
	moved := window.Span{Tuples: 3, Time: "ts", Idle: topology.Duration(day)}
	for _, wantsScan := range []bool{true, false} {
		watched := &clockWatcher{BoltType: window.Bolt{Span: moved}}
		d = bolttest.Open(t, watched, keyed, jobtest.Restored(saved))
		if scanned := watched.looks >= keys; scanned != wantsScan {
			t.Errorf("it looked at its clocks %d times", watched.looks)
		}
		saved, err = d.Checkpoint()
		must(t, err)
	}
}

// clockWatcher counts how often a bolt asks for the time or the watermark.
type clockWatcher struct {
	topology.BoltType
	topology.Task
	looks int
}

func (w *clockWatcher) OpenBolt(task topology.Task) (topology.Bolt, error) {
	w.Task = task
	return w.BoltType.OpenBolt(w)
}

func (w *clockWatcher) Now() time.Time {
	w.looks++
	return w.Task.Now()
}

func (w *clockWatcher) Watermark() time.Time {
	w.looks++
	return w.Task.Watermark()
}
