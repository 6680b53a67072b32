// Package task calls users' code. The worker and the test kit both drive spouts and bolts through it, so they agree
// on what a call may do, on which emits are mistakes, and on what a failure undoes.
//
// It has no clock or queue of its own. The engine around it decides when to make a call, and where tuples go.
package task

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
	"golang.org/x/sys/cpu"
)

const (
	// maxMetrics bounds a task's counters, and separately its gauges. Further ones can be used, but are not reported.
	maxMetrics = 256
	maxAgreed  = 1 << 20
)

// Env is the part of topology.Task that the engine supplies. Each method is as described there.
type Env interface {
	Context() context.Context
	Log() *slog.Logger
	Now() time.Time
	Run() string
	Restarted() bool
	Resources() string
	Send(task int, message []byte)
	Wake()
	// Report is never given nil.
	Report(err error)
	Position(split string) (string, bool)
	Durable() bool
	// Agree is given a key and a value that are within the limits.
	Agree(key, value string) (string, error)
	Agreed(key string) bool
	Reading(split string)
	Idle(split string)
	Progress(split string) topology.Progress
}

// Identity says which task of a topology one is.
type Identity struct {
	Spec      *topology.Spec
	Component *topology.Component
	ID, Index int
	// FirstFormat is as in host.Call.
	FirstFormat *atomic.Bool
	// Budget, if set, bounds the memory of its state.
	Budget *state.Budget
}

// Task is what a Spout and a Bolt have in common. It implements topology.Task.
type Task struct {
	// Call is behind the handles that a call is given, and belongs to the engine's goroutine.
	Call host.Call
	// State is nil until the task is first opened. The engine closes it.
	State *state.Store
	// PrepareState, if the engine sets it, is given each new store before any table is opened.
	PrepareState func(*state.Store)
	// Instance is the spout or bolt, once it is open.
	Instance any
	Env

	identity Identity
	// direct has, for each stream, the tasks that read it with the direct grouping.
	direct [][]taskRange
	// eventTime is nil if the component has none. converted is its scratch space for emits that are made in a call.
	eventTime *EventTime
	converted []byte
	// shared is behind the Outputs that any goroutine may use.
	shared      host.Call
	sharedInUse atomic.Bool
	// lastTimer is the time of the latest timer in processing time that has fired. At the end of the input, it is in the future.
	lastTimer  atomic.Int64
	goroutines sync.WaitGroup

	metricsMu sync.Mutex
	counters  map[string]*topology.Counter
	gauges    map[string]*topology.Gauge
	fields    map[string]metrics.Presence
}

func (t *Task) init(id Identity, env Env, runner host.Runner) {
	t.identity, t.Env = id, env
	t.counters = map[string]*topology.Counter{}
	t.gauges = map[string]*topology.Gauge{}
	t.fields = map[string]metrics.Presence{}
	t.direct = directReaders(id.Spec, id.Component)
	t.eventTime = NewEventTime(id.Component, t.Now)
	for _, call := range []*host.Call{&t.Call, &t.shared} {
		call.Receiver = id.Component.ID
		call.Runner = runner
		call.FirstFormat = id.FirstFormat
		call.Streams = Streams(id.Component)
		call.Default = int16(id.Component.StreamIndex(topology.DefaultStream))
	}
	t.shared.Shared = true
}

// newState gives the task a store, whose tables start with the saved records. saved may be nil.
func (t *Task) newState(saved func(table string) iter.Seq[state.Record]) {
	if saved == nil {
		saved = func(string) iter.Seq[state.Record] { return func(func(state.Record) bool) {} }
	}
	if t.State != nil {
		t.State.Close() // It is from a try at opening that failed.
	}
	t.State = state.NewStore(keyStream(t.identity.Component), t.Index(), t.Count(), saved)
	t.State.Budget = t.identity.Budget
	if t.PrepareState != nil {
		t.PrepareState(t.State)
	}
}

// open calls a component's open function, and keeps the instance.
func (t *Task) open(open func() (any, error)) error {
	return Guard(func() error {
		instance, err := open()
		if err != nil {
			return err
		}
		if instance == nil {
			return topology.Fatal(errors.New("its open function returned neither an instance nor an error"))
		}
		t.Instance = instance
		return nil
	})
}

// Close closes the instance, if it is an io.Closer. The task's context must have been cancelled.
func (t *Task) Close() error {
	if closer, ok := t.Instance.(io.Closer); ok {
		return Guard(closer.Close)
	}
	return nil
}

// AwaitGoroutines waits for the goroutines that Go has started.
func (t *Task) AwaitGoroutines() { t.goroutines.Wait() }

// Receive passes on a message from another task, if the instance takes any. Any goroutine may call it.
func (t *Task) Receive(message []byte) error {
	return notify(t, func(r topology.Receiver) { r.Receive(message) })
}

// notify calls a method that returns nothing, if the instance has it. The error is its panic.
func notify[I any](t *Task, method func(I)) error {
	instance, has := t.Instance.(I)
	if !has {
		return nil
	}
	return Guard(func() error {
		method(instance)
		return nil
	})
}

