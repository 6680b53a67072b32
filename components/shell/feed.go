package shell

import "time"

const (
	minWindow = 16
	maxWindow = 1024
	// These take their places where a checkpoint waits for the child to get through the window.
	minBarrierWindow = 2
	maxBarrierWindow = 256
	// The window grows while the child gets through half of it within briskWait, and shrinks past slowWait.
	briskWait = 25 * time.Millisecond
	slowWait  = 250 * time.Millisecond
)

// feed follows how far a bolt's child has got with its input. Tuples, ticks and heartbeats are numbered
// in one sequence. Children read in order, so one that acks a message, or answers a heartbeat, has
// passed all that came before.
//
// The child is sent only a window of messages beyond that: enough to keep it busy, and few enough that
// a slow child does not sit on tuples that another task could have had.
type feed struct {
	sent, passed  int64
	window, least int64
	// heartbeats holds the numbers of those that are unanswered, oldest first.
	heartbeats []int64
}

func newFeed(checkpoints bool) feed {
	if checkpoints {
		return feed{window: minBarrierWindow, least: minBarrierWindow}
	}
	return feed{window: minWindow, least: minWindow}
}

func (f *feed) next() int64 {
	f.sent++
	return f.sent
}

func (f *feed) nextHeartbeat() int64 {
	f.heartbeats = append(f.heartbeats, f.next())
	return f.sent
}

// endsInHeartbeat reports whether the child will say so when it has passed all that it was sent.
func (f *feed) endsInHeartbeat() bool {
	return len(f.heartbeats) > 0 && f.heartbeats[len(f.heartbeats)-1] == f.sent
}

func (f *feed) pass(n int64) {
	if n <= f.sent {
		f.passed = max(f.passed, n)
	}
	for len(f.heartbeats) > 0 && f.heartbeats[0] <= f.passed {
		f.heartbeats = f.heartbeats[1:]
	}
}

// synced takes a sync as the answer to the oldest heartbeat.
func (f *feed) synced() {
	if len(f.heartbeats) > 0 {
		f.pass(f.heartbeats[0])
	}
}

func (f *feed) unread() int64  { return f.sent - f.passed }
func (f *feed) full() bool     { return f.unread() >= f.window }
func (f *feed) halfFree() bool { return f.unread() <= f.window/2 }

// adapt is told how long a full window took to become half free, and whether checkpoints have to wait for the child.
func (f *feed) adapt(waited time.Duration, holdsBarriers bool) {
	if waited < briskWait {
		f.window = min(2*f.window, maxWindow)
	} else if waited > slowWait {
		f.window = max(f.window/2, f.least)
	}
	if holdsBarriers {
		f.window = min(f.window, maxBarrierWindow)
	}
}
