package kafka

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	pollEvery = time.Second
	// pollTimeout is how long a step of a poll may take, and how long its result counts as current.
	pollTimeout = 4 * time.Second
)

// topicStatus is the result of one poll of a task's partitions.
type topicStatus struct {
	topicMetadata
	// began is when the brokers were asked.
	began time.Time
	// ends lacks the partitions whose leader did not answer.
	ends  offsets
	moves map[int32]move
}

// progress is how far Next has come in one topic. The map does not change.
type progress struct {
	topicID    string
	partitions map[int32]*partition
}

// monitor polls the brokers for new partitions and for the end offsets, and updates the lag. It also looks into the
// partitions that are not being fetched, or make no headway. It goes on under backpressure.
type monitor struct {
	*source
	last     atomic.Pointer[topicStatus]
	progress atomic.Pointer[progress]
	// drained says that the last call to Next found nothing to emit.
	drained atomic.Bool

	// reached and throttled are the progress, and the time spent throttled, at the last poll.
	reached   offsets
	throttled time.Duration
}

func (s *monitor) run() error {
	every(s.task.Context(), pollEvery, func() {
		if err := s.poll(); s.task.Context().Err() == nil {
			s.task.Report(err)
		}
		s.task.Wake()
	})
	return nil
}

// every calls f at once, and then at an interval until ctx ends.
func every(ctx context.Context, interval time.Duration, f func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		f()
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

func (s *monitor) poll() (err error) {
	ctx, cancel := context.WithTimeout(s.task.Context(), pollTimeout)
	defer cancel()
	found := &topicStatus{began: s.task.Now()}
	found.topicMetadata, err = describe(ctx, s.admin, s.Topic, false)
	if err != nil {
		s.showLag(math.NaN(), s.lastOwned())
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			return s.missing()
		}
		return s.cluster.outage(err)
	}
	owned, readings := s.owned(found.topicMetadata), map[int32]reading{}
	for _, partition := range owned {
		readings[partition] = s.readingOf(found.id(), partition)
	}
	ends, unlisted := found.list(s.task.Context(), s.admin, endOffsets, owned)
	found.ends = ends
	found.moves, err = s.planMoves(found, s.doubtful(readings, ends))
	s.showLag(found.lag(readings))
	s.last.Store(found)
	return s.cluster.outage(cmp.Or(unlisted, err))
}

// lastOwned counts the task's partitions as they were last described. A topic that never was counts as one.
func (s *monitor) lastOwned() int {
	if last := s.last.Load(); last != nil {
		return len(s.owned(last.topicMetadata))
	}
	return 1
}

func (s *monitor) readingOf(topicID string, partition int32) reading {
	if p := s.progress.Load(); p != nil && p.topicID == topicID && p.partitions[partition] != nil {
		return p.partitions[partition].published()
	}
	return reading{cursor: s.openCursor(topicID, partition)}
}

// doubtful returns the partitions that are to be looked into.
func (s *monitor) doubtful(readings map[int32]reading, ends offsets) map[int32]reading {
	// A quota explains a lack of headway, and looking would use more of it.
	throttled := s.throttle.elapsed(time.Now())
	waiting := s.drained.Load() && throttled == s.throttled
	doubtful, reached := map[int32]reading{}, offsets{}
	for partition, r := range readings {
		reached[partition] = r.next
		before, seen := s.reached[partition]
		end, answered := ends[partition]
		stalled := waiting && !r.waiting && seen && before == r.next && (r.next != end || s.StopAtEnd)
		if answered && !r.finished() && (!r.fetching || stalled) {
			doubtful[partition] = r
		}
	}
	s.reached, s.throttled = reached, throttled
	return doubtful
}

// planMoves compares cursors with their partitions' logs. With an error it returns the moves of the other partitions.
func (s *monitor) planMoves(topic *topicStatus, readings map[int32]reading) (map[int32]move, error) {
	ctx := s.task.Context()
	positions, stops := places{}, places{}
	for partition, r := range readings {
		positions[partition] = r.position()
		if s.StopAtEnd {
			stops[partition] = r.end
		}
	}
	located, noPosition := topic.locate(ctx, s.admin, positions, topic.ends)
	ends, noStop := topic.locate(ctx, s.admin, stops, topic.ends)
	first, noFirst := topic.list(ctx, s.admin, firstOffsets, keys(located))
	moves := map[int32]move{}
	for partition, offset := range first {
		r := readings[partition]
		end, found := ends[partition]
		if !s.StopAtEnd {
			end.place = r.end
		} else if !found {
			continue
		}
		m := planMove(r.cursor, located[partition], end.place, offset)
		if r.fetching && len(m.losses) == 0 {
			_ = topic.skipGap(ctx, s.admin, partition, &m.to) // The fetcher would meet the same error, and report it.
		}
		moves[partition] = m
	}
	return moves, cmp.Or(noPosition, noStop, noFirst)
}

// lag returns the offsets that have yet to be read, and the number of partitions for which that is not known.
func (t *topicStatus) lag(readings map[int32]reading) (lag float64, unknown int) {
	for partition, r := range readings {
		if m, planned := t.moves[partition]; planned {
			r.cursor = m.to
		}
		if end, answered := t.ends[partition]; answered && (r.located || r.finished()) {
			lag += float64(max(0, end-max(0, r.next)))
		} else {
			unknown++
		}
	}
	return lag, unknown
}

// showLag shows no lag at all unless it has that of every partition, since a part of it would look healthy.
func (s *monitor) showLag(lag float64, unknown int) {
	if unknown > 0 {
		lag = math.NaN()
	}
	s.task.Gauge("lag").Set(lag)
	s.task.Gauge("lag_unknown").Set(float64(unknown))
}
