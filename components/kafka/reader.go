package kafka

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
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
	// maxRest is the most polls that pass before a partition that keeps failing is fetched again. Each try interrupts
	// the fetches of the others.
	maxRest = 10
)

// reading is the state of a partition that the monitor needs.
type reading struct {
	cursor
	// fetching says that the fetcher has the partition. It gets it only once the monitor has looked into it.
	fetching bool
	// waiting says that it has fetches set aside, because it was ahead in event time.
	waiting bool
}

// partition is one split. Other goroutines may call only published.
type partition struct {
	name string
	reading
	idleDetector idleDetector
	idle         bool
	aside        aside
	// failures counts the fetches that have failed in a row, and rest the polls to let pass before the next.
	failures, rest int

	mu     sync.Mutex
	shared reading
}

func (p *partition) publish() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shared = p.reading
}

func (p *partition) published() reading {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.shared
}

// reader is a task of the spout.
type reader struct {
	*monitor
	emitter *emitter
	// committer is nil without a group.
	committer *offsetCommitter
	idleAfter time.Duration

	applied    *topicStatus
	partitions map[int32]*partition
	// fetcher is nil while no partition is being fetched.
	fetcher *fetcher
	// records, of the partition current, are being emitted, and fetched comes after them.
	current *partition
	records []*kgo.Record
	fetched []kgo.FetchPartition
	// waiting has the partitions that have fetches set aside.
	waiting []*partition

	// woken is set by wakeAll, in this task or another. Nothing is emitted before resumeAt.
	woken    atomic.Bool
	resumeAt time.Time
}

func startReader(s *source, e *emitter, topic topicMetadata) *reader {
	r := &reader{monitor: &monitor{source: s}, emitter: e, partitions: map[int32]*partition{}, idleAfter: graph.IdleTimeout(s.task)}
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
		if err := r.refill(out); err != nil || len(r.records) == 0 {
			return err
		}
	}
	n := min(len(r.records), recordsPerCall)
	p, emitted := r.current, false
	start, end := p.start.Offset, p.end.Offset
	for _, record := range r.records[:n] {
		if p.pass(record) {
			r.emitter.emit(record, out)
			emitted = true
		}
	}
	if p.start.Offset < start {
		truncatedLoss(start, p.start.Offset).report(r.task, p.name)
	}
	if p.end.Offset < end {
		endLoss(end, p.end.Offset).report(r.task, p.name)
	}
	p.publish()
	r.records = r.records[n:]
	if !emitted {
		r.task.Wake()
	}
	return nil
}

// refill applies the latest topicStatus, and takes the next records if there are any.
func (r *reader) refill(out topology.Output) error {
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
	for len(r.records) == 0 && !now.Before(r.resumeAt) {
		f, ok := r.nextFetch()
		if !ok {
			break
		}
		r.take(f, out)
	}
	r.drained.Store(len(r.records) == 0 && len(r.fetched) == 0)
	return nil
}

// nextFetch returns the next whose records may be emitted.
func (r *reader) nextFetch() (kgo.FetchPartition, bool) {
	if f, ok := r.takeAside(); ok {
		return f, true
	}
	for len(r.fetched) > 0 {
		f := r.fetched[0]
		r.fetched[0], r.fetched = kgo.FetchPartition{}, r.fetched[1:]
		if !r.setAside(f) {
			return f, true
		}
	}
	return kgo.FetchPartition{}, false
}

func (r *reader) take(f kgo.FetchPartition, out topology.Output) {
	p := r.partitions[f.Partition]
	switch {
	case p == nil:
		// The error is of no one partition.
		r.task.Report(r.cluster.outage(f.Err))
		r.stopFetcher()
		return
	case p.finished():
		r.fetcher.pause(f.Partition)
		return
	case f.Err != nil:
		r.failed(p, f.Err, out)
	}
	if len(f.Records) == 0 {
		return
	}
	if first := min(f.LogStartOffset, f.Records[0].Offset); first > p.next {
		deletedLoss(p.next, first).report(r.task, p.name)
	}
	r.current = p
	r.records = f.Records
	p.failures = 0
	r.markActive(p)
}

// markActive takes a partition that has records.
func (r *reader) markActive(p *partition) {
	p.idleDetector = idleDetector{}
	p.idle = false
	r.task.Reading(p.name)
}

