package dataplane

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
)

const (
	// maxMetrics bounds a task's counters, and its gauges. Any more work but are not reported.
	maxMetrics = 256
	maxAgreed  = 1 << 20
)

// task implements topology.Task.
type task struct {
	// call belongs to the executor's goroutine, and shared to any.
	call, shared host.Call
	sharedInUse  atomic.Bool

	executor *executor
	id       int
	log      *slog.Logger
	// instance is the spout or bolt, once it is open.
	instance  any
	restarted bool
	// store is nil for a spout. splits is nil for a bolt, and where there is no event time.
	store      *state.Store
	splits     *splits
	woken      atomic.Bool
	goroutines sync.WaitGroup

	mu       sync.Mutex
	counters map[string]*topology.Counter
	gauges   map[string]*topology.Gauge
}

// init adds the task to its executor.
func (t *task) init(e *executor, runner host.Runner) {
	c := e.component
	t.executor, t.id = e, e.FirstTask+len(e.tasks)
	t.restarted = e.run.orders.Load().Restarted
	t.log = e.run.log.With("component", c.ID, "task", t.id)
	t.counters, t.gauges = map[string]*topology.Counter{}, map[string]*topology.Gauge{}
	for _, call := range []*host.Call{&t.call, &t.shared} {
		call.Receiver, call.Runner = c.ID, runner
		call.Streams, call.Default = c.streams, int16(c.StreamIndex(topology.DefaultStream))
	}
	t.shared.Shared = true
	e.tasks = append(e.tasks, t)
}

func (t *task) Context() context.Context     { return t.executor.ctx }
func (t *task) Log() *slog.Logger            { return t.log }
func (t *task) Now() time.Time               { return time.Now() }
func (t *task) Spec() *topology.Spec         { return t.executor.run.spec }
func (t *task) Run() string                  { return t.executor.run.worker.Identity.Topology }
func (t *task) Restarted() bool              { return t.restarted }
func (t *task) Resources() string            { return t.executor.run.worker.Resources }
func (t *task) Component() string            { return t.executor.Component }
func (t *task) ID() int                      { return t.id }
func (t *task) Index() int                   { return t.id - t.executor.component.executors[0].FirstTask }
func (t *task) Count() int                   { return t.executor.component.TaskCount() }
func (t *task) Tasks(component string) []int { return t.Spec().TaskIDs(component) }
func (t *task) Output() topology.Output      { return topology.Output(t.share().Output()) }

// share hands out the call that any goroutine may emit through.
func (t *task) share() *host.Call {
	if !t.sharedInUse.Load() {
		t.sharedInUse.Store(true)
	}
	return &t.shared
}

func (t *task) Wake() {
	if !t.woken.Swap(true) {
		t.executor.in.bell.Ring()
	}
}

func (t *task) Go(f func() error) {
	t.goroutines.Go(func() {
		if err := guard(f); t.Context().Err() == nil || !errors.Is(err, context.Canceled) {
			t.Report(err)
		}
	})
}

func (t *task) Report(err error) {
	if err == nil {
		return
	}
	r := t.executor.run
	r.worker.errors.add(t.Component(), t.id, err, t.log)
	if topology.IsFatal(err) {
		r.fail(fmt.Sprintf("%s: %s", t.Component(), message(err)))
	}
}

// invoke makes a call, other than Execute or Next, that is given an Output.
func (t *task) invoke(f func(topology.Output) error) error {
	t.executor.calling.Store(t)
	err := guard(func() error { return f(topology.Output(t.call.Output())) })
	t.call.Serial++
	t.Report(err)
	return err
}

// tell makes a call that returns nothing.
func (t *task) tell(f func()) {
	t.Report(guard(func() error {
		f()
		return nil
	}))
}

func (t *task) Counter(name string) *topology.Counter { return metric(t, t.counters, name) }
func (t *task) Gauge(name string) *topology.Gauge     { return metric(t, t.gauges, name) }

func metric[M any](t *task, known map[string]*M, name string) *M {
	t.mu.Lock()
	defer t.mu.Unlock()
	m := known[name]
	if m == nil {
		m = new(M)
		if len(known) < maxMetrics {
			known[name] = m
		} else {
			t.Report(fmt.Errorf("the task has %d metrics, which is the limit; more are not reported", maxMetrics))
		}
	}
	return m
}

func (t *task) metrics() metrics.Counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	values := metrics.Counts{Counters: map[string]int64{}, Gauges: map[string]float64{}}
	for name, c := range t.counters {
		values.Counters[name] = c.Value()
	}
	for name, g := range t.gauges {
		// JSON has no room for the rest, and a sum of these cannot overflow.
		if v := g.Value(); math.Abs(v) < 1e300 {
			values.Gauges[name] = v
		}
	}
	return values
}

func (t *task) Position(split string) (string, bool) {
	s, ok := t.executor.role.(*spout)
	if !ok {
		return "", false
	}
	return s.positions.last(split)
}

func (t *task) Agree(key, value string) (string, error) {
	if size := len(key) + len(value); size > maxAgreed {
		return "", topology.Fatal(fmt.Errorf("the value to agree on has %d bytes; the limit is %d", size, maxAgreed))
	}
	if !utf8.ValidString(key) || !utf8.ValidString(value) {
		return "", topology.Fatal(fmt.Errorf("the value to agree on under %.80q is not UTF-8 text", key))
	}
	reply, err := t.executor.run.commit(t.Context(), control.Request{Agree: &control.Agree{Component: t.Component(), Key: key, Value: value}})
	return reply.Value, err
}

func (t *task) Agreed(key string) bool {
	return slices.Contains(t.executor.run.orders.Load().Agreed[t.Component()], key)
}

// debug logs an emit.
func (t *task) debug(s *stream, values []byte) {
	t.log.Info("emit", "stream", s.Name, "tuple", fmt.Sprint(topology.Tuple(view(s.Stream, t.id, values).Tuple())))
}
