package task_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/topology"
)

// tracer is the engine of a traced task. It keeps the last emit.
type tracer struct {
	task.Env
	bolt    task.Bolt
	current host.Origin
	execute func(topology.Tuple, topology.Output)
	last    task.Emit
}

func (*tracer) Now() time.Time                { return time.Time{} }
func (*tracer) Log() *slog.Logger             { return slog.Default() }
func (*tracer) AwaitRoom()                    {}
func (*tracer) EndCall(task.Outcome)          {}
func (*tracer) Release(error)                 {}
func (*tracer) Extend()                       {}
func (*tracer) Flush(topology.Output) error   { return nil }
func (r *tracer) Hold(*host.Input) task.Claim { return r }
func (*tracer) NewBulk() task.BulkClaim       { return nil }

func (r *tracer) Emit(e task.Emit) error {
	r.last = e
	return nil
}

func (r *tracer) Execute(in topology.Tuple, out topology.Output) error {
	r.execute(in, out)
	return nil
}

func newTracer(t *testing.T) *tracer {
	b, r := topology.New("traced"), new(tracer)
	open := func(topology.Task) (topology.Bolt, error) { return r, nil }
	b.Spout("in", func(topology.Task) (topology.Spout, error) { return nil, nil }).Fields("n")
	b.Bolt("bolt", open).Shuffle("in").Fields("n")
	built, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	r.bolt.Init(task.Identity{Spec: built.Spec, Component: built.Spec.Component("bolt"), ID: 2}, r, r)
	r.bolt.Trace(&r.current)
	if err := r.bolt.Open(open, task.Saved{}); err != nil {
		t.Fatal(err)
	}
	r.bolt.WatchBuffering()
	return r
}

// give executes the next tuple of a split.
func (r *tracer) give(split host.SplitID, execute func(topology.Tuple, topology.Output)) {
	r.current, r.execute = host.Origin{Split: split, Seq: r.current.Seq + 1}, execute
	r.bolt.Execute(nil)
}

func (r *tracer) hold(split host.SplitID) (h *topology.Held) {
	r.give(split, func(in topology.Tuple, _ topology.Output) { h = in.Hold() })
	return h
}

func TestAnEmitHasAnOriginOnlyIfAllThatItMayFollowFromIsOfOneSplit(t *testing.T) {
	const none, a, b = 0, 1, 2
	emit := func(_ topology.Tuple, out topology.Output) { out.Emit(0) }
	swallow := func(topology.Tuple, topology.Output) {}
	for name, c := range map[string]struct {
		do      func(*tracer)
		want    host.SplitID
		buffers bool
	}{
		"in its call":                        {func(r *tracer) { r.give(a, emit); r.give(b, emit) }, b, false},
		"anchored":                           {func(r *tracer) { h := r.hold(a); r.hold(b); h.Output().Emit(0) }, a, false},
		"anchored to one split":              {func(r *tracer) { r.bolt.Output().Anchor(r.hold(a), r.hold(a)).Emit(0) }, a, false},
		"anchored to two splits":             {func(r *tracer) { r.bolt.Output().Anchor(r.hold(a), r.hold(b)).Emit(0) }, none, false},
		"beside a held tuple":                {func(r *tracer) { r.hold(a); r.give(b, emit) }, none, false},
		"after a held tuple":                 {func(r *tracer) { r.hold(a).Ack(); r.give(b, emit) }, b, false},
		"unanchored, with no hold":           {func(r *tracer) { r.bolt.Output().Emit(0) }, none, true},
		"unanchored, in one split":           {func(r *tracer) { r.hold(a).Ack(); r.hold(a); r.bolt.Output().Emit(0) }, a, true},
		"unanchored, in two splits":          {func(r *tracer) { r.hold(a); r.hold(b); r.bolt.Output().Emit(0) }, none, true},
		"unanchored, after an ack":           {func(r *tracer) { r.hold(a).Ack(); r.hold(b); r.bolt.Output().Emit(0) }, none, true},
		"after a buffered tuple":             {func(r *tracer) { r.give(a, swallow); r.give(b, emit) }, none, true},
		"among buffered tuples of one split": {func(r *tracer) { r.give(a, swallow); r.give(a, emit) }, a, true},
		"one tuple behind":                   {func(r *tracer) { r.give(a, swallow); r.give(b, emit); r.give(a, emit) }, none, true},
		"later, for a buffered tuple":        {func(r *tracer) { r.give(a, swallow); r.bolt.Output().Emit(0) }, a, true},
		"later, as the next is given": {func(r *tracer) {
			r.give(a, swallow)
			r.give(b, func(topology.Tuple, topology.Output) { r.bolt.Output().Emit(0) })
		}, none, true},
		"after a flush": {func(r *tracer) { r.give(a, swallow); _, _ = r.bolt.Flush(); r.give(b, emit) }, b, false},
		"after an ack in its call": {func(r *tracer) {
			h := r.hold(a)
			r.give(b, func(_ topology.Tuple, out topology.Output) { h.Ack(); out.Emit(0) })
		}, none, false},
		"in a retry": {func(r *tracer) { r.give(a, emit); r.bolt.Retry(new(host.Input), host.Origin{Split: b}) }, b, false},
	} {
		r := newTracer(t)
		c.do(r)
		if got := r.last; got.Origin.Split != c.want || got.Orphan != (c.want == none) || r.bolt.MayBuffer() != c.buffers {
			t.Errorf("%s: got %+v, from a bolt that may buffer: %v", name, got, r.bolt.MayBuffer())
		}
	}
}
