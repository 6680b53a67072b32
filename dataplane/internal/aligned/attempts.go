package aligned

import (
	"cmp"
	"container/list"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/dataplane/internal/exec"
)

const (
	// No new tuple is executed while an executor holds so many, or so many bytes.
	maxHeld      = 1 << 18
	maxHeldBytes = 64 << 20
	// Past maxPendingBytes, emits no longer wait for their anchors.
	maxPendingBytes = 64 << 20
)

// attempts follows the held tuples of an executor. It is safe for concurrent use, and its methods never block.
//
// An attempt has no effect until it has succeeded, so one that fails can be done again, and one that is
// still open at a barrier can be stored as the tuple that it is.
type attempts struct {
	bolt *exec.Bolt

	// mu is also held while another goroutine's emits are sent, which keeps those in step with the barrier.
	mu sync.Mutex
	// open is oldest first.
	open                list.List
	bytes, pendingBytes int
	// serial numbers the attempts. Those up to tainted were open during an emit that had no anchor, and so may have caused it.
	serial, tainted uint64
	// returned waits for the executor. It has the attempts that were cancelled, and the retries that have succeeded.
	returned []*attempt
	// nextExpiry is when to look for attempts that have timed out.
	nextExpiry time.Time
}

// attempt is one execution of a tuple that is held, or is anchored together with one that is. It is the task.Claim
// of each hold on the tuple.
type attempt struct {
	tuple
	size int
	// claims counts the call and the holds that are not yet settled, and unsent the emits that wait.
	claims, unsent int
	emits          []*pendingEmit
	// acted says that it has had an effect that only a rollback can undo.
	acted bool
	// cancelled says that it is to be done again. cause is its own failure, or nil if a tuple that shares an emit with it failed.
	cancelled bool
	cause     error

	serial uint64
	// since is when it began, or was last extended.
	since time.Time
	// entry is nil once nothing more can happen to it.
	entry    *list.Element
	returned bool
}

// pendingEmit is emits that wait for all their anchors to be acked.
type pendingEmit struct {
	tuples  exchange.Buffer
	anchors []*attempt
	waiting int
	over    bool
}

func (e *pendingEmit) cost() int { return e.tuples.Size() + 96 }

// Release implements task.Claim.
func (a *attempt) Release(cause error) {
	as := &a.task.bolt.attempts
	as.mu.Lock()
	emits := len(a.emits) > 0
	as.release(a, cause)
	as.mu.Unlock()
	if emits && cause == nil {
		as.bolt.Out.AwaitRoom()
	}
}

// Extend implements task.Claim.
func (a *attempt) Extend() {
	as := &a.task.bolt.attempts
	as.mu.Lock()
	defer as.mu.Unlock()
	a.since = time.Now()
}

// begin opens an attempt, on which the call in progress has a claim.
func (as *attempts) begin(t tuple, now time.Time) *attempt {
	as.mu.Lock()
	defer as.mu.Unlock()
	as.serial++
	a := &attempt{tuple: t, claims: 1, serial: as.serial, since: now}
	for _, value := range a.in.Values {
		a.size += len(value)
	}
	a.entry = as.open.PushBack(a)
	as.bytes += a.size
	if as.full() {
		as.bolt.Interrupted.Store(true)
	}
	return a
}

func (as *attempts) addClaim(a *attempt) {
	as.mu.Lock()
	defer as.mu.Unlock()
	a.claims++
}

// endCall releases the claim of the call, whose emits now wait for the holds. acted is as in attempt.
func (as *attempts) endCall(a *attempt, emits exchange.Buffer, acted bool, cause error) {
	as.mu.Lock()
	defer as.mu.Unlock()
	a.acted = a.acted || acted
	if a.acted && a.cancelled {
		as.rollBack(cmp.Or(a.cause, errShared))
	}
	if emits.Size() > 0 {
		as.addPending(emits, []*attempt{a})
	}
	as.release(a, cause)
}

// emitAnchored takes over some emits, whose anchors may repeat.
func (as *attempts) emitAnchored(emits exchange.Buffer, anchors []*attempt) {
	slices.SortFunc(anchors, func(a, b *attempt) int { return cmp.Compare(a.serial, b.serial) })
	as.mu.Lock()
	defer as.mu.Unlock()
	as.addPending(emits, slices.Compact(anchors))
}

// emitUnanchored sends a tuple at once. Any tuple that is held may have caused it.
func (as *attempts) emitUnanchored(route *exchange.Route, values []byte) {
	as.mu.Lock()
	defer as.mu.Unlock()
	as.tainted = as.serial
	as.bolt.Out.Send(route, nil, values)
}

// load returns the number of open attempts, and whether there is no room for more.
func (as *attempts) load() (open int, full bool) {
	as.mu.Lock()
	defer as.mu.Unlock()
	return as.open.Len(), as.full()
}

// measure returns the number of open attempts, and how long the first has been held.
func (as *attempts) measure(now time.Time) (open int, oldest time.Duration) {
	as.mu.Lock()
	defer as.mu.Unlock()
	if as.open.Len() == 0 {
		return 0, 0
	}
	return as.open.Len(), now.Sub(as.open.Front().Value.(*attempt).since)
}

// eachTuple calls f with those of the open attempts.
func (as *attempts) eachTuple(f func(*tuple)) {
	as.mu.Lock()
	defer as.mu.Unlock()
	for a := range as.all {
		f(&a.tuple)
	}
}

