package web

import (
	"fmt"
	"net/http"
	"slices"
	"time"
)

const (
	// maxOpenBytes bounds the bytes of one task's open calls. recordCost is added for each record.
	maxOpenBytes = 32 << 20
	recordCost   = 64
)

// response is a task's answer to a node. Statuses 429 and 503 promise that nothing was emitted, and 504 does not.
type response struct {
	status int
	text   string
}

func responsef(status int, format string, args ...any) response {
	return response{status, fmt.Sprintf(format, args...)}
}

// call is the records of one request. It is also the message id of each.
type call struct {
	// unsent are the records that are still to be emitted.
	unsent                [][]byte
	total, emitted, acked int
	cost                  int
	since                 time.Time
	// key is "" unless the call has an idempotency key, which goes with the digest of its body.
	key    string
	digest uint64
	// resumed says that the key has been looked up. skipped counts the records that earlier calls with it emitted, and
	// remember says whether this one's progress is recorded.
	resumed, remember bool
	skipped           int
	// response is buffered, and gets one value.
	response chan response
	answered bool
}

func newCall(records [][]byte, size int) *call {
	return &call{unsent: records, total: len(records), cost: size + recordCost*len(records), response: make(chan response, 1)}
}

func (p *call) answer(o response) {
	if !p.answered {
		p.answered = true
		p.response <- o
	}
}

// callTracker decides which calls a task accepts, and how each is answered. A call that has timed out counts against
// the limits until what it emitted is acked, so that senders who try again cannot pile up work.
type callTracker struct {
	maxCalls int
	// maxDelay is how long the oldest queued call may have waited for new ones still to be accepted.
	maxDelay time.Duration

	active bool
	open   map[*call]bool
	// queue has the open calls with records to emit, oldest first.
	queue []*call
	bytes int

	keys idempotencyKeys
	// unacked counts, by key, the records that are emitted and not acked. For a key that is remembered and not in it,
	// all that was emitted is safe, since it was either restored or acked.
	unacked map[string]int
}

func newCallTracker(maxCalls int, maxDelay time.Duration, keys idempotencyKeys) callTracker {
	return callTracker{maxCalls: maxCalls, maxDelay: maxDelay, keys: keys, open: map[*call]bool{}, unacked: map[string]int{}}
}

// refusal says why a call of that cost cannot be accepted now. Its status is 0 if it can.
func (l *callTracker) refusal(cost int, now time.Time) response {
	const behind = "the topology is behind: "
	switch {
	case !l.active:
		return responsef(http.StatusServiceUnavailable, "its spout is not active")
	case len(l.open) >= l.maxCalls:
		return responsef(http.StatusTooManyRequests, behind+"%d calls are still in progress, which is the spout's max_waiting; try again later", l.maxCalls)
	case l.bytes+cost > maxOpenBytes:
		return responsef(http.StatusTooManyRequests, behind+"%d bytes of records are still in progress; try again later", l.bytes)
	case len(l.queue) > 0 && now.Sub(l.queue[0].since) > l.maxDelay:
		return responsef(http.StatusTooManyRequests, behind+"records have waited over %v to enter it; try again later", l.maxDelay)
	}
	return response{}
}

func (l *callTracker) admit(p *call, now time.Time) {
	if o := l.refusal(p.cost, now); o.status != 0 {
		p.answer(o)
		return
	}
	p.since = now
	l.open[p] = true
	l.bytes += p.cost
	if len(p.unsent) > 0 || p.key != "" {
		l.queue = append(l.queue, p)
	} else {
		l.settle(p)
	}
}

// take returns the next record to emit and its call, or nils. Only Next may use it.
func (l *callTracker) take() ([]byte, *call) {
	for len(l.queue) > 0 {
		p := l.queue[0]
		if p.key != "" && !p.resumed {
			l.resume(p)
		}
		if len(p.unsent) > 0 {
			return l.takeFrom(p), p
		}
		l.dequeue()
		l.settle(p)
	}
	return nil, nil
}

// resume skips what earlier calls with the same key have emitted. Those emit no more, since this one is first in the
// queue.
func (l *callTracker) resume(p *call) {
	var refusal response
	p.resumed = true
	p.skipped, p.remember, refusal = l.keys.resume(p)
	p.unsent = p.unsent[min(p.skipped, p.total):]
	if refusal.status != 0 {
		p.answer(refusal)
		p.unsent = nil
	}
}

func (l *callTracker) takeFrom(p *call) []byte {
	record := p.unsent[0]
	p.unsent = p.unsent[1:]
	p.emitted++
	if len(p.unsent) == 0 {
		l.dequeue()
	}
	if p.remember {
		l.unacked[p.key]++
		l.keys.save(p)
	}
	return record
}

func (l *callTracker) dequeue() {
	l.queue[0].unsent, l.queue[0] = nil, nil
	l.queue = l.queue[1:]
}

func (l *callTracker) ack(p *call) {
	p.acked++
	if !p.remember {
		l.settle(p)
		return
	}
	l.unacked[p.key]--
	if l.unacked[p.key] > 0 {
		l.settle(p)
		return
	}
	delete(l.unacked, p.key)
	for other := range l.open {
		if other.key == p.key && other.resumed {
			l.settle(other)
		}
	}
}

// settle answers a call whose records are all acked, and forgets an answered call once none of its records is pending.
func (l *callTracker) settle(p *call) {
	if p.skipped+p.acked >= p.total && l.unacked[p.key] == 0 {
		p.answer(responsef(http.StatusOK, `{"records":%d}`, p.total))
	}
	if l.open[p] && p.answered && p.acked == p.emitted {
		delete(l.open, p)
		l.bytes -= p.cost
	}
}

// abort answers a call with 504, unless it has its answer, and emits no more of it.
func (l *callTracker) abort(p *call, why string) {
	p.answer(responsef(http.StatusGatewayTimeout, "%s; of %d records, %d had entered the topology and %d were processed; send them again",
		why, p.total, p.skipped+p.emitted, p.acked))
	p.unsent, l.queue = nil, slices.DeleteFunc(l.queue, func(q *call) bool { return q == p })
	l.settle(p)
}

// pause aborts the calls that still have records to emit. Those that are wholly emitted go on.
func (l *callTracker) pause() {
	l.active = false
	for _, p := range slices.Clone(l.queue) {
		if p.emitted == 0 {
			p.answer(l.refusal(0, p.since))
		}
		l.abort(p, "the topology was paused")
	}
}

// stop answers every call.
func (l *callTracker) stop() {
	l.pause()
	for p := range l.open {
		l.abort(p, "the topology stopped or restarted")
	}
}
