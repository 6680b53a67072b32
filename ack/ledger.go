package ack

import (
	"container/heap"
	"math"
	"slices"
	"time"

	"golang.org/x/sys/cpu"
)

const (
	// maxRecords and maxBytes bound all that a ledger keeps: in flight, waiting for a retry, or dead.
	maxRecords = 1 << 18
	maxBytes   = 64 << 20

	firstRetry = 100 * time.Millisecond
	lastRetry  = 2 * time.Second
	// maxEmitGap is the longest gap between emits while a bolt is down.
	maxEmitGap = 50 * time.Millisecond
)

// Record is a spout tuple that is kept for replay.
type Record struct {
	// Task is the index of the emitting task within its executor.
	Task int
	// Stream and Direct say where the tuple goes.
	Stream, Direct int16
	// Replayed says that it has been a dead letter. Its failures then count as attempts, unless they are transient.
	Replayed bool
	// ID is the spout's message id, or nil.
	ID     any
	Values []byte
	// Attempts counts the failures that were the record's own fault.
	Attempts int
	// Last is the latest failure, or nil.
	Last *Failure
	// Stamp is the caller's to set. Unless it is 0, it is passed to Config.Timed when the record is acked.
	Stamp uint64

	failures int
	cohort   *cohort
	failedBy *componentFailures
	streak   uint32
	// lost says that it has been retried through no fault of its own.
	lost bool
}

// Config sets up a Ledger.
type Config struct {
	// Acker and Spout go into every root.
	Acker, Spout int
	// Spouts is how many spout executors the topology has.
	Spouts int
	// Seed should be random, so that messages about an earlier process's trees match none of these.
	Seed    uint32
	Timeout time.Duration
	// Limit fixes the number of trees in flight. With 0 the limit adapts.
	Limit       int
	MaxAttempts int
	// Timed is needed if any record has a Stamp.
	Timed func(stamp uint64)
}

// Ledger is one spout executor's account of its records, from emit until each is acked or given up.
type Ledger struct {
	_          cpu.CacheLinePad
	config     Config
	pending    pending
	window     window
	classifier classifier
	sharing    sharing
	acked      uint64

	retries   retryQueue
	handBacks handBacks
	// records and bytes count what is unfinished, except what has been handed back.
	records, bytes int

	// While a bolt is down, emits are emitGap apart, and retries take turns with new records: if the
	// failures were a run of bad records after all, only new ones can show it.
	emitGap   time.Duration
	nextEmit  time.Time
	retryTurn bool

	current *cohort
	marked  []*cohort
	_       cpu.CacheLinePad
}

// NewLedger returns an empty ledger.
func NewLedger(c Config) *Ledger {
	l := &Ledger{
		config:     c,
		pending:    pending{acker: c.Acker, spout: c.Spout, generation: c.Seed & generationMask},
		window:     newWindow(c.Timeout, c.Spouts),
		classifier: classifier{components: map[string]*componentFailures{}, timeoutGrace: max(minGrace, 10*c.Timeout)},
		handBacks:  handBacks{byID: map[taskID][]*handBack{}, emitsAgain: map[int]bool{}},
		current:    new(cohort),
		sharing:    sharing{unshared: unsharedAtFirst},
	}
	if c.Limit > 0 {
		l.window = window{limit: c.Limit, fixed: true}
	}
	return l
}

// Unfinished is the number of records that are in flight, waiting for a retry, or dead and not yet released.
func (l *Ledger) Unfinished() int { return l.records }

// BackingOff reports whether failures are being counted as the outage of a bolt that fails nearly everything.
func (l *Ledger) BackingOff() bool { return l.emitGap > 0 || l.classifier.anyOutage() }

// Widen raises an adaptive limit, for a bolt that holds tuples until it has more.
func (l *Ledger) Widen(limit int) { l.window.widen(limit) }

// HasRoomAnyTime reports whether a new record may be tracked, without needing the time. If not, ask HasRoomAt.
func (l *Ledger) HasRoomAnyTime() bool {
	return l.pending.count < l.window.limit && l.emitGap == 0 && l.records < maxRecords && l.bytes < maxBytes
}

// HasRoomAt reports whether a new record may be tracked now.
func (l *Ledger) HasRoomAt(now time.Time) bool {
	if !l.mayEmit(now) || l.records >= maxRecords || l.bytes >= maxBytes {
		return false
	}
	return l.emitGap == 0 || !l.retryTurn || !l.retries.due(now)
}

func (l *Ledger) mayEmit(now time.Time) bool {
	if l.pending.count >= l.window.limit {
		l.window.filled(l.pending.count, now)
		return false
	}
	return l.emitGap == 0 || !now.Before(l.nextEmit)
}

