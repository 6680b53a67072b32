package dataplane_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
)

// archive is a source whose splits each have the numbers below size, as text. A task reads a run of one, and then of
// the next. It never ends, and its splits are never idle.
type archive struct {
	splits, run int
	size        atomic.Int64
}

type archiveReader struct {
	*archive
	task topology.Task
	// own lists the task's splits, of which the first is being read, and next has each one's position.
	own   []string
	next  map[string]int64
	inRun int
}

func (a *archive) open(t topology.Task) (topology.Spout, error) {
	r := &archiveReader{archive: a, task: t, next: map[string]int64{}}
	for split := t.Index(); split < a.splits; split += t.Count() {
		name := fmt.Sprint("part", split)
		position, _ := t.Position(name)
		r.next[name], _ = strconv.ParseInt(position, 10, 64)
		r.own = append(r.own, name)
		t.Reading(name)
	}
	return r, nil
}

func (r *archiveReader) Next(out topology.Output) error {
	for range len(r.own) + 1 {
		if name := r.own[0]; r.inRun < r.run && r.next[name] < r.size.Load() {
			r.task.Reading(name)
			out.Emit(name, fmt.Sprint(r.next[name]))
			r.next[name]++
			r.inRun++
			if r.next[name]%50 == 0 {
				// The input is spread out, so that watermarks come between its records.
				time.Sleep(2 * time.Millisecond)
			}
			return nil
		}
		r.own, r.inRun = append(r.own[1:], r.own[0]), 0
	}
	return nil
}

func (r *archiveReader) Positions() map[string]string {
	positions := map[string]string{}
	for name, next := range r.next {
		positions[name] = fmt.Sprint(next)
	}
	return positions
}

func copyTuple(in topology.Tuple, out topology.Output) error {
	out.Row().Tuple(in).Emit()
	return nil
}

// parseNumbers adds a bolt that finds the time in an archive's text.
func parseNumbers(b *topology.Builder, settings topology.EventTime) *topology.BoltNode {
	settings.Field = "n"
	return b.BoltFunc("parse", func(in topology.Tuple, out topology.Output) error {
		n, err := strconv.Atoi(in.String("text"))
		out.Emit(n)
		return err
	}).Fields("n").Parallelism(2).EventTime(settings)
}

// refuseLate fails the topology if a tuple is late. It has no state, so it runs under any guarantee.
func refuseLate(t topology.Task) (topology.Bolt, error) {
	return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
		if n := in.Int("n"); n < t.Watermark().UnixMilli() {
			return topology.Fatal(fmt.Errorf("%d is late at %d", n, t.Watermark().UnixMilli()))
		}
		return nil
	}), nil
}

// awaitTime waits for a component's watermark, unless the topology fails first.
func (r *rig) awaitTime(component string, at int64) {
	r.t.Helper()
	r.await(fmt.Sprint("watermark of ", at), func() bool { return r.watermark(component) >= at || r.topology().Outcome != "" })
	if t := r.topology(); t.Outcome != "" {
		r.t.Fatalf("the topology is %s: %s", t.Status(), t.Reason)
	}
}

// delayed holds each tuple for a moment, and then settles it from a goroutine of its own.
func delayed(settle func(*topology.Held)) func(topology.Task) (topology.Bolt, error) {
	return func(topology.Task) (topology.Bolt, error) {
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			h := in.Hold()
			time.AfterFunc(rand.N(150*time.Millisecond), func() { settle(h) })
			return nil
		}), nil
	}
}

// buncher emits its tuples in batches, with no anchor. It holds them only if it is told to.
type buncher struct {
	holds  bool
	tuples []topology.Tuple
	held   []*topology.Held
}

func (b *buncher) Execute(in topology.Tuple, out topology.Output) error {
	b.tuples = append(b.tuples, in.Clone())
	if b.holds {
		b.held = append(b.held, in.Hold())
	}
	if len(b.tuples) < 170 {
		return nil
	}
	return b.Flush(out)
}

