package ack

import "time"

const (
	// firstWindow is small because nothing is known yet of the bolts. Even one that takes seconds for each tuple
	// finishes so many within the default timeout, and with fast ones the limit doubles in each round trip.
	firstWindow = 8
	maxWindow   = 1 << 16
	// Beyond softMaxWindow more trees in flight only fill queues and caches, so the limit grows further only
	// while a whole window finishes within fastRound, or within a few of the quickest round trips.
	softMaxWindow = 8192
	// Many spout executors share softMaxTotal instead, down to half of that each.
	softMaxTotal = 26 * softMaxWindow
	fastRound    = 10 * time.Millisecond
	roundTrips   = 4
)

// roundTarget is how long a full window should take to finish. Two fifths of the message timeout leaves room for
// the bolts to slow down to half their speed before any tree times out.
func roundTarget(timeout time.Duration) time.Duration { return timeout * 2 / 5 }

// window limits the trees in flight to what the bolts can finish within a target time.
//
// Whenever the window fills, it times how long those trees take to finish, which measures the slowest
// path, and sets the limit to what that rate would finish in the target time, at most doubling it.
type window struct {
	limit   int
	fixed   bool
	target  time.Duration
	softMax int
	// wanted is what bolts that hold tuples have asked for. It halves with each round.
	wanted   int
	quickest time.Duration
	// fast says that the last round went at shareRate or better.
	fast bool

	// round numbers the measurements. Trees that carry an earlier number are being timed.
	round    uint32
	started  time.Time
	waiting  int
	finished int
}

func newWindow(timeout time.Duration, spouts int) window {
	share := max(softMaxTotal/max(spouts, 1), softMaxWindow/2)
	return window{limit: firstWindow, target: roundTarget(timeout), softMax: min(share, softMaxWindow)}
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
	w.waiting--
	if w.waiting == 0 {
		w.adjust(max(now.Sub(w.started), 1))
	}
}

func (w *window) adjust(took time.Duration) {
	if w.quickest == 0 || took < w.quickest {
		w.quickest = took
	}
	fits := func(target time.Duration) int {
		return int(min(float64(w.finished)*float64(target)/float64(took), maxWindow))
	}
	useful := max(w.softMax, w.wanted, fits(max(fastRound, roundTrips*w.quickest)))
	w.limit = max(1, min(2*w.limit, fits(w.target), useful))
	w.wanted, w.fast = w.wanted/2, fits(time.Second) >= shareRate
}

// abandon drops a measurement that says nothing about the bolts' speed.
func (w *window) abandon() { w.waiting = 0 }

func (w *window) widen(limit int) {
	if !w.fixed {
		w.wanted = max(w.wanted, min(limit, maxWindow))
		w.limit = max(w.limit, w.wanted)
	}
}