// Track opens a tree for a new record, copying its values. The caller has checked for room; now
// matters only while the ledger is backing off.
func (l *Ledger) Track(task int, stream, direct int16, id any, values []byte, now time.Time) Root {
	s := l.pending.add()
	s.round = l.window.round
	old := l.handBacks.match(task, id)
	if old != nil {
		old.Values = s.Values
		s.Record = *old
	} else {
		s.Task, s.ID, s.cohort = task, id, l.current
		l.current.unfinished++
	}
	s.Stream, s.Direct, s.Values = stream, direct, append(s.Values, values...)
	l.count(&s.Record, 1)
	if l.emitGap > 0 {
		l.nextEmit, l.retryTurn = now.Add(l.emitGap), true
	}
	if old != nil {
		// A replay has a tree of its own, so that its next timeout is its own fault.
		return s.root
	}
	return l.join(s)
}

// AddDead adds a record that is dead from the start, and keeps its values. The caller has checked for room, and
// must store the record and Release it.
func (l *Ledger) AddDead(task int, stream int16, id any, values []byte) *Record {
	r := &Record{Task: task, Stream: stream, ID: id, Values: values, cohort: l.current}
	if old := l.handBacks.match(task, id); old != nil {
		r.cohort = old.cohort
		old.stopFailing(time.Time{})
	} else {
		r.cohort.unfinished++
	}
	l.count(r, 1)
	return r
}

// Peek returns the record of an open tree, or nil. It is valid until the ledger next changes.
func (l *Ledger) Peek(root Root) *Record {
	if s := l.pending.get(root); s != nil {
		return &s.Record
	}
	return nil
}

func (l *Ledger) ack(s *slot, now time.Time) (task int, id any) {
	task, id = s.Task, s.ID
	l.acked++
	if s.Stamp != 0 {
		l.config.Timed(s.Stamp)
	}
	// Thousands of lost records may be ahead of the first that failed, so they too can show that an outage is over.
	if s.failedBy != nil || s.lost {
		s.stopFailing(now)
		l.emitGap /= 4
		if l.emitGap < time.Millisecond {
			l.emitGap = 0
		}
	}
	l.Release(&s.Record)
	l.pending.noteAck(s)
	l.window.left(s.round, true, now)
	l.pending.remove(s)
	return task, id
}

// count adds a record to those that are unfinished, or with -1 takes it away.
func (l *Ledger) count(r *Record, n int) {
	l.records += n
	l.bytes += n * len(r.Values)
}

// Extend restarts a tree's timeout.
func (l *Ledger) Extend(root Root) {
	if s := l.pending.get(root); s != nil {
		s.startSweep = l.pending.sweeps
	}
}

// Postpone lets no tree time out in the next half timeout, since a bolt that they may be queued for is waiting.
func (l *Ledger) Postpone() { l.pending.oldestAcked[0] = math.MaxInt32 }

// Fail closes a tree and returns its record, or nil if it was not open. The record is queued for a
// retry, unless it has used up its attempts: then it is dead, and the caller must store it and Release it.
// inputOver says that no later record will come to show whether the bolt works.
func (l *Ledger) Fail(root Root, f Failure, inputOver bool, now time.Time) (r *Record, dead bool) {
	s := l.pending.get(root)
	if s == nil {
		return nil, false
	}
	if f.Component == "" {
		f.Successes = l.acked
	}
	l.window.left(s.round, f.Component != "", now)
	r = l.take(s)
	why, dead := l.classifier.fail(r, f, l.config.MaxAttempts, inputOver, now)
	if why == componentDown {
		l.emitGap = min(max(2*l.emitGap, time.Millisecond), maxEmitGap)
	} else if l.emitGap > 0 {
		l.endBackOff()
	}
	if !dead {
		heap.Push(&l.retries, retry{r, now.Add(r.backOff())})
	}
	return r, dead
}

// backOff counts a failure, and returns the pause before the retry.
func (r *Record) backOff() time.Duration {
	r.failures++
	return min(firstRetry<<min(r.failures-1, 8), lastRetry)
}

// Drop closes an open tree and finishes its record, with no retry, and without counting it towards an outage.
func (l *Ledger) Drop(root Root, f Failure, now time.Time) {
	s := l.pending.get(root)
	l.window.left(s.round, f.Component != "", now)
	l.Release(&s.Record)
	l.pending.remove(s)
}

func (l *Ledger) take(s *slot) *Record {
	r := s.Record
	s.Values = nil
	l.pending.remove(s)
	return &r
}

