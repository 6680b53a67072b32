package jobtest

import (
	"errors"
	"time"

	"github.com/galestream/gale/internal/host"
)

// Outcome is what has become of an input.
type Outcome string

// The outcomes.
const (
	Held   Outcome = "held"
	Acked  Outcome = "acked"
	Failed Outcome = "failed"
)

// ErrTimedOut fails an input that is still held when the clock has advanced by the message timeout.
var ErrTimedOut = errors.New("the tuple was held for longer than the message timeout")

// Input is a tuple that was fed to a bolt.
type Input struct {
	task *task
	// claims counts the call to Execute and each Hold, until they are settled.
	claims   int
	err      error
	deadline time.Time
}

// Outcome says what has become of the tuple so far.
func (in *Input) Outcome() Outcome {
	in.task.mu.Lock()
	defer in.task.mu.Unlock()
	return in.outcome()
}

// Err returns why the tuple failed, or nil if it is acked or still held.
func (in *Input) Err() error {
	in.task.mu.Lock()
	defer in.task.mu.Unlock()
	return in.err
}

// Wait waits until the tuple is settled. It returns nil if it was acked, the cause if it failed, and
// an error that wraps ErrImpatient if it stays held.
func (in *Input) Wait() error {
	if err := in.task.await("the tuple to be acked or failed", func() bool { return in.outcome() != Held }); err != nil {
		return err
	}
	return in.Err()
}

// The methods below are called under the task's lock.

func (in *Input) outcome() Outcome {
	switch {
	case in.err != nil:
		return Failed
	case in.claims > 0:
		return Held
	}
	return Acked
}

func (in *Input) fail(cause error) {
	if in.outcome() == Held {
		in.err = cause
	}
}

// release settles one claim, as an ack if cause is nil.
func (in *Input) release(cause error) {
	in.fail(cause)
	in.claims--
}

func (in *Input) restartTimeout() {
	in.deadline = in.task.now.Add(time.Duration(in.task.spec.Config.MessageTimeout))
}

// hold implements host.Anchor.
type hold struct {
	input   *Input
	settled bool
}

func (h *hold) Settle(cause error) error {
	err := host.ErrSettled
	h.input.task.update(func() {
		if !h.settled {
			h.settled, err = true, nil
			h.input.release(cause)
		}
	})
	return err
}

func (h *hold) Extend() { h.input.task.update(h.input.restartTimeout) }
