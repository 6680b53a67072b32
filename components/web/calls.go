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

func (c *call) answer(o response) {
	if !c.answered {
		c.answered = true
		c.response <- o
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
func (t *callTracker) refusal(cost int, now time.Time) response {
	const behind = "the topology is behind: "
	switch {
	case !t.active:
		return responsef(http.StatusServiceUnavailable, "its spout is not active")
	case len(t.open) >= t.maxCalls:
		return responsef(http.StatusTooManyRequests, behind+"%d calls are still in progress, which is the spout's max_waiting; try again later", t.maxCalls)
	case t.bytes+cost > maxOpenBytes:
		return responsef(http.StatusTooManyRequests, behind+"%d bytes of records are still in progress; try again later", t.bytes)
	case len(t.queue) > 0 && now.Sub(t.queue[0].since) > t.maxDelay:
		return responsef(http.StatusTooManyRequests, behind+"records have waited over %v to enter it; try again later", t.maxDelay)
	}
	return response{}
}

func (t *callTracker) admit(c *call, now time.Time) {
	if o := t.refusal(c.cost, now); o.status != 0 {
		c.answer(o)
		return
	}
	c.since = now
	t.open[c] = true
	t.bytes += c.cost
	if len(c.unsent) > 0 || c.key != "" {
		t.queue = append(t.queue, c)
	} else {
		t.settle(c)
	}
}

// take returns up to limit records to emit next and their call, or nils. Only Next may use it.
func (t *callTracker) take(limit int) ([][]byte, *call) {
	for len(t.queue) > 0 {
		c := t.queue[0]
		if c.key != "" && !c.resumed {
			t.resume(c)
		}
		if len(c.unsent) > 0 {
			return t.takeFrom(c, min(limit, len(c.unsent))), c
		}
		t.dequeue()
		t.settle(c)
	}
	return nil, nil
}

// resume skips what earlier calls with the same key have emitted. Those emit no more, since this one is first in the
// queue.
func (t *callTracker) resume(c *call) {
	var refusal response
	c.resumed = true
	c.skipped, c.remember, refusal = t.keys.resume(c)
	c.unsent = c.unsent[min(c.skipped, c.total):]
	if refusal.status != 0 {
		c.answer(refusal)
		c.unsent = nil
	}
}

func (t *callTracker) takeFrom(c *call, n int) [][]byte {
	records := c.unsent[:n]
	c.unsent = c.unsent[n:]
	c.emitted += n
	if len(c.unsent) == 0 {
		t.dequeue()
	}
	if c.remember {
		t.unacked[c.key] += n
		t.keys.save(c)
	}
	return records
}

func (t *callTracker) dequeue() {
	t.queue[0].unsent, t.queue[0] = nil, nil
	t.queue = t.queue[1:]
}

func (t *callTracker) ack(c *call) {
	c.acked++
	if !c.remember {
		t.settle(c)
		return
	}
	t.unacked[c.key]--
	if t.unacked[c.key] > 0 {
		t.settle(c)
		return
	}
	delete(t.unacked, c.key)
	for other := range t.open {
		if other.key == c.key && other.resumed {
			t.settle(other)
		}
	}
}

// settle answers a call whose records are all acked, and forgets an answered call once none of its records is pending.
func (t *callTracker) settle(c *call) {
	if c.skipped+c.acked >= c.total && t.unacked[c.key] == 0 {
		c.answer(responsef(http.StatusOK, `{"records":%d}`, c.total))
	}
	if t.open[c] && c.answered && c.acked == c.emitted {
		delete(t.open, c)
		t.bytes -= c.cost
	}
}

// abort answers a call with 504, unless it has its answer, and emits no more of it.
func (t *callTracker) abort(c *call, why string) {
	c.answer(responsef(http.StatusGatewayTimeout, "%s; of %d records, %d had entered the topology and %d were processed; send them again",
		why, c.total, c.skipped+c.emitted, c.acked))
	c.unsent, t.queue = nil, slices.DeleteFunc(t.queue, func(q *call) bool { return q == c })
	t.settle(c)
}

// pause aborts the calls that still have records to emit. Those that are wholly emitted go on.
func (t *callTracker) pause() {
	t.active = false
	for _, c := range slices.Clone(t.queue) {
		if c.emitted == 0 {
			c.answer(t.refusal(0, c.since))
		}
		t.abort(c, "the topology was paused")
	}
}

// stop answers every call.
func (t *callTracker) stop() {
	t.pause()
	for c := range t.open {
		t.abort(c, "the topology stopped or restarted")
	}
}