func (b *buncher) Flush(out topology.Output) error {
	for _, h := range b.held {
		defer h.Ack()
	}
	for _, in := range b.tuples {
		out.Row().Tuple(in).Emit()
	}
	b.tuples, b.held = nil, nil
	return nil
}

func (b *buncher) Tick(_ time.Time, out topology.Output) error {
	if !b.holds {
		return nil
	}
	return b.Flush(out)
}

// middles has stateless bolts that pass every tuple on, by name. Those that are orderly keep each emit with its tuple.
var middles = map[string]struct {
	open    func(topology.Task) (topology.Bolt, error)
	orderly bool
}{
	"plain": {func(topology.Task) (topology.Bolt, error) { return topology.BoltFunc(copyTuple), nil }, true},
	"uneven": {func(t topology.Task) (topology.Bolt, error) {
		return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
			if t.Index() == 0 && rand.IntN(200) == 0 {
				time.Sleep(40 * time.Millisecond)
			}
			return copyTuple(in, out)
		}), nil
	}, true},
	"held": {delayed(func(h *topology.Held) {
		h.Output().Row().Tuple(h.Tuple).Emit()
		h.Ack()
	}), true},
	"held batches":     {func(topology.Task) (topology.Bolt, error) { return &buncher{holds: true}, nil }, false},
	"buffered batches": {func(topology.Task) (topology.Bolt, error) { return &buncher{}, nil }, false},
}

func addMiddle(b *topology.Builder, name string) *topology.BoltNode {
	node := b.Bolt("middle", middles[name].open).Parallelism(3)
	if !middles[name].orderly {
		node.Tick(200 * time.Millisecond)
	}
	return node
}

var guarantees = []topology.Guarantee{topology.ExactlyOnce, topology.AtLeastOnce, topology.AtMostOnce}

func under(guarantee topology.Guarantee) *topology.Builder {
	b := exactly(2)
	b.Config.Guarantee, b.Config.CheckpointInterval = guarantee, topology.Duration(300*time.Millisecond)
	return b
}

func TestTimeThatABoltFindsStaysWithItsSplit(t *testing.T) {
	t.Parallel()
	const size = 2000
	for _, guarantee := range guarantees {
		for name, middle := range middles {
			t.Run(fmt.Sprint(guarantee, "/", name), func(t *testing.T) {
				t.Parallel()
				a, b := &archive{splits: 3, run: 700}, under(guarantee)
				a.size.Store(size)
				b.Spout("archive", a.open).Fields("part", "text")
				addMiddle(b, name).Shuffle("archive").Fields("part", "text")
				// Each split goes to one task, so the other has none of its records.
				b.BoltFunc("by-part", copyTuple).ByFields("middle", "part").Fields("part", "text").Parallelism(2)
				parseNumbers(b, topology.EventTime{Idle: topology.Duration(time.Hour)}).ByFields("by-part", "part")
				b.Bolt("window", refuseLate).Shuffle("parse").Parallelism(2)
				r := start(t, b)
				if middle.orderly {
					r.awaitTime("parse", size-3)
				}
				r.await("every record", func() bool { return r.metricsOf("window").Acked == 3*size || r.topology().Outcome != "" })
				r.awaitStatus(fsm.Active)
			})
		}
	}
}

func TestTheWatermarkOfASpoutOvertakesNoTupleThatABoltKeeps(t *testing.T) {
	t.Parallel()
	const n = 3000
	for _, guarantee := range guarantees {
		for name := range middles {
			t.Run(fmt.Sprint(guarantee, "/", name), func(t *testing.T) {
				t.Parallel()
				b := under(guarantee)
				var gate atomic.Int64
				gatedNumbers(b, n+1, &gate).EventTime(topology.EventTime{Field: "n"})
				addMiddle(b, name).Shuffle("numbers").Fields("n")
				b.Bolt("window", refuseLate).Shuffle("middle")
				r := start(t, b)
				r.await("every record", func() bool {
					gate.Store(min(gate.Load()+20, n))
					return r.metricsOf("window").Acked == n || r.topology().Outcome != ""
				})
				gate.Store(n + 1)
				r.awaitStatus(fsm.Finished)
			})
		}
	}
}