// Behind reports whether the instance is a Queuer that has queued work.
func (t *Task) Behind() (behind bool) {
	t.Report(notify(t, func(q topology.Queuer) { behind = q.Behind() }))
	return behind
}

// Changes passes on the state's records that have changed since the last time, or all of them. An error is Fatal.
func (t *Task) Changes(all bool, yield func(table string, r state.Record)) error {
	t.State.Keep()
	if all {
		t.State.MarkAllChanged()
	}
	if err := Guard(func() error { return t.State.Changes(yield) }); err != nil {
		return topology.Fatal(err)
	}
	return nil
}

// SharesOutput reports whether the task has been given an Output that outlasts a call.
func (t *Task) SharesOutput() bool { return t.sharedInUse.Load() }

func (t *Task) share() *host.Call {
	if !t.sharedInUse.Load() {
		t.sharedInUse.Store(true)
	}
	return &t.shared
}

// Spec implements topology.Task.
func (t *Task) Spec() *topology.Spec { return t.identity.Spec }

// Component implements topology.Task.
func (t *Task) Component() string { return t.identity.Component.ID }

// ID implements topology.Task.
func (t *Task) ID() int { return t.identity.ID }

// Index implements topology.Task.
func (t *Task) Index() int { return t.identity.Index }

// Count implements topology.Task.
func (t *Task) Count() int { return t.identity.Component.TaskCount() }

// Tasks implements topology.Task.
func (t *Task) Tasks(component string) []int { return t.Spec().TaskIDs(component) }

// Output implements topology.Task.
func (t *Task) Output() topology.Output { return topology.Output(t.share().Output()) }

// Store implements topology.Task.
func (t *Task) Store() any { return t.State }

// Now implements topology.Task. It is never before the time of a timer that has fired.
func (t *Task) Now() time.Time {
	now := t.Env.Now()
	if fired := t.lastTimer.Load(); fired > now.UnixMilli() {
		return time.UnixMilli(fired).In(now.Location())
	}
	return now
}

// Watermark implements topology.Task.
func (t *Task) Watermark() time.Time {
	if t.State == nil {
		return time.UnixMilli(state.Never)
	}
	return time.UnixMilli(t.State.Watermark)
}

// Report implements topology.Task.
func (t *Task) Report(err error) {
	if err != nil {
		t.Env.Report(err)
	}
}

// Go implements topology.Task.
func (t *Task) Go(f func() error) {
	t.goroutines.Go(func() {
		if err := Guard(f); t.Context().Err() == nil || !errors.Is(err, context.Canceled) {
			t.Report(err)
		}
	})
}

// Agree implements topology.Task.
func (t *Task) Agree(key, value string) (string, error) {
	if size := len(key) + len(value); size > maxAgreed {
		return "", topology.Fatal(fmt.Errorf("the value to agree on has %d bytes; the limit is %d", size, maxAgreed))
	}
	if !utf8.ValidString(key) || !utf8.ValidString(value) {
		return "", topology.Fatal(fmt.Errorf("the value to agree on under %.80q is not UTF-8 text", key))
	}
	return t.Env.Agree(key, value)
}

// Counter implements topology.Task.
func (t *Task) Counter(name string) *topology.Counter { return metric(t, t.counters, name) }

// Gauge implements topology.Task.
func (t *Task) Gauge(name string) *topology.Gauge { return metric(t, t.gauges, name) }

func metric[M any](t *Task, known map[string]*M, name string) *M {
	t.metricsMu.Lock()
	defer t.metricsMu.Unlock()
	if m := known[name]; m != nil {
		return m
	}
	if len(known) >= maxMetrics {
		t.Report(fmt.Errorf("the task has %d metrics, which is the limit; more are not reported", maxMetrics))
		return new(M)
	}
	// Tasks may write to theirs for each tuple, so no two may share a cache line.
	known[name] = &new(struct {
		_      cpu.CacheLinePad
		metric M
		_      cpu.CacheLinePad
	}).metric
	return known[name]
}

// NoteField implements topology.Task.
func (t *Task) NoteField(field string, p topology.Presence) {
	t.metricsMu.Lock()
	defer t.metricsMu.Unlock()
	if known, ok := t.fields[field]; ok || len(t.fields) < topology.MaxFields {
		t.fields[field] = known.Plus(metrics.Presence(p))
	}
}

// Metrics returns the values of the task's own counters and gauges, and the fields that it has noted.
func (t *Task) Metrics() metrics.Counts {
	t.metricsMu.Lock()
	defer t.metricsMu.Unlock()
	values := metrics.Counts{Counters: map[string]int64{}, Gauges: map[string]float64{}, Fields: maps.Clone(t.fields)}
	for name, c := range t.counters {
		values.Counters[name] = c.Value()
	}
	for name, g := range t.gauges {
		// JSON cannot hold NaN or infinity, and a sum of values in this range cannot overflow.
		if v := g.Value(); math.Abs(v) < 1e300 {
			values.Gauges[name] = v
		}
	}
	return values
}
