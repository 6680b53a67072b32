package link

import "time"

const (
	// checkEvery is how often each link is looked at, and pingEvery how often it carries a ping.
	checkEvery = 500 * time.Millisecond
	pingEvery  = 2 * checkEvery
	// outageAfter is how long a link must fail before that is reported, or told to the peer.
	outageAfter = 2 * pingEvery
)

// health measures how long a link has failed. It has no clock.
type health struct {
	// silence is how long nothing has come from the peer, and failing how long either direction has not worked.
	silence, failing time.Duration
	sincePing        time.Duration
}

// check takes what has happened in the time since the last check: whether anything came from the peer, and
// whether the peer says that it receives nothing. A check that is late adds no time, because a worker that was
// frozen or starved cannot tell whose fault the silence is. It returns whether a ping is due.
func (h *health) check(elapsed time.Duration, received, peerCutOff bool) (ping bool) {
	wasCutOff := h.cutOff()
	// This counts a pause too, so that a worker which runs only now and then gets a ping through each time.
	h.sincePing += elapsed
	if elapsed > 2*checkEvery {
		elapsed = 0
	}
	elapsed = min(elapsed, checkEvery)
	h.silence += elapsed
	h.failing += elapsed
	if received {
		h.silence = 0
	}
	if received && !peerCutOff {
		h.failing = 0
	}
	if h.sincePing < pingEvery && h.cutOff() == wasCutOff {
		return false
	}
	h.sincePing = 0
	return true
}

// cutOff reports whether nothing has come from the peer for long enough to tell it so.
func (h *health) cutOff() bool   { return h.silence >= outageAfter }
func (h *health) inOutage() bool { return h.failing >= outageAfter }
