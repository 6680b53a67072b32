package kafka

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/galestream/gale/components/internal/graph"
	"github.com/galestream/gale/topology"
)

const (
	// recordsPerCall keeps Next short.
	recordsPerCall = 64
	// wakeDelay is how long a task holds back the first records after a silence, so that the other tasks can mark their
	// partitions active.
	wakeDelay = 200 * time.Millisecond
)

// partition is one split.
type partition struct {
	name string
	// next is the offset after the last record emitted, and end the one at which to stop.
	next         atomic.Int64
	end          int64
	idleDetector idleDetector
	idle         bool
}

func (p *partition) finished() bool { return p.next.Load() >= p.end }

// reader is a task of the spout.
type reader struct {
	*monitor
	emitter *emitter
	// committer is nil without a group.
	committer *offsetCommitter
	idleAfter time.Duration

	applied    *topicStatus
	partitions map[int32]*partition
	// fetcher is nil until there is a partition, and from an error until the next poll.
	fetcher *fetcher
	// records, of the partition current, are being emitted, and fetched comes after them.
	current *partition
	records []*kgo.Record
	fetched []kgo.FetchPartition

	// woken is set by wakeAll, in this task or another. Nothing is emitted before resumeAt.
	woken    atomic.Bool
	resumeAt time.Time
}

func startReader(s *source, e *emitter, topic topicMetadata) *reader {
	r := &reader{monitor: &monitor{source: s, known: offsets{}, reached: offsets{}}, emitter: e, idleAfter: graph.IdleTimeout(s.task)}
	if len(topic.leaders) > 0 {
		r.last.Store(&topicStatus{topicMetadata: topic})
		s.task.Report(r.apply(r.last.Load()))
	}
	s.task.Go(r.run)
	if s.Group != "" {
		r.committer = &offsetCommitter{monitor: r.monitor, done: make(chan struct{})}
		s.task.Go(r.committer.run)
	}
	return r
}

func (r *reader) Next(out topology.Output) error {
	if len(r.records) == 0 {
		if err := r.refill(); err != nil || len(r.records) == 0 {
			return err
		}
	}
	n := min(len(r.records), recordsPerCall)
	p, next, emitted := r.current, int64(0), false
	for _, record := range r.records[:n] {
		if record.Offset >= p.end {
			n, next = len(r.records), p.end
			break
		}
		next = record.Offset + 1
		if !record.Attrs.IsControl() {
			r.emitter.emit(record, out)
			emitted = true
		}
	}
	p.next.Store(next)
	r.records = r.records[n:]
	if !emitted {
		r.task.Wake()
	}
	return nil
}

// refill applies the latest topicStatus, and takes the next records if there are any.
func (r *reader) refill() error {
	if err := r.apply(r.last.Load()); err != nil || r.applied == nil {
		return err
	}
	now := r.task.Now()
	if len(r.fetched) == 0 && r.fetcher != nil {
		select {
		case r.fetched = <-r.fetcher.fetches:
			r.wakeAll(now)
		default:
		}
	}
	if len(r.fetched) == 0 || r.woken.Load() {
		r.updateIdleness(now)
	}
	if r.StopAtEnd && r.finished() {
		r.stopFetcher()
		return topology.ErrEnd
	}
	for len(r.fetched) > 0 && len(r.records) == 0 && !now.Before(r.resumeAt) {
		f := r.fetched[0]
		r.fetched[0], r.fetched = kgo.FetchPartition{}, r.fetched[1:]
		if err := r.take(f); err != nil {
			return err
		}
	}
	r.drained.Store(len(r.records) == 0 && len(r.fetched) == 0)
	return nil
}

func (r *reader) take(f kgo.FetchPartition) error {
	if f.Err != nil {
		err := r.cluster.outage(fmt.Errorf("%s: %w", splitName(r.Topic, f.Partition), f.Err))
		if !errors.As(f.Err, new(*kgo.ErrDataLoss)) {
			// The client may have given the partition up.
			r.stopFetcher()
			return err
		}
		r.task.Report(err)
	}
	p := r.partitions[f.Partition]
	switch {
	case p == nil || len(f.Records) == 0:
	case p.finished():
		r.fetcher.client.PauseFetchPartitions(map[string][]int32{r.Topic: {f.Partition}})
	default:
		if first := min(f.LogStartOffset, f.Records[0].Offset); first > p.next.Load() {
			r.reportDeleted(p, first)
		}
		r.current = p
		r.records = f.Records
		p.idleDetector = idleDetector{}
		p.idle = false
		r.task.Reading(p.name)
	}
	return nil
}

func (r *reader) reportDeleted(p *partition, start int64) {
	r.task.Counter("deleted_unread").Add(start - p.next.Load())
	r.task.Report(fmt.Errorf("%s: Kafka deleted offsets %d to %d before they were read", p.name, p.next.Load(), start-1))
}

