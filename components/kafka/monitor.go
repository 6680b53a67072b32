package kafka

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	pollEvery = time.Second
	// pollTimeout is how long a poll may take, and how long its result counts as current.
	pollTimeout = 4 * time.Second
)

// topicStatus is the result of one poll of a task's partitions.
type topicStatus struct {
	topicMetadata
	// began is when the brokers were asked.
	began time.Time
	// ends lacks the partitions whose leader did not answer.
	ends offsets
	gaps map[int32]gap
}

// progress is how far Next has come in one topic. The maps do not change, but the offsets in next do.
type progress struct {
	topicID string
	next    map[int32]*atomic.Int64
}

// monitor polls the brokers for new partitions and for the end offsets, and updates the lag. It goes on under
// backpressure.
type monitor struct {
	*source
	last     atomic.Pointer[topicStatus]
	progress atomic.Pointer[progress]
	// drained says that the last call to Next found nothing to emit.
	drained atomic.Bool

	// known has the last end offsets that were found, and reached is the progress at the last poll.
	known, reached offsets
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
	found := &topicStatus{began: s.task.Now(), gaps: map[int32]gap{}}
	found.topicMetadata, err = describe(ctx, s.admin, s.Topic, false)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return s.missing()
	} else if err != nil {
		return s.cluster.outage(err)
	}
	found.ends, err = found.list(ctx, s.admin, logEnd, s.owns)
	var lag int64
	for partition := range found.leaders {
		if !s.owns(partition) {
			continue
		}
		next := s.nextOf(found.id(), partition)
		end, answered := found.ends[partition]
		if answered {
			s.known[partition] = end
		}
		if before, seen := s.reached[partition]; seen && before == next && next < end && s.drained.Load() {
			// An error here would stop the fetcher too, which reports it.
			found.gaps[partition], _ = found.gapAt(ctx, s.admin, partition, next)
		}
		s.reached[partition] = next
		lag += max(0, s.known[partition]-next)
	}
	s.task.Gauge("lag").Set(float64(lag))
	s.last.Store(found)
	return s.cluster.outage(err)
}

func (s *monitor) nextOf(topicID string, partition int32) int64 {
	if p := s.progress.Load(); p != nil && p.topicID == topicID && p.next[partition] != nil {
		return p.next[partition].Load()
	}
	return s.storedOffset(topicID, partition)
}
