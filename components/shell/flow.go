package shell

import "time"

const (
	minWindow = 16
	maxWindow = 1024
	// These are the limits where a checkpoint has to wait for the child to get through the window.
	minBarrierWindow = 2
	maxBarrierWindow = 256
	// The window grows while the child gets through half of it within fastWait, and shrinks past slowWait.
	fastWait = 25 * time.Millisecond
	slowWait = 250 * time.Millisecond
)

// flowControl tracks how far a bolt's child has read. Tuples, ticks and heartbeats are numbered in one sequence.
// Children read in order, so one that acks a message, or answers a heartbeat, has passed all that came before it.
//
// The child is sent only a window of messages beyond that: enough to keep it busy, and few enough that a slow child
// does not hold tuples that another task could have had.
type flowControl struct {
	sent, passed  int64
	window, least int64
	// heartbeats holds the numbers of those that are unanswered, oldest first.
	heartbeats []int64
}

func newFlowControl(checkpoints bool) flowControl {
	if checkpoints {
		return flowControl{window: minBarrierWindow, least: minBarrierWindow}
	}
	return flowControl{window: minWindow, least: minWindow}
}

func (f *flowControl) next() int64 {
	f.sent++
	return f.sent
}

func (f *flowControl) nextHeartbeat() int64 {
	f.heartbeats = append(f.heartbeats, f.next())
	return f.sent
}

// endsInHeartbeat reports whether the child will say so when it has passed all that it was sent.
func (f *flowControl) endsInHeartbeat() bool {
	return len(f.heartbeats) > 0 && f.heartbeats[len(f.heartbeats)-1] == f.sent
}

func (f *flowControl) pass(n int64) {
	if n <= f.sent {
		f.passed = max(f.passed, n)
	}
	for len(f.heartbeats) > 0 && f.heartbeats[0] <= f.passed {
		f.heartbeats = f.heartbeats[1:]
	}
}

// synced takes a sync as the answer to the oldest heartbeat.
func (f *flowControl) synced() {
	if len(f.heartbeats) > 0 {
		f.pass(f.heartbeats[0])
	}
}

func (f *flowControl) unread() int64  { return f.sent - f.passed }
func (f *flowControl) full() bool     { return f.unread() >= f.window }
func (f *flowControl) halfFree() bool { return f.unread() <= f.window/2 }

// adapt is told how long a full window took to become half free, and whether checkpoints have to wait for the child.
func (f *flowControl) adapt(waited time.Duration, holdsBarriers bool) {
	if waited < fastWait {
		f.window = min(2*f.window, maxWindow)
	} else if waited > slowWait {
		f.window = max(f.window/2, f.least)
	}
	if holdsBarriers {
		f.window = min(f.window, maxBarrierWindow)
	}
}