// apply acts on a topicStatus, unless it has already.
func (r *reader) apply(s *topicStatus) error {
	if s == r.applied {
		return nil
	}
	if r.applied != nil && r.applied.uuid != s.uuid {
		r.task.Report(fmt.Errorf("topic %s was deleted and made again; the new one is read from its start", r.Topic))
		for _, p := range r.partitions {
			r.task.Idle(p.name)
		}
		r.partitions = nil
	}
	r.assignNew(s)
	r.applied = s
	from := offsets{}
	for id, p := range r.partitions {
		if g := s.gaps[id]; g.to > g.from && g.from == p.next.Load() && len(r.fetched) == 0 {
			if g.deleted {
				r.reportDeleted(p, g.to)
			}
			p.next.Store(min(g.to, p.end))
		}
		end, answered := s.ends[id]
		p.idleDetector.observe(answered && p.next.Load() >= end, s.began)
		if !p.finished() {
			from[id] = p.next.Load()
		}
	}
	r.updateIdleness(r.task.Now())
	if r.fetcher != nil || len(from) == 0 {
		return nil
	}
	var err error
	r.fetcher, err = startFetcher(r.source, from)
	return err
}

// assignNew adds the task's partitions that it does not have yet.
func (r *reader) assignNew(s *topicStatus) {
	if r.partitions == nil {
		r.stopFetcher()
		r.partitions = map[int32]*partition{}
	}
	for id := range s.leaders {
		if !r.owns(id) || r.partitions[id] != nil {
			continue
		}
		p := &partition{name: splitName(r.Topic, id), end: math.MaxInt64}
		p.next.Store(r.storedOffset(s.id(), id))
		if r.StopAtEnd {
			p.end = r.ends.of(s.id(), id)
		}
		r.partitions[id] = p
		r.task.Reading(p.name)
		r.stopFetcher()
	}
	current := &progress{s.id(), map[int32]*atomic.Int64{}}
	for id, p := range r.partitions {
		current.next[id] = &p.next
	}
	r.progress.Store(current)
}

// stopFetcher also drops what has been fetched, which the next fetcher brings again.
func (r *reader) stopFetcher() {
	if r.fetcher != nil {
		r.fetcher.stop()
	}
	r.fetcher, r.fetched = nil, nil
}

// Behind implements topology.Queuer. It goes by the partitions' ends as they were last asked for.
func (r *reader) Behind() bool {
	for id, p := range r.partitions {
		if !p.finished() && (r.StopAtEnd || p.next.Load() < r.applied.ends[id]) {
			return true
		}
	}
	return false
}

func (r *reader) finished() bool {
	for _, p := range r.partitions {
		if !p.finished() {
			return false
		}
	}
	return true
}

// updateIdleness tells Gale which partitions hold event time back.
func (r *reader) updateIdleness(now time.Time) {
	woken := r.woken.Swap(false)
	for _, p := range r.partitions {
		if woken {
			p.idleDetector = idleDetector{}
		}
		idle := p.finished() || p.idleDetector.idle(r.idleAfter, now)
		if idle && !p.idle {
			r.task.Idle(p.name)
		} else if !idle && p.idle {
			r.task.Reading(p.name)
		}
		p.idle = idle
	}
}

// wakeAll marks the partitions of every task as active when records come to a task whose own were all idle. A producer
// that starts up writes to all partitions, and the first to be fetched would otherwise make the others' records late.
func (r *reader) wakeAll(now time.Time) {
	for _, p := range r.partitions {
		if !p.idle {
			return
		}
	}
	r.woken.Store(true)
	if r.task.Count() == 1 || !graph.HasEventTime(r.task) {
		return
	}
	for _, task := range r.task.Tasks(r.task.Component()) {
		if task != r.task.ID() {
			r.task.Send(task, []byte{0})
		}
	}
	r.resumeAt = now.Add(wakeDelay)
	time.AfterFunc(wakeDelay, r.task.Wake)
}

// Receive implements topology.Receiver.
func (r *reader) Receive([]byte) {
	r.woken.Store(true)
	r.task.Wake()
}

// Positions implements topology.Resumer.
func (r *reader) Positions() map[string]string {
	positions := make(map[string]string, len(r.partitions))
	for _, p := range r.partitions {
		positions[p.name] = position(r.applied.id(), p.next.Load())
	}
	return positions
}

func (r *reader) Close() error {
	defer r.admin.Close()
	if r.committer == nil {
		return nil
	}
	return r.committer.close()
}

// idleDetector decides whether a partition is idle. That needs a recent answer from the broker, since a lack of records
// may be an outage.
type idleDetector struct {
	// since is when the partition was first seen to be read to its end, and confirmed when it last was.
	// Both are zero while it is not.
	since, confirmed time.Time
}

// observe takes the result of a poll that began at a time.
func (q *idleDetector) observe(atEnd bool, at time.Time) {
	switch {
	case !atEnd:
		*q = idleDetector{}
	case q.since.IsZero() || at.Sub(q.confirmed) > pollTimeout:
		*q = idleDetector{at, at}
	default:
		q.confirmed = at
	}
}

// idle reports whether the partition is known to have had nothing to read for so long.
func (q *idleDetector) idle(after time.Duration, now time.Time) bool {
	return !q.since.IsZero() && q.confirmed.Sub(q.since) >= after && now.Sub(q.confirmed) <= pollTimeout
}
