package shell

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/galestream/gale/components/internal/retry"
	"github.com/galestream/gale/internal/multilang"
	"github.com/galestream/gale/topology"
)

const (
	firstRestart = 100 * time.Millisecond
	lastRestart  = 5 * time.Second
	// After a child has run for steadyAfter, the delay before a restart is firstRestart again.
	steadyAfter = 10 * time.Second
)

// handler is what a spout and a bolt do differently with their child. Each has one child at a time.
type handler interface {
	// begin is called when a child has been sent the handshake.
	begin(s *session)
	// handle is given the child's messages in order. An error ends the child.
	handle(s *session, m multilang.Message) error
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
}

func newLauncher(task topology.Task, p program) *launcher {
	k := &launcher{task: task, program: p, done: make(chan struct{})}
	k.ctx, k.cancel = context.WithCancel(task.Context())
	return k
}

func (k *launcher) start(r handler) {
	k.task.Go(func() error {
		defer close(k.done)
		for delay := firstRestart; ; delay = min(2*delay, lastRestart) {
			started := time.Now()
			err := k.runOnce(r)
			if err == nil {
				return nil
			}
			if time.Since(started) > steadyAfter {
				delay = firstRestart
			}
			if !retry.Sleep(k.ctx, delay) {
				return nil
			}
		}
	})
}

// runOnce starts a child and waits for it to end. It returns nil if that was because the task is stopping.
func (k *launcher) runOnce(r handler) error {
	s, err := startSession(k)
	if err != nil {
		err = k.errorf("could not be started: %w", err)
		k.task.Report(err)
		return err
	}
	r.begin(s)
	err = s.run(r)
	k.task.Report(err)
	r.end(err)
	return err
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
