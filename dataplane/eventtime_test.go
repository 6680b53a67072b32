package dataplane_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
)

// hundreds counts the numbers, taken as times, in each hundred milliseconds.
func hundreds(b *topology.Builder, from ...string) *book {
	node := b.Bolt("window", func(t topology.Task) (topology.Bolt, error) {
		counts := topology.NewTable[int64, int](t, "counts")
		timers := topology.NewTimers(t, "ends", topology.Watermarks, func(key topology.Tuple, end time.Time, out topology.Output) error {
			n, _ := counts.Get(key, end.UnixMilli())
			counts.Delete(key, end.UnixMilli())
			out.Emit(end.UnixMilli(), n)
			return nil
		})
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			end := time.UnixMilli(in.Int("n")/100*100 + 100)
			if !end.After(t.Watermark()) {
				return topology.Fatal(fmt.Errorf("%v is late at %d", in, t.Watermark().UnixMilli()))
			}
			*counts.At(in, end.UnixMilli())++
			timers.Set(in, end)
			return nil
		}), nil
	}).Fields("end", "count").Stateful().Parallelism(2)
	for _, source := range from {
		node.Global(source)
	}
	out := new(book)
	b.Bolt("out", out.open).Shuffle("window")
	return out
}

func fullHundreds(n int) (lines []string) {
	for end := 100; end <= n; end += 100 {
		lines = append(lines, fmt.Sprint(end, 100))
	}
	return lines
}

func TestTimePassesNeitherAHeldTupleNorOneThatWaitsForARetry(t *testing.T) {
	t.Parallel()
	const n = 5000
	for _, timeInBolt := range []bool{false, true} {
		b := exactly(2)
		var gate atomic.Int64
		gate.Store(n / 2)
		spout := gatedNumbers(b, n, &gate)
		relay := b.Bolt("relay", remote(sometimes(300))).Shuffle("numbers").Fields("key", "n").Parallelism(3)
		if settings := (topology.EventTime{Field: "n"}); timeInBolt {
			relay.EventTime(settings)
		} else {
			spout.EventTime(settings)
		}
		out := hundreds(b, "relay")
		r := start(t, b)
		r.await("windows", func() bool { return len(out.read()) >= n/200-1 })
		r.restart(2)
		gate.Store(n)
		r.awaitStatus(fsm.Finished)
		out.want(t, fullHundreds(n)...)
	}
}

// silent has a split with nothing in it, which it calls idle when it is told to.
type silent struct {
	task      topology.Task
	idle, end *atomic.Bool
}

func (s silent) Next(topology.Output) error {
	if s.idle.Load() {
		s.task.Idle("empty")
	}
	if s.end.Load() {
		return topology.ErrEnd
	}
	return nil
}

func (silent) Positions() map[string]string { return nil }

func TestAnInputHoldsTimeBackUntilItIsIdleAndTheStatusNamesIt(t *testing.T) {
	t.Parallel()
	b := exactly(2)
	var idle, end atomic.Bool
	var gate atomic.Int64
	gate.Store(301)
	gatedNumbers(b, 400, &gate).EventTime(topology.EventTime{Field: "n", Idle: topology.Duration(time.Millisecond)})
	b.Spout("silent", func(t topology.Task) (topology.Spout, error) {
		t.Reading("empty")
		return silent{t, &idle, &end}, nil
	}).Fields("n").EventTime(topology.EventTime{Field: "n", Idle: topology.Duration(time.Millisecond)})
	out := hundreds(b, "numbers", "silent")
	r := start(t, b)
	r.await("the status", func() bool {
		window, source := r.metricsOf("window"), r.metricsOf("silent").Time
		return window.Executed == 301 && window.Time != nil && window.Time.Behind == "silent" && source != nil && source.Behind == "empty"
	})
	out.want(t)
	idle.Store(true)
	r.await("windows", func() bool { return len(out.read()) == 3 })
	gate.Store(400)
	end.Store(true)
	r.awaitStatus(fsm.Finished)
	out.want(t, fullHundreds(400)...)
}

