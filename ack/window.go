package ack

import "time"

const (
	firstWindow = 8
	// maxWindow bounds the adaptive limit; flow control usually holds a spout well below it.
	maxWindow = 1 << 16
)

// window limits the trees in flight to what the bolts can finish within a target time.
//
// Whenever the window fills, it times how long those trees take to finish, which measures the slowest
// path, and sets the limit to what that rate would finish in the target time, at most doubling it.
type window struct {
	limit  int
	fixed  bool
	target time.Duration

	// round numbers the measurements. Trees that carry an earlier number are being timed.
	round    uint32
	started  time.Time
	waiting  int
	finished int
}

func (w *window) filled(inFlight int, now time.Time) {
	if w.waiting == 0 && !w.fixed {
		w.round++
		w.started, w.waiting, w.finished = now, inFlight, 0
	}
}

// left is told of a tree that has left the window, and whether the bolts got through it.
func (w *window) left(round uint32, finished bool, now time.Time) {
	if w.waiting == 0 || round == w.round {
		return
	}
	if finished {
		w.finished++
	}
	if w.waiting--; w.waiting == 0 {
		fits := float64(w.finished) * float64(w.target) / float64(max(now.Sub(w.started), 1))
		w.limit = int(max(1, min(fits, float64(2*w.limit), maxWindow)))
	}
}

// abandon drops a measurement that says nothing about the bolts' speed.
func (w *window) abandon() { w.waiting = 0 }

func (w *window) widen(limit int) {
	if !w.fixed {
		w.limit = max(w.limit, min(limit, maxWindow))
	}
}