// takeReturned fails the attempts that have been held for too long, and takes those that the executor has to see
// to. It also returns when to call it again.
func (as *attempts) takeReturned(now time.Time) (returned []*attempt, again time.Time) {
	as.mu.Lock()
	defer as.mu.Unlock()
	if as.open.Len() > 0 {
		as.expire(now)
		again = as.nextExpiry
	}
	returned, as.returned = as.returned, nil
	for _, a := range returned {
		if a.cancelled {
			as.remove(a)
		}
	}
	return returned, again
}

// atBarrier returns the held tuples, and calls sendBarrier before any other goroutine can settle one or emit. If the
// state or the output may already show the effect of a held tuple, it reports false instead.
func (as *attempts) atBarrier(sendBarrier func()) (held []*ack.Record, ok bool) {
	as.mu.Lock()
	defer as.mu.Unlock()
	for a := range as.all {
		if !a.cancelled && (a.acted || a.serial <= as.tainted || as.bolt.Component.Declared.Stateful || a.task.sink.commits) {
			// This is said under the lock, so that settling the tuple is sure to wake the executor.
			as.bolt.Probe.Block(a.task.ID(), "it still holds tuples after its Flush, and may have acted on them; it must ack them, and keep what it needs in managed state")
			return nil, false
		}
	}
	sendBarrier()
	for a := range as.all {
		held = append(held, a.record())
	}
	return held, true
}

// The rest needs the lock.

func (as *attempts) full() bool { return as.open.Len() >= maxHeld || as.bytes >= maxHeldBytes }

func (as *attempts) addPending(emits exchange.Buffer, anchors []*attempt) {
	e := &pendingEmit{tuples: emits, anchors: anchors, waiting: len(anchors)}
	as.pendingBytes += e.cost()
	for _, a := range anchors {
		a.emits = append(a.emits, e)
		a.unsent++
	}
	if slices.ContainsFunc(anchors, func(a *attempt) bool { return a.cancelled }) {
		as.drop(e)
	} else if as.pendingBytes > maxPendingBytes {
		as.send(e)
	}
}

// takeOut ends an emit's wait, and returns what it had.
func (as *attempts) takeOut(e *pendingEmit) pendingEmit {
	taken := *e
	as.pendingBytes -= e.cost()
	*e = pendingEmit{over: true}
	return taken
}

func (as *attempts) send(e *pendingEmit) {
	taken := as.takeOut(e)
	as.bolt.Out.SendBuffer(&taken.tuples)
	for _, a := range taken.anchors {
		a.acted = true
		a.unsent--
		as.conclude(a)
	}
}

var errShared = errors.New("a tuple that shares an emit with it failed")

// drop cancels all the anchors of an emit, since doing any of them again would repeat its share of it.
func (as *attempts) drop(e *pendingEmit) {
	anchors, why := as.takeOut(e).anchors, errShared
	if i := slices.IndexFunc(anchors, func(a *attempt) bool { return a.cause != nil }); i >= 0 {
		why = anchors[i].cause
	}
	for _, a := range anchors {
		as.cancel(a, why)
	}
}

func (as *attempts) rollBack(why error) {
	rollBackFor(as.bolt.Executor, "%s failed a held tuple after acting on it", why)
}

func (as *attempts) cancel(a *attempt, why error) {
	if a.cancelled {
		return
	}
	a.cancelled = true
	if a.acted {
		as.rollBack(why)
	}
	for _, e := range a.emits {
		if !e.over {
			as.drop(e)
		}
	}
	as.conclude(a)
}

// release settles one claim.
func (as *attempts) release(a *attempt, cause error) {
	if a.entry == nil || a.returned {
		return // It has timed out.
	}
	a.claims--
	if cause != nil {
		a.cause = cmp.Or(a.cause, cause)
		as.cancel(a, cause)
	}
	if a.claims == 0 && !a.cancelled {
		for _, e := range a.emits {
			e.waiting--
			if e.waiting == 0 && !e.over {
				as.send(e)
			}
		}
	}
	as.conclude(a)
}

// conclude ends an attempt that nothing more can happen to.
func (as *attempts) conclude(a *attempt) {
	if a.claims > 0 || a.unsent > 0 && !a.cancelled || a.entry == nil || a.returned {
		return
	}
	wasFull := as.full()
	if !a.cancelled {
		a.task.AddUnacked(-1)
		as.remove(a)
	}
	// A cancelled one stays open until the executor has taken it, so that no barrier misses it.
	a.returned = a.cancelled || a.history != nil
	if a.returned {
		as.returned = append(as.returned, a)
	}
	a.emits = nil
	if a.returned || wasFull || as.open.Len() == 0 || as.bolt.Probe.Blocked() || as.bolt.HeldBack() {
		as.bolt.In.Bell.Ring()
	}
}

func (as *attempts) remove(a *attempt) {
	as.open.Remove(a.entry)
	as.bytes -= a.size
	a.entry = nil
}

func (as *attempts) all(yield func(*attempt) bool) {
	for entry := as.open.Front(); entry != nil && yield(entry.Value.(*attempt)); {
		entry = entry.Next()
	}
}

// expire fails the attempts that have been held for too long.
func (as *attempts) expire(now time.Time) {
	if now.Before(as.nextExpiry) {
		return
	}
	timeout := as.bolt.Epoch.Timeout
	as.nextExpiry = now.Add(timeout / 8)
	for _, a := range slices.Collect(as.all) {
		if a.claims > 0 && now.Sub(a.since) > timeout {
			a.claims = 1
			as.release(a, fmt.Errorf("it held a tuple for longer than the message timeout of %v", timeout))
		}
	}
}