func TestATupleThatABoltForgetsHoldsTimeBackOnlyUntilItsTimeout(t *testing.T) {
	t.Parallel()
	b := under(topology.AtMostOnce)
	b.Config.MessageTimeout = topology.Duration(time.Second)
	var gate atomic.Int64
	gate.Store(303)
	gatedNumbers(b, 400, &gate).EventTime(topology.EventTime{Field: "n"})
	b.BoltFunc("middle", func(in topology.Tuple, out topology.Output) error {
		if in.Int("n") == 0 {
			in.Hold()
		}
		return forward(in, out)
	}).Shuffle("numbers").Fields("n")
	b.BoltFunc("window", discard).Global("middle").Stateful()
	start(t, b).awaitTime("window", 300)
}

func TestWindowsOverTimesFromABoltAreExactThroughFailuresCrashesAndRescales(t *testing.T) {
	t.Parallel()
	const step, splits = 1000, 3
	a, b := &archive{splits: splits, run: 400}, exactly(2)
	b.Spout("archive", a.open).Fields("part", "text")
	fails := sometimes(300)
	b.Bolt("middle", delayed(func(h *topology.Held) {
		h.Output().Row().Tuple(h.Tuple).Emit()
		n, _ := strconv.ParseInt(h.String("text"), 10, 64)
		if err := fails(n); err != nil {
			h.Fail(err)
		} else {
			h.Ack()
		}
	})).Shuffle("archive").Fields("part", "text").Parallelism(2)
	parseNumbers(b, topology.EventTime{}).Shuffle("middle")
	out := hundreds(b, "parse")
	r := start(t, b)
	for _, upset := range []func(){
		r.restartAll,
		func() { r.rebalance(map[string]int{"archive": 2, "parse": 3}) },
		func() { r.update(b) },
		func() { r.rebalance(map[string]int{"archive": 1, "middle": 3}) },
	} {
		size := a.size.Add(step)
		r.await("a checkpoint", func() bool { return r.topology().Positions["archive"]["part1"] == fmt.Sprint(size) })
		upset()
	}
	size := a.size.Add(step + 3)
	var want []string
	for end := int64(100); end < size; end += 100 {
		want = append(want, fmt.Sprint(end, 100*splits))
	}
	r.await("the windows", func() bool { return len(out.read()) >= len(want) || r.topology().Outcome != "" })
	r.awaitStatus(fsm.Active)
	out.want(t, want...)
}

// trickle lets an archive grow slowly until a component's watermark has reached some time.
func (r *rig) trickle(a *archive, component string, until int64) {
	r.t.Helper()
	r.await("time", func() bool { return a.size.Add(1) > 0 && r.watermark(component) >= until || r.topology().Outcome != "" })
	r.awaitStatus(fsm.Active)
}

func TestASplitThatAFilterDropsDoesNotHoldTimeBackForEver(t *testing.T) {
	t.Parallel()
	for _, spouts := range []int{1, 2} {
		a, b := &archive{splits: 2, run: 1}, exactly(2)
		b.Spout("archive", a.open).Fields("part", "text").Parallelism(spouts)
		b.BoltFunc("filter", func(in topology.Tuple, out topology.Output) error {
			if in.String("part") == "part0" {
				return nil
			}
			return copyTuple(in, out)
		}).Shuffle("archive").Fields("part", "text").Parallelism(2)
		parseNumbers(b, topology.EventTime{Idle: topology.Duration(50 * time.Millisecond)}).Shuffle("filter")
		hundreds(b, "parse")
		start(t, b).trickle(a, "window", 100)
	}
}

