package web

import (
	"fmt"
	"net/http"
	"slices"
	"time"
)

const (
	// maxUnsettled bounds the bytes of one task's posts that are not done with. recordCost is added for each record.
	maxUnsettled = 32 << 20
	recordCost   = 64
)

// outcome is a task's answer to a node. Statuses 429 and 503 promise that nothing was emitted, and 504 does not.
type outcome struct {
	status int
	text   string
}

func outcomef(status int, format string, args ...any) outcome {
	return outcome{status, fmt.Sprintf(format, args...)}
}

// post is one call's records. It is also the id of each.
type post struct {
	// unsent are the records that are still to be emitted.
	unsent                [][]byte
	total, emitted, acked int
	cost                  int
	since                 time.Time
	// key is "" unless the call has an idempotency key, which goes with the digest of its body.
	key    string
	digest uint64
	// resumed says that the key has been looked up. That left out the skipped records, which earlier calls
	// emitted, and says whether to remember the rest.
	resumed, remember bool
	skipped           int
	// outcome has room for the one that it gets.
	outcome  chan outcome
	answered bool
}

func newPost(records [][]byte, size int) *post {
	return &post{unsent: records, total: len(records), cost: size + recordCost*len(records), outcome: make(chan outcome, 1)}
}

func (p *post) answer(o outcome) {
	if !p.answered {
		p.answered = true
		p.outcome <- o
	}
}

// ledger decides which posts a task takes, and how each is answered. A post that has been given up keeps its
// room until what it emitted is acked, so that senders who try again cannot pile up work.
type ledger struct {
	maxPosts int
	// maxDelay is how long the queue's head may have waited while posts are still let in behind it.
	maxDelay time.Duration

	active bool
	open   map[*post]bool
	// queue has the open posts with records to emit, oldest first.
	queue []*post
	bytes int

	keys keys
	// unacked counts, by key, the records that are emitted and not done with. A key that is remembered and has none
	// here is safe as far as it has come, since it was either restored or acked.
	unacked map[string]int
}

func newLedger(maxPosts int, maxDelay time.Duration, keys keys) ledger {
	return ledger{maxPosts: maxPosts, maxDelay: maxDelay, keys: keys, open: map[*post]bool{}, unacked: map[string]int{}}
}

// refusal says why a post of that cost cannot be taken now. Its status is 0 if it can.
func (l *ledger) refusal(cost int, now time.Time) outcome {
	const behind = "the topology is behind: "
	switch {
	case !l.active:
		return outcomef(http.StatusServiceUnavailable, "its spout is not active")
	case len(l.open) >= l.maxPosts:
		return outcomef(http.StatusTooManyRequests, behind+"%d calls are not done with, which is the spout's max_waiting; try again later", l.maxPosts)
	case l.bytes+cost > maxUnsettled:
		return outcomef(http.StatusTooManyRequests, behind+"%d bytes of records are not done with; try again later", l.bytes)
	case len(l.queue) > 0 && now.Sub(l.queue[0].since) > l.maxDelay:
		return outcomef(http.StatusTooManyRequests, behind+"records have waited over %v to enter it; try again later", l.maxDelay)
	}
	return outcome{}
}

func (l *ledger) admit(p *post, now time.Time) {
	if o := l.refusal(p.cost, now); o.status != 0 {
		p.answer(o)
		return
	}
	p.since, l.open[p], l.bytes = now, true, l.bytes+p.cost
	if len(p.unsent) > 0 || p.key != "" {
		l.queue = append(l.queue, p)
	} else {
		l.settle(p)
	}
}

// take returns the next record to emit and its post, or nils. Only Next may call it.
func (l *ledger) take() ([]byte, *post) {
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

// resume leaves out what earlier calls with a post's key have emitted. They emit no more, as it is first in the queue.
func (l *ledger) resume(p *post) {
	var refusal outcome
	p.resumed = true
	p.skipped, p.remember, refusal = l.keys.resume(p)
	p.unsent = p.unsent[min(p.skipped, p.total):]
	if refusal.status != 0 {
		p.answer(refusal)
		p.unsent = nil
	}
}

func (l *ledger) takeFrom(p *post) []byte {
	record := p.unsent[0]
	p.unsent = p.unsent[1:]
	p.emitted++
	if len(p.unsent) == 0 {
		l.dequeue()
	}
	if p.remember {
		l.unacked[p.key]++
		l.keys.note(p)
	}
	return record
}

func (l *ledger) dequeue() {
	l.queue[0].unsent, l.queue[0] = nil, nil
	l.queue = l.queue[1:]
}

func (l *ledger) ack(p *post) {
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

// settle answers a post whose records are all done with, and frees its room once it has no more need of it.
func (l *ledger) settle(p *post) {
	if p.skipped+p.acked >= p.total && l.unacked[p.key] == 0 {
		p.answer(outcomef(http.StatusOK, `{"records":%d}`, p.total))
	}
	if l.open[p] && p.answered && p.acked == p.emitted {
		delete(l.open, p)
		l.bytes -= p.cost
	}
}

// giveUp answers a post that has no answer yet, and emits no more of it.
func (l *ledger) giveUp(p *post, why string) {
	p.answer(outcomef(http.StatusGatewayTimeout, "%s; of %d records, %d had entered the topology and %d were done with; send them again",
		why, p.total, p.skipped+p.emitted, p.acked))
	p.unsent, l.queue = nil, slices.DeleteFunc(l.queue, func(q *post) bool { return q == p })
	l.settle(p)
}

// pause answers the posts that have records to emit. Those that are wholly emitted go on.
func (l *ledger) pause() {
	l.active = false
	for _, p := range slices.Clone(l.queue) {
		if p.emitted == 0 {
			p.answer(l.refusal(0, p.since))
		}
		l.giveUp(p, "the topology was paused")
	}
}

// stop answers every post.
func (l *ledger) stop() {
	l.pause()
	for p := range l.open {
		l.giveUp(p, "the topology stopped or restarted")
	}
}
