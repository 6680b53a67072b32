package shell

import (
	"fmt"
	"time"
)

const (
	// maxTimeouts is for how many timeouts a child may be silent while it is starting or busy. There is a limit since
	// an endless loop is busy too.
	maxTimeouts = 10
	// A child is busy if it uses the processor for one part in busyShare of the time.
	busyShare = 20
)

// hangError is why a child was given up for its silence.
type hangError struct{ error }

// hangDetector tells a child that hangs from one that is busy or slow to start. It counts only the time that is passed
// to wait, so a worker that was suspended does not blame its children.
type hangDetector struct {
	timeout time.Duration
	// cpu returns the child's processor time. It is asked only in a long silence.
	cpu func() time.Duration

	silence time.Duration
	// used is the processor time when the silence had lasted for measuredAt, if that is not 0.
	used, measuredAt time.Duration
}

func (p *hangDetector) reset() { p.silence, p.measuredAt = 0, 0 }

// wait adds to the time for which the child has owed a message, and returns an error if it hangs.
func (p *hangDetector) wait(step time.Duration, starting bool) error {
	p.silence += step
	switch span := p.silence - p.measuredAt; {
	case p.silence >= maxTimeouts*p.timeout && starting:
		return fmt.Errorf("did not start within %v, which is %d times its timeout", maxTimeouts*p.timeout, maxTimeouts)
	case p.silence >= maxTimeouts*p.timeout:
		return fmt.Errorf("hung: it was busy but silent for %v, which is %d times its timeout", maxTimeouts*p.timeout, maxTimeouts)
	case starting, span < p.timeout/2:
	default:
		used := p.cpu()
		// The total falls when a descendant ends, which is no sign of a hang.
		if p.measuredAt > 0 && used >= p.used && used-p.used < span/busyShare {
			return fmt.Errorf("hung: it was silent and idle past its timeout of %v", p.timeout)
		}
		p.used, p.measuredAt = used, p.silence
	}
	return nil
}
