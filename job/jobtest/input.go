package jobtest

import (
	"errors"
	"time"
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
	driver *driver
	// claims counts the call to Execute and each Hold, until they are settled.
	claims   int
	err      error
	deadline time.Time
}

// Outcome says what has become of the tuple so far.
func (in *Input) Outcome() Outcome { return read(in.driver.env, in.outcome) }

// Err returns why the tuple failed, or nil if it is acked or still held.
func (in *Input) Err() error { return read(in.driver.env, func() error { return in.err }) }

// Wait waits until the tuple is settled. It returns nil if it was acked, the cause if it failed, and
// an error that wraps ErrImpatient if it stays held.
func (in *Input) Wait() error {
	if err := in.driver.env.await("the tuple to be acked or failed", func() bool { return in.outcome() != Held }); err != nil {
		return err
	}
	return in.Err()
}

// The next two are called under the lock.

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

// claim implements task.Claim, apart from the Input so as to stay out of its API.
type claim struct{ *Input }

func (in claim) Release(cause error) {
	in.driver.env.update(func() {
		in.fail(withStack(cause))
		in.claims--
	})
}

func (in claim) Extend() {
	v := in.driver.env
	v.update(func() { in.deadline = v.now.Add(time.Duration(in.driver.task.Spec().Config.MessageTimeout)) })
}
