package jobtest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
)

// Patience is how long, in real time, a driver waits for a task's goroutines before it gives up.
const Patience = 10 * time.Second

// ErrImpatient is wrapped by the error of a wait that outlasted Patience.
var ErrImpatient = fmt.Errorf("gave up after %v", Patience)

var clockStart = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// task implements topology.Task.
type task struct {
	setup  *setup
	spec   *topology.Spec
	ctx    context.Context
	cancel context.CancelFunc
	shared host.Call
	woken  chan struct{}
	// store is nil for a spout.
	store *state.Store

	// mu also guards the driver's records, and every Input.
	mu sync.Mutex
	// changed is closed, and cleared, when anything under mu changes. It is nil while nobody waits.
	changed chan struct{}
	now     time.Time
	// jumped is the time of the latest timer in processing time that has fired, which after Finish is later than now.
	jumped     int64
	goroutines int
	reported   []error
	sent       []Message
	counters   map[string]*topology.Counter
	gauges     map[string]*topology.Gauge
}

func newTask(s *setup, spec *topology.Spec) *task {
	t := &task{
		setup: s, spec: spec, now: clockStart, woken: make(chan struct{}, 1),
		counters: map[string]*topology.Counter{}, gauges: map[string]*topology.Gauge{},
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t
}

func (t *task) Context() context.Context     { return t.ctx }
func (t *task) Log() *slog.Logger            { return t.setup.log.With("component", t.setup.id, "task", t.ID()) }
func (t *task) Spec() *topology.Spec         { return t.spec }
func (t *task) Run() string                  { return t.setup.run.id }
func (t *task) Restarted() bool              { return t.setup.restarted }
func (t *task) Durable() bool                { return !t.setup.volatile }
func (t *task) Resources() string            { return t.setup.resources }
func (t *task) Component() string            { return t.setup.id }
func (t *task) ID() int                      { return t.Tasks(t.setup.id)[t.setup.index] }
func (t *task) Index() int                   { return t.setup.index }
func (t *task) Count() int                   { return t.setup.count }
func (t *task) Tasks(component string) []int { return t.spec.TaskIDs(component) }
func (t *task) Output() topology.Output      { return topology.Output(t.shared.Output()) }

func (t *task) Store() *state.Store { return t.store }
func (*task) Reading(string)        {}
func (*task) Idle(string)           {}

func (t *task) Watermark() time.Time {
	if t.store == nil {
		return time.UnixMilli(state.Never)
	}
	return time.UnixMilli(t.store.Watermark)
}

func (t *task) Now() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.jumped > t.now.UnixMilli() {
		return time.UnixMilli(t.jumped).UTC()
	}
	return t.now
}

func (t *task) Wake() {
	select {
	case t.woken <- struct{}{}:
	default:
	}
}

func (t *task) Send(to int, message []byte) {
	t.update(func() { t.sent = append(t.sent, Message{to, slices.Clone(message)}) })
}

func (t *task) Go(f func() error) {
	t.update(func() { t.goroutines++ })
	go func() {
		defer t.update(func() { t.goroutines-- })
		if err := protect(f); t.ctx.Err() == nil || !errors.Is(err, context.Canceled) {
			t.Report(err)
		}
	}()
}

func (t *task) Report(err error) {
	if err != nil {
		t.update(func() { t.reported = append(t.reported, err) })
	}
}

func (t *task) Counter(name string) *topology.Counter { return metric(t, t.counters, name) }
func (t *task) Gauge(name string) *topology.Gauge     { return metric(t, t.gauges, name) }

func metric[M any](t *task, byName map[string]*M, name string) *M {
	t.mu.Lock()
	defer t.mu.Unlock()
	if byName[name] == nil {
		byName[name] = new(M)
	}
	return byName[name]
}

func (t *task) Position(split string) (string, bool) { return t.setup.run.Position(t.setup.id, split) }

func (t *task) Agree(key, value string) (string, error) {
	return t.setup.run.agree(t.setup.id, key, value)
}

func (t *task) Agreed(key string) bool { return t.setup.run.hasAgreed(t.setup.id, key) }

// update makes a change under the lock, and has every await look again.
func (t *task) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	if t.changed != nil {
		close(t.changed)
		t.changed = nil
	}
}

// await waits until done, which is called under the lock, holds.
func (t *task) await(what string, done func() bool) error {
	deadline := time.NewTimer(Patience)
	defer deadline.Stop()
	for {
		t.mu.Lock()
		if done() {
			t.mu.Unlock()
			return nil
		}
		if t.changed == nil {
			t.changed = make(chan struct{})
		}
		changed := t.changed
		t.mu.Unlock()
		select {
		case <-changed:
		case <-deadline.C:
			return fmt.Errorf("waiting for %s: %w", what, ErrImpatient)
		}
	}
}

// protect runs user code, and turns its panic into an error.
func protect(f func() error) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case host.Misuse:
			err = cause.Err
		case error:
			err = fmt.Errorf("panic: %w\n%s", cause, debug.Stack())
		default:
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return f()
}
