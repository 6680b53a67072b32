package jobtest

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/internal/watch"
	"github.com/galestream/gale/topology"
)

// Patience is how long, in real time, a driver waits for a task's goroutines before it gives up.
const Patience = 10 * time.Second

// ErrImpatient is wrapped by the error of a wait that outlasted Patience.
var ErrImpatient = fmt.Errorf("gave up after %v", Patience)

var clockStart = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// env implements task.Env.
type env struct {
	setup  *setup
	log    *slog.Logger
	ctx    context.Context
	cancel context.CancelFunc
	woken  watch.Bell

	// mu also guards the driver's emits, and every Input. changed tells of each change under it.
	mu       sync.Mutex
	changed  watch.Signal
	now      time.Time
	reported []error
	sent     []Message
}

func (v *env) Context() context.Context             { return v.ctx }
func (v *env) Log() *slog.Logger                    { return v.log }
func (v *env) Run() string                          { return v.setup.run.id }
func (v *env) Restarted() bool                      { return v.setup.restarted }
func (v *env) Durable() bool                        { return !v.setup.volatile }
func (v *env) Resources() string                    { return v.setup.resources }
func (v *env) Wake()                                { v.woken.Ring() }
func (v *env) Position(split string) (string, bool) { return v.setup.run.Position(v.setup.id, split) }
func (*env) Progress(string) topology.Progress      { return topology.Progress{} }
func (*env) Reading(string)                         {}
func (*env) Idle(string)                            {}

func (v *env) Agree(key, value string) (string, error) {
	first, _ := v.setup.run.agreed.LoadOrStore(componentKey{v.setup.id, key}, value)
	return first.(string), nil
}

func (v *env) Agreed(key string) bool {
	_, ok := v.setup.run.agreed.Load(componentKey{v.setup.id, key})
	return ok
}

func (v *env) Now() time.Time { return read(v, func() time.Time { return v.now }) }

func (v *env) Send(to int, message []byte) {
	v.update(func() { v.sent = append(v.sent, Message{to, slices.Clone(message)}) })
}

func (v *env) Report(err error) {
	v.update(func() { v.reported = append(v.reported, withStack(err)) })
}

// update makes a change under the lock, and has every await look again.
func (v *env) update(change func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	change()
	v.changed.Notify()
}

// read returns something that is under the lock.
func read[T any](v *env, get func() T) T {
	v.mu.Lock()
	defer v.mu.Unlock()
	return get()
}

// await waits until done, which is called under the lock, holds.
func (v *env) await(what string, done func() bool) error {
	deadline := time.After(Patience)
	for {
		changed := v.changed.Changed()
		if read(v, done) {
			return nil
		}
		select {
		case <-changed:
		case <-deadline:
			return fmt.Errorf("waiting for %s: %w", what, ErrImpatient)
		}
	}
}

// withStack puts a panic's stack trace into its error's text, where a test's failure shows it.
func withStack(err error) error {
	if stack := task.Stack(err); stack != "" {
		return fmt.Errorf("%w\n%s", err, stack)
	}
	return err
}