// hoarder keeps every tuple for its Flush, and counts both.
type hoarder struct{ tuples, flushes atomic.Int64 }

func (h *hoarder) Execute(topology.Tuple, topology.Output) error {
	h.tuples.Add(1)
	return nil
}

func (h *hoarder) Flush(topology.Output) error {
	h.flushes.Add(1)
	return nil
}

func TestABoltThatNothingReadsIsNotFlushedForItsWatermarks(t *testing.T) {
	t.Parallel()
	b, h := under(topology.AtLeastOnce), new(hoarder)
	var gate atomic.Int64
	gatedNumbers(b, math.MaxInt32, &gate).EventTime(topology.EventTime{Field: "n"})
	b.Bolt("writer", func(topology.Task) (topology.Bolt, error) { return h, nil }).Shuffle("numbers").Fields("receipt")
	start(t, b).await("the tuples", func() bool { return gate.Add(1) > 0 && h.tuples.Load() >= 200 })
	if n := h.flushes.Load(); n > 0 {
		t.Errorf("it was flushed %d times", n)
	}
}

func TestEmitsThatFollowFromNoRecordStillMoveTime(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"held batches", "buffered batches"} {
		a, b := &archive{splits: 2, run: 1}, exactly(1)
		b.Spout("archive", a.open).Fields("part", "text")
		addMiddle(b, name).Shuffle("archive").Fields("part", "text")
		parseNumbers(b, topology.EventTime{Lag: topology.Duration(time.Hour), Idle: topology.Duration(100 * time.Millisecond)}).Shuffle("middle")
		r := start(t, b)
		r.await("time", func() bool {
			a.size.Add(1)
			at := r.metricsOf("parse").Time
			return at != nil && at.Watermark > 100-time.Hour.Milliseconds()
		})
	}
}

func TestResultsOfWindowsCanBeGivenATimeOfTheirOwn(t *testing.T) {
	t.Parallel()
	b := exactly(3)
	var gate atomic.Int64
	gatedNumbers(b, 1<<40, &gate).EventTime(topology.EventTime{Field: "n", Idle: topology.Duration(time.Millisecond)})
	b.BoltFunc("keying", keying).Shuffle("numbers").Fields("key", "n")
	b.UseBolt("tens", window.Bolt{Span: window.Tumbling(10 * time.Millisecond).By("n")}).ByFields("keying", "key").Parallelism(2)
	b.BoltFunc("retime", func(in topology.Tuple, out topology.Output) error {
		out.Emit(in.Time("start").UnixMilli())
		return nil
	}).Shuffle("tens").Fields("n").Parallelism(3).EventTime(topology.EventTime{Field: "n", Idle: topology.Duration(time.Hour)})
	hundreds(b, "retime")
	r := start(t, b)
	for step := range int64(5) {
		gate.Add(200)
		r.awaitTime("window", 200*step+100)
		r.await("an idle spout", func() bool { return r.metricsOf("numbers").Time.Idle })
	}
	if rollbacks := r.topology().Rollbacks; rollbacks.Count > 0 {
		t.Fatalf("it rolled back: %+v", rollbacks)
	}
}

func TestTheStatusOfABoltNamesTheSplitThatIsBehind(t *testing.T) {
	t.Parallel()
	l := &logs{naming: "at open"}
	l.add(0, 900, 901, 902)
	l.add(1, 10, 11, 12)
	b := exactly(2)
	b.Spout("logs", l.open).Fields("n")
	b.BoltFunc("relay", forward).Shuffle("logs").Fields("n").Parallelism(2)
	b.BoltFunc("parse", forward).Shuffle("relay").Fields("n").Parallelism(2).EventTime(topology.EventTime{Field: "n"})
	r := start(t, b)
	r.await("the status", func() bool {
		at := r.metricsOf("parse").Time
		return at != nil && at.Watermark == 10 && at.Ahead == 900 && at.Behind == "log 1 of logs"
	})
}
