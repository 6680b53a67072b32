package shell

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/components/internal/retry"
	"github.com/galestream/gale/internal/multilang"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

const (
	// A child that fails is restarted after minRestartDelay. The delay doubles with each failure, up to maxRestartDelay.
	minRestartDelay, maxRestartDelay = 100 * time.Millisecond, 5 * time.Second
	// After a child has run for steadyAfter, the delay is minRestartDelay again.
	steadyAfter = 10 * time.Second
	// It takes maxFailedStarts children that fail, or one that times out, to show that a program does not work.
	maxFailedStarts = 3
	// maxOpenWait is the longest that opening a task waits for its child.
	maxOpenWait = 10 * time.Second
)

// handler is what a spout and a bolt do differently with their child. Each has one child at a time.
type handler interface {
	// begin is called when a child has been sent the handshake.
	begin(s *session)
	// greet is called when it has answered that.
	greet(s *session)
	// handle is given the child's messages in order, and must copy one to keep it. An error ends the child.
	handle(s *session, m *multilang.Message) error
	// check is called every so often while the child runs.
	check(step time.Duration)
	// end is called after the last handle. cause is nil if the task is stopping.
	end(cause error)
}

// launcher starts one task's child, and restarts it whenever it fails.
type launcher struct {
	task    topology.Task
	program program
	ctx     context.Context
	cancel  context.CancelFunc
	done    chan struct{}
	// up is signalled when opening the task need wait no longer.
	up           chan struct{}
	worked       atomic.Bool
	failedStarts int
	opened       time.Time
}

func newLauncher(task topology.Task, p program) *launcher {
	k := &launcher{task: task, program: p, done: make(chan struct{}), up: make(chan struct{}, 1), opened: time.Now()}
	k.ctx, k.cancel = context.WithCancel(task.Context())
	return k
}

// start launches the first child. Unless the task replaces another, it waits a little to see whether that works: an
// update is undone only if it fails before its tasks are open.
func (k *launcher) start(r handler) {
	k.task.Go(func() error {
		defer close(k.done)
		k.supervise(r)
		return nil
	})
	if k.task.Restarted() || k.delaysOthers() {
		return
	}
	select {
	case <-k.up:
	case <-k.done:
	case <-time.After(k.openWait()):
	}
}

// delaysOthers reports whether its executor has yet to open other tasks, whose children should be starting meanwhile.
func (k *launcher) delaysOthers() bool {
	next := k.task.ID() + 1
	return slices.ContainsFunc(k.task.Spec().Executors(), func(e topology.Executor) bool {
		return e.FirstTask < next && next < e.FirstTask+e.Tasks
	})
}

// openWait is short, since tuples may be on their way, and nothing extends their timeouts yet.
func (k *launcher) openWait() time.Duration {
	return min(maxOpenWait, time.Duration(k.task.Spec().Config.MessageTimeout)/4)
}

// setUpDeadline is until when children may fail in their set-up, as they do while a server that they need is briefly
// down. It leaves time for a last one to fail before the task is open.
func (k *launcher) setUpDeadline() time.Time { return k.opened.Add(k.openWait() * 2 / 3) }

// supervise runs one child after another, until the task stops or it has failed the topology.
func (k *launcher) supervise(r handler) {
	for delay := minRestartDelay; ; delay = min(2*delay, maxRestartDelay) {
		started := time.Now()
		if err := k.runOnce(r); err == nil || topology.IsFatal(err) {
			return
		}
		if time.Since(started) > steadyAfter {
			delay = minRestartDelay
		}
		if left := time.Until(k.setUpDeadline()); left > 0 {
			delay = min(delay, max(left, minRestartDelay))
		}
		if !retry.Sleep(k.ctx, delay) {
			return
		}
	}
}

// runOnce starts a child and waits for it to end. It reports why, and returns nil if that was because the task is stopping.
func (k *launcher) runOnce(r handler) error {
	s, err := startSession(k)
	if err != nil {
		return k.reportEnd(k.errorf("could not be started: %w", err), nil)
	}
	r.begin(s)
	cause := s.run(r)
	err = k.reportEnd(cause, s)
	r.end(cause)
	return err
}

