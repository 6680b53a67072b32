package dataplane_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
)

// bodyHolder keeps each key's only body, and gives them all at the end.
type bodyHolder struct {
	bodies *topology.State[struct{ Body []byte }]
	parts  *topology.Table[int, []byte]
}

func (k bodyHolder) Execute(in topology.Tuple, _ topology.Output) error {
	k.bodies.At(in).Body = in.Bytes("body")
	k.parts.Set(in, 0, in.Bytes("body"))
	return nil
}

func (k bodyHolder) Finish(out topology.Output) error {
	for key, kept := range k.bodies.All() {
		part, _ := k.parts.Get(key, 0)
		out.Emit(key.At(0), string(kept.Body)+string(part))
	}
	return nil
}

func TestStateKeepsNoViewOfAFrame(t *testing.T) {
	t.Parallel()
	const n = 10_000
	b := exactly(2)
	var gate atomic.Int64
	gate.Store(n / 2)
	gatedNumbers(b, n, &gate)
	b.BoltFunc("body", func(in topology.Tuple, out topology.Output) error {
		out.Emit(in.Field("n"), fmt.Sprint("<", in.Int("n"), ">"))
		return nil
	}).Shuffle("numbers").Fields("n", "body")
	b.Bolt("keep", func(t topology.Task) (topology.Bolt, error) {
		return bodyHolder{topology.NewState[struct{ Body []byte }](t, "bodies"), topology.NewTable[int, []byte](t, "parts")}, nil
	}).ByFields("body", "n").Fields("n", "bodies").Stateful().Parallelism(2)
	var out book
	b.Bolt("out", out.open).Shuffle("keep")
	r := start(t, b)
	r.awaitPosition(n / 2)
	r.restart(2)
	gate.Store(n)
	r.awaitStatus(fsm.Finished)
	var want []string
	for i := range n {
		want = append(want, fmt.Sprintf("%d <%[1]d><%[1]d>", i))
	}
	out.want(t, want...)
}

// awaitPosition waits for a checkpoint that has so many of the gated numbers.
func (r *rig) awaitPosition(n int64) {
	r.t.Helper()
	r.await("a checkpoint", func() bool { return r.topology().Positions["numbers"]["all"] == fmt.Sprint(n) })
}

func TestSessionsEndWithTheInputAndSoDoesABeat(t *testing.T) {
	t.Parallel()
	const n, gap = 3 * keys, time.Hour + 500*time.Microsecond
	for _, clock := range []topology.Clock{topology.ProcessingTime, topology.Watermarks} {
		b := exactly(1)
		var gate atomic.Int64
		gate.Store(n)
		gatedNumbers(b, n, &gate).EventTime(topology.EventTime{Field: "n"})
		b.BoltFunc("key", keying).Shuffle("numbers").Fields("key", "n")
		b.Bolt("sessions", func(t topology.Task) (topology.Bolt, error) {
			type session struct {
				Last  time.Time
				Count int
			}
			open, now := topology.NewState[session](t, "open"), map[topology.Clock]func() time.Time{topology.ProcessingTime: t.Now, topology.Watermarks: t.Watermark}[clock]
			var ends, beats *topology.Timers
			ends = topology.NewTimers(t, "ends", clock, func(key topology.Tuple, at time.Time, out topology.Output) error {
				s, _ := open.Get(key)
				switch end := s.Last.Add(gap); {
				case now().Before(at):
					return topology.Fatal(fmt.Errorf("the timer for %v fired at %v", at, now()))
				case end.After(at):
					ends.Set(key, end)
				default:
					out.Emit(key.At(0), s.Count)
					open.Delete(key)
				}
				return nil
			})
			beats = topology.NewTimers(t, "beats", clock, func(key topology.Tuple, at time.Time, out topology.Output) error {
				out.Emit(key.At(0), "beat")
				beats.Set(key, at.Add(gap))
				return nil
			})
			return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
				s := open.At(in)
				s.Last = time.Now().Add(time.Duration(in.Int("n")) * time.Second)
				s.Count++
				if s.Count == 1 {
					ends.Set(in, s.Last.Add(gap))
					beats.Set(in, s.Last.Add(gap))
				}
				return nil
			}), nil
		}).ByFields("key", "key").Fields("key", "count").Stateful().Parallelism(2)
		var out book
		b.Bolt("out", out.open).Shuffle("sessions")
		run(t, b)
		var want []string
		for key := range keys {
			want = append(want, fmt.Sprint(key, " 3"), fmt.Sprint(key, " beat"))
		}
		out.want(t, want...)
	}
}

