package host

import (
	"errors"
	"fmt"
	"unicode/utf8"
)

// MaxRejected bounds the bytes of rejected input that a dead letter keeps.
const MaxRejected = 64 << 10

// SpoutRunner is the Runner of a spout's task.
type SpoutRunner interface {
	Runner
	// Reject stores input that the spout can make no tuple of. id may be nil, and raw is only valid
	// during the call. An error is passed on to Mistake.
	Reject(id any, raw []byte, cause error) error
}

// Reject hands the runner input for a dead letter, cut to MaxRejected.
func (o Output) Reject(raw []byte, cause error) {
	c := o.call
	if c.Serial != o.key.serial() {
		panic(errStaleOutput)
	}
	if err := o.reject(raw, cause); err != nil {
		c.Runner.Mistake(c, o.extra, err)
	}
}

func (o Output) reject(raw []byte, cause error) error {
	var id any
	if o.extra != nil {
		id = o.extra.ID
	}
	runner, isSpout := o.call.Runner.(SpoutRunner)
	switch {
	case !isSpout:
		return fmt.Errorf("%s called Reject, which is for spouts; a bolt returns topology.BadRecord", o.call.Receiver)
	case o.call.Shared:
		return errors.New("a spout can reject input only from Next; hand the record to it, and call Task.Wake")
	case cause == nil:
		cause = errors.New("the spout gave no cause")
	}
	if len(raw) > MaxRejected {
		// Text stays text only if it is cut between characters.
		end := MaxRejected
		for end > MaxRejected-utf8.UTFMax && !utf8.RuneStart(raw[end]) {
			end--
		}
		raw, cause = raw[:end], fmt.Errorf("%w (only its first %d bytes are kept)", cause, end)
	}
	return runner.Reject(id, raw, cause)
}