// reportEnd reports why a child has ended, which it returns. That is fatal once the program seems unable to work.
func (k *launcher) reportEnd(err error, s *session) error {
	if err != nil && !k.worked.Load() && !k.task.Restarted() {
		k.failedStarts++
		if k.hopeless(err, s) {
			err = topology.Fatal(fmt.Errorf("its program does not start: %w", err))
		}
	}
	k.task.Report(err)
	return err
}

// hopeless judges a program that has never worked by its latest child, which is nil if it could not be run.
func (k *launcher) hopeless(err error, s *session) bool {
	switch {
	case errors.As(err, new(hangError)):
		return !s.started.Load() // or else a spout may only be waiting for its first record
	case k.failedStarts < maxFailedStarts:
		return false
	case s == nil:
		return true
	case s.started.Load():
		// A spout that is set up, and fails in next, may have met an outage or some bad records.
		return time.Since(k.opened) >= maxTimeouts*k.program.timeout()
	}
	return !time.Now().Before(k.setUpDeadline())
}

// noteWorking says that a child has shown that the program works, so any later failure is worth a restart.
func (k *launcher) noteWorking() {
	if !k.worked.Load() {
		k.worked.Store(true)
		signal(k.up)
	}
}

// errorf describes something that the child did.
func (k *launcher) errorf(format string, args ...any) error {
	return fmt.Errorf("`%.100s` %w", strings.Join(k.program.Command, " "), fmt.Errorf(format, args...))
}

// Close stops the child.
func (k *launcher) Close() error {
	k.cancel()
	<-k.done
	return nil
}

// maxTupleSize is the limit of a tuple. Gale would fail the topology of a spout that went past it.
const maxTupleSize = 8 << 20

// childError is an error that a child has sent.
type childError struct{ text string }

// Error leaves out the middle of a long text, since a stack trace says the most at its ends.
func (r *childError) Error() string {
	const head, tail = 300, 900
	text := strings.TrimSpace(r.text)
	if len(text) > head+tail {
		text = text[:head] + " … " + text[len(text)-tail:]
	}
	return strings.ToValidUTF8(text, "")
}

var logLevels = map[int]slog.Level{0: slog.LevelDebug, 1: slog.LevelDebug, 3: slog.LevelWarn, 4: slog.LevelError}

func (k *launcher) log(m *multilang.Message) {
	k.task.Log().Log(k.ctx, logLevels[m.Level], m.Text)
}

// updateMetric updates a counter or a gauge. In Storm the Java side registers the kind; here the value's type decides.
func (k *launcher) updateMetric(m *multilang.Message) error {
	switch v := m.Params.(type) {
	case nil:
		k.task.Counter(m.Name).Add(1)
		return nil
	case int64:
		if v >= 0 {
			k.task.Counter(m.Name).Add(v)
			return nil
		}
	case value.Decimal:
		k.task.Gauge(m.Name).Set(v.Float())
		return nil
	case float64:
		k.task.Gauge(m.Name).Set(v)
		return nil
	}
	return k.errorf("gave the metric %.80q the value %.80s; a counter takes a whole number from 0, and a gauge a float", m.Name, fmt.Sprint(m.Params))
}

func wantsTasks(emit *multilang.Message) bool { return emit.NeedTaskIDs && emit.Task == 0 }

// checkEmit says why an emit's values cannot be a tuple, or returns nil.
func (k *launcher) checkEmit(emit *multilang.Message) error {
	if emit.ValueErr != nil {
		return k.errorf("emitted an invalid tuple: %w", emit.ValueErr)
	}
	// No value is more than five times the size of its JSON, so only a large emit needs measuring.
	if emit.Size <= maxTupleSize/5 {
		return nil
	}
	if size := emit.TupleSize(); size > maxTupleSize {
		return k.errorf("emitted a tuple of %d bytes; the limit is %d", size, maxTupleSize)
	}
	return nil
}

// forward emits a child's tuple, and returns the tasks that it reached if the child wants them.
func forward(emit *multilang.Message, out topology.Output) []int {
	if emit.Stream != "" {
		out = out.Stream(emit.Stream)
	}
	if emit.Task != 0 {
		out = out.Direct(emit.Task)
	}
	if !wantsTasks(emit) {
		out.Emit(emit.Tuple...)
		return nil
	}
	var tasks []int
	out.Receivers(&tasks).Emit(emit.Tuple...)
	return tasks
}