// update replaces the topology's code and spec, and waits for the outcome.
func (r *rig) update(b *topology.Builder, drop ...string) *fsm.Update {
	r.t.Helper()
	built, err := b.Build()
	if err != nil {
		r.t.Fatal(err)
	}
	old := r.code
	r.apply(fsm.Command{Replace: &fsm.Replace{Job: fsm.Job{Spec: built.Spec}, Drop: drop}})
	r.reschedule(built.Code, built.Spec.Workers)
	r.await("the end of the trial", func() bool { return !r.topology().Update.Is(fsm.OnTrial) })
	if r.topology().Update.Is(fsm.Undone) {
		r.reschedule(old, r.topology().Spec.Workers)
	}
	return r.topology().Update
}

// reschedule waits for the workers to go, and starts new ones.
func (r *rig) reschedule(code topology.Code, workers int) {
	r.t.Helper()
	r.await("rest", func() bool { return len(r.topology().Workers) == 0 })
	for _, w := range r.workers {
		w.stop()
	}
	r.code = code
	r.schedule(workers)
}

// totaller adds up the numbers of each key, and gives the totals at the end.
type totaller[V any] struct {
	totals *topology.State[V]
	add    func(*V, int64) int64
}

func (s totaller[V]) Execute(in topology.Tuple, _ topology.Output) error {
	s.add(s.totals.At(in), in.Int("n"))
	return nil
}

func (s totaller[V]) Finish(out topology.Output) error {
	for key, total := range s.totals.All() {
		out.Emit(key.At(0), s.add(&total, 0))
	}
	return nil
}

const summed = 3000

func totalling[V any](gate *atomic.Int64, out *book, tasks int, name string, add func(*V, int64) int64, options ...topology.StateOption) *topology.Builder {
	b := exactly(2)
	gatedNumbers(b, summed, gate)
	b.BoltFunc("key", keying).Shuffle("numbers").Fields("key", "n")
	b.Bolt("sum", func(t topology.Task) (topology.Bolt, error) {
		return totaller[V]{topology.NewState[V](t, name, options...), add}, nil
	}).ByFields("key", "key").Fields("key", "total").Stateful().Parallelism(tasks)
	b.Bolt("out", out.open).Shuffle("sum")
	return b
}

func TestAnUpdateThatWouldLoseStateIsUndoneAndOneThatMigratesIsExact(t *testing.T) {
	t.Parallel()
	type first struct{ Total int64 }
	type renamed struct{ Sum int64 }
	type narrowed struct{ Total int8 }
	var gate atomic.Int64
	var out book
	add := func(v *first, n int64) int64 { v.Total += n; return v.Total }
	r := start(t, totalling(&gate, &out, 2, "totals", add))
	gate.Store(summed / 3)
	r.awaitPosition(summed / 3)
	for want, b := range map[string]*topology.Builder{
		"the field Total holds":   totalling(&gate, &out, 3, "totals", func(*renamed, int64) int64 { return 0 }),
		"which does not fit int8": totalling(&gate, &out, 2, "totals", func(*narrowed, int64) int64 { return 0 }),
		`"totals" is stored, but`: totalling(&gate, &out, 2, "sums", add),
	} {
		if u := r.update(b); !u.Is(fsm.Undone) || !strings.Contains(u.Reason, want) {
			t.Fatalf("the update is %s: %s", u.State, u.Reason)
		}
	}
	inCents := topology.MigrateFrom("totals", func(old first) (first, error) { return first{100 * old.Total}, nil })
	addCents := func(v *first, n int64) int64 { return add(v, 100*n) }
	for _, tasks := range []int{3, 2} {
		if u := r.update(totalling(&gate, &out, tasks, "cents", addCents, inCents)); !u.Is(fsm.Updated) {
			t.Fatalf("the update is %s: %s", u.State, u.Reason)
		}
		r.restart(r.topology().Workers[0].ID)
		r.awaitPosition(gate.Add(summed / 4))
	}
	gate.Store(summed)
	r.awaitStatus(fsm.Finished)
	var want []string
	for key := range keys {
		const each = summed / keys
		want = append(want, fmt.Sprint(key, 100*(key*each+keys*each*(each-1)/2)))
	}
	out.want(t, want...)
}