// failed takes the error at which the fetcher gave a partition up.
func (r *reader) failed(p *partition, err error, out topology.Output) {
	defer p.publish()
	p.fetching = false
	if batch, tooLarge := errors.AsType[*kgo.ErrDecompressTooLarge](err); tooLarge {
		if batch.Offset < p.end.Offset {
			out.Reject(nil, fmt.Errorf("%s, offsets %d to %d: the batch has more than %d bytes once decompressed; have its producer send smaller batches",
				p.name, batch.Offset, batch.NextOffset-1, maxBatchBytes))
		}
		p.skipTo(batch.NextOffset, batch.Epoch)
		return
	}
	// The monitor finds out what a log has lost. If it finds nothing, the error comes again.
	if p.failures > 0 || !errors.As(err, new(*kgo.ErrDataLoss)) && !errors.Is(err, kerr.OffsetOutOfRange) {
		r.task.Report(r.cluster.outage(fmt.Errorf("%s, offset %d: %w", p.name, p.next, err)))
	}
	p.rest = min(p.failures, maxRest)
	p.failures++
}

// apply acts on a topicStatus, unless it has already.
func (r *reader) apply(s *topicStatus) error {
	if s == r.applied {
		return nil
	}
	if r.applied == nil && r.replaced(s.topicMetadata) || r.applied != nil && r.applied.uuid != s.uuid {
		r.startOver()
	}
	r.assignNew(s)
	r.applied = s
	from := map[int32]kgo.Offset{}
	for id, p := range r.partitions {
		if m, planned := s.moves[id]; planned && r.move(p, m) {
			from[id] = kgo.NewOffset().At(p.next).WithEpoch(p.epoch)
		}
		end, answered := s.ends[id]
		p.idleDetector.observe(answered && p.located && p.next >= end, s.began)
	}
	r.updateIdleness(r.task.Now())
	return r.fetch(from)
}

// startOver forgets the partitions of a topic that is gone.
func (r *reader) startOver() {
	next := "the new one is read from its start"
	if r.StopAtEnd && r.ends.TopicID != r.last.Load().id() {
		next = "this run reads nothing of the new one"
	}
	r.task.Report(fmt.Errorf("topic %s was deleted and made again, so what had not been read of it is lost; %s", r.Topic, next))
	for _, p := range r.partitions {
		r.task.Idle(p.name)
	}
	r.stopFetcher()
	clear(r.partitions)
}

// move makes a move if it still applies, and reports whether the fetcher is to be given the partition.
func (r *reader) move(p *partition, m move) bool {
	switch {
	case p.rest > 0:
		p.rest--
		return false
	case !m.appliesTo(p.cursor), p.fetching && (len(r.fetched) > 0 || p.waiting):
		return false
	case p.fetching && m.to.next < p.next:
		r.stopFetcher()
	}
	for _, l := range m.losses {
		l.report(r.task, p.name)
		p.failures = 0
	}
	p.cursor = m.to
	p.publish()
	return !p.fetching && !p.finished()
}

// assignNew adds the task's partitions that it does not have yet.
func (r *reader) assignNew(s *topicStatus) {
	for _, id := range r.owned(s.topicMetadata) {
		if r.partitions[id] == nil {
			p := &partition{name: splitName(r.Topic, id), reading: reading{cursor: r.openCursor(s.id(), id)}}
			p.publish()
			r.partitions[id] = p
			r.task.Reading(p.name)
		}
	}
	r.progress.Store(&progress{s.id(), maps.Clone(r.partitions)})
}

func (r *reader) fetch(from map[int32]kgo.Offset) (err error) {
	if len(from) == 0 {
		return nil
	}
	if r.fetcher == nil {
		r.fetcher, err = startFetcher(r.source, r.applied.topicMetadata)
		if err != nil {
			return err
		}
	}
	for id := range from {
		r.partitions[id].fetching = true
		r.partitions[id].publish()
	}
	r.fetcher.add(from)
	return nil
}

// stopFetcher also drops what has been fetched, which the next fetcher brings again.
func (r *reader) stopFetcher() {
	if r.fetcher == nil {
		return
	}
	r.fetcher.stop()
	r.fetcher, r.fetched, r.waiting = nil, nil, nil
	for _, p := range r.partitions {
		p.fetching, p.waiting, p.aside = false, false, aside{}
		p.publish()
	}
}

// Behind implements topology.Queuer. It goes by the partitions' ends as they were last asked for.
func (r *reader) Behind() bool {
	for id, p := range r.partitions {
		if !p.finished() && (r.StopAtEnd || p.next < r.applied.ends[id]) {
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
	positions := map[string]string{}
	for _, p := range r.partitions {
		if p.located {
			setPosition(positions, p.name, r.applied.id(), p.position())
		}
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
