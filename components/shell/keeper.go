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
	// A child that has lived for steadyAfter is started again as if for the first time.
	steadyAfter = 10 * time.Second
)

// role is what a spout and a bolt do differently with their children, of which they have one at a time.
type role interface {
	// begin is called when a child has been sent the handshake.
	begin(s *session)
	// handle is given the child's messages in order. An error ends the child.
	handle(s *session, m multilang.Message) error
	// check is called every so often while the child runs.
	check(step time.Duration)
	// end is called after the last handle. cause is nil if the task is stopping.
	end(cause error)
}

// keeper keeps one task's child running.
type keeper struct {
	task    topology.Task
	program program
	ctx     context.Context
	cancel  context.CancelFunc
	done    chan struct{}
}

func newKeeper(task topology.Task, p program) *keeper {
	k := &keeper{task: task, program: p, done: make(chan struct{})}
	k.ctx, k.cancel = context.WithCancel(task.Context())
	return k
}

func (k *keeper) start(r role) {
	k.task.Go(func() error {
		defer close(k.done)
		for delay := firstRestart; ; delay = min(2*delay, lastRestart) {
			born := time.Now()
			err := k.runOnce(r)
			if err == nil {
				return nil
			}
			if time.Since(born) > steadyAfter {
				delay = firstRestart
			}
			if !retry.Sleep(k.ctx, delay) {
				return nil
			}
		}
	})
}

// runOnce sees one child through its life, and returns nil if that ended because the task did.
func (k *keeper) runOnce(r role) error {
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
func (k *keeper) errorf(format string, args ...any) error {
	return fmt.Errorf("`%.100s` %w", strings.Join(k.program.Command, " "), fmt.Errorf(format, args...))
}

// Close stops the child.
func (k *keeper) Close() error {
	k.cancel()
	<-k.done
	return nil
}