func TestATimerOutlastsACrashAndItsFailuresLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	b := exactly(1)
	var gate atomic.Int64
	gate.Store(1)
	gatedNumbers(b, 2, &gate)
	var crashed atomic.Bool
	b.Bolt("alarm", func(t topology.Task) (topology.Bolt, error) {
		timers := topology.NewTimers(t, "alarms", topology.ProcessingTime, func(key topology.Tuple, _ time.Time, out topology.Output) error {
			out.Row().Tuple(key).Emit()
			if !crashed.Load() {
				return topology.Transient(errors.New("not yet"))
			}
			return nil
		})
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			timers.Set(in, t.Now().Add(time.Duration(in.Int("n"))*24*time.Hour+50*time.Millisecond))
			return nil
		}), nil
	}).ByFields("numbers", "n").Fields("n").Stateful()
	var out book
	b.Bolt("out", out.open).Shuffle("alarm")
	r := start(t, b)
	r.awaitError("not yet")
	r.await("a checkpoint", func() bool { return r.topology().Positions["numbers"]["all"] == "1" })
	r.restart(1)
	crashed.Store(true)
	r.await("the timer", func() bool { return len(out.read()) == 1 })
	gate.Store(2)
	r.awaitStatus(fsm.Finished)
	out.want(t, "0", "1")
}

func followingTheClock(n int64, gate *atomic.Int64) (*topology.Builder, *book) {
	b := exactly(1)
	gatedNumbers(b, n, gate).EventTime(topology.EventTime{Field: "n", Idle: topology.Duration(time.Millisecond), FollowClock: true})
	return b, hundreds(b, "numbers")
}

func (r *rig) watermark(component string) int64 {
	if at := r.metricsOf(component).Time; at != nil {
		return at.Watermark
	}
	return -1
}

func TestTimeDoesNotFollowTheClockWhileATopologyIsDeactivated(t *testing.T) {
	t.Parallel()
	var gate atomic.Int64
	gate.Store(1)
	b, _ := followingTheClock(2, &gate)
	r := start(t, b)
	r.await("time", func() bool { return r.watermark("window") > 0 })
	r.apply(fsm.Command{Pause: &fsm.Pause{Name: "exact", Paused: true}})
	r.await("the pause", func() bool { return !r.metricsOf("numbers").Time.Idle })
	paused, before := time.Now(), r.watermark("numbers")
	for range 3 {
		r.awaitCheckpoints()
	}
	if after := r.watermark("numbers"); after != before {
		t.Fatalf("time went from %d to %d", before, after)
	}
	pause := time.Since(paused)
	r.apply(fsm.Command{Pause: &fsm.Pause{Name: "exact"}})
	r.await("time", func() bool { return r.watermark("numbers") > before })
	if after, limit := r.watermark("numbers"), time.Since(r.topology().Submitted)-pause; after > limit.Milliseconds() {
		t.Fatalf("time is at %d after %v of activity", after, limit)
	}
}

func TestTimeStillFollowsTheClockAfterARestore(t *testing.T) {
	t.Parallel()
	var gate atomic.Int64
	gate.Store(1)
	b, _ := followingTheClock(2, &gate)
	r := start(t, b)
	r.await("time", func() bool { return r.watermark("window") > 0 })
	r.awaitCheckpoints()
	r.workers[1].stop()
	before := r.watermark("window")
	r.launch(1)
	r.await("more time", func() bool { return r.watermark("window") > before })
}

func TestAnInputThatHasEndedDoesNotHoldTimeBackAfterARetry(t *testing.T) {
	t.Parallel()
	b := exactly(1)
	var gate atomic.Int64
	gatedNumbers(b, 1000, &gate)
	b.Spout("one", func(t topology.Task) (topology.Spout, error) { return topology.Items(t, []int{-1}), nil }).Fields("n")
	var failures atomic.Int64
	b.BoltFunc("parse", func(in topology.Tuple, out topology.Output) error {
		if in.Int("n") < 0 && failures.Add(1) < 3 {
			return errors.New("not yet")
		}
		return forward(in, out)
	}).Shuffle("numbers").Shuffle("one").Fields("n").EventTime(topology.EventTime{Field: "n"})
	r := start(t, b)
	r.await("the retry", func() bool { return r.metricsOf("parse").Acked == 1 })
	gate.Store(999)
	r.await("time", func() bool { return r.watermark("parse") > 900 })
}