// Release finishes a record. The caller does so for one that is dead, once it has stored it.
func (l *Ledger) Release(r *Record) {
	r.cohort.unfinished--
	l.count(r, -1)
}

// Cancel finishes a record that Due returned, with no retry.
func (l *Ledger) Cancel(r *Record) {
	r.stopFailing(time.Time{})
	l.Release(r)
	l.endBackOff()
}

// endBackOff ends the backing off, if the records that caused it are gone.
func (l *Ledger) endBackOff() {
	if !l.classifier.anyDown() {
		l.emitGap = 0
	}
}

// Sweep returns the trees that have timed out, for the caller to Fail, and those that are overdue but still waited
// for, which their acker should be told to keep. dead has, as TakeBack does, records that their spout has not emitted
// again for two timeouts. Call it by NextEvent. polled says that the spout is being asked for records.
func (l *Ledger) Sweep(polled bool, now time.Time) (expired, kept []Root, dead []*Record) {
	if now.Before(l.pending.nextSweep) {
		return nil, nil, nil
	}
	dead = l.sweepHandBacks(polled)
	expired, kept = l.pending.sweep(now, l.config.Timeout)
	return expired, kept, dead
}

// Lose closes every open tree, because tuples or acks may have been lost on the way, and queues the
// records for an immediate retry that counts as no attempt. It returns how many there were.
func (l *Ledger) Lose(now time.Time) int {
	lost := l.pending.count
	for s := range l.pending.live {
		l.retryNow(s, now)
	}
	l.window.abandon()
	return lost
}

func (l *Ledger) retryNow(s *slot, now time.Time) {
	s.lost = true
	heap.Push(&l.retries, retry{l.take(s), now})
}

// Due returns the next record whose retry is due and has room, or nil. The caller must pass it to
// Retry, HandBack or Cancel. wantsNew says that the spout would use a turn for a new record.
func (l *Ledger) Due(now time.Time, wantsNew bool) *Record {
	if !l.retries.due(now) || !l.mayEmit(now) {
		return nil
	}
	if l.emitGap > 0 {
		// A spout that lets its turn pass must not hold up the retries.
		if wantsNew && !l.retryTurn && now.Before(l.nextEmit.Add(l.emitGap)) {
			return nil
		}
		l.nextEmit, l.retryTurn = now.Add(l.emitGap), false
	}
	return heap.Pop(&l.retries).(retry).record
}

// Retry opens a new tree for a due record.
func (l *Ledger) Retry(r *Record) Root {
	s := l.pending.add()
	s.round, s.Record = l.window.round, *r
	return s.root
}

// NextEvent is when time alone next gives the caller something to do.
func (l *Ledger) NextEvent(now time.Time) time.Time {
	next := l.pending.nextSweep
	consider := func(t time.Time) {
		if t.After(now) && t.Before(next) {
			next = t
		}
	}
	if len(l.retries) > 0 {
		consider(l.retries[0].at)
	}
	if l.emitGap > 0 {
		consider(l.nextEmit)
		consider(l.nextEmit.Add(l.emitGap))
	}
	return next
}

type retry struct {
	record *Record
	at     time.Time
}

// retryQueue is a heap, earliest first.
type retryQueue []retry

func (q retryQueue) due(now time.Time) bool { return len(q) > 0 && !q[0].at.After(now) }

func (q retryQueue) Len() int           { return len(q) }
func (q retryQueue) Less(i, j int) bool { return q[i].at.Before(q[j].at) }
func (q retryQueue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *retryQueue) Push(x any)        { *q = append(*q, x.(retry)) }

func (q *retryQueue) Pop() any {
	last := len(*q) - 1
	r := (*q)[last]
	*q = slices.Delete(*q, last, last+1)
	return r
}

// maxCohorts bounds the positions that wait behind one slow record.
const maxCohorts = 64

// cohort is the records emitted between two marks.
type cohort struct {
	unfinished int
	positions  map[string]string
}

// Mark notes the spout's positions, which Safe gives back once every record emitted so far is
// finished. A mark is dropped if too many are waiting.
func (l *Ledger) Mark(positions map[string]string) {
	if len(l.marked) < maxCohorts {
		l.current.positions = positions
		l.marked = append(l.marked, l.current)
		l.current = new(cohort)
	}
}

// Safe returns the latest marked positions that have become safe to store since the last call, or nil.
func (l *Ledger) Safe() map[string]string {
	var positions map[string]string
	for len(l.marked) > 0 && l.marked[0].unfinished == 0 {
		positions, l.marked = l.marked[0].positions, l.marked[1:]
	}
	return positions
}
