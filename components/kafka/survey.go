package kafka

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	surveyEvery = time.Second
	// surveyLimit is how long a survey may take, and how long what it found is believed.
	surveyLimit = 4 * time.Second
)

// survey is one look at a task's partitions.
type survey struct {
	layout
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

// surveyor looks for new partitions and for the ends of all, and keeps the lag. Backpressure does not hold it up.
type surveyor struct {
	*source
	last     atomic.Pointer[survey]
	progress atomic.Pointer[progress]
	// starved says that Next last found nothing to emit.
	starved atomic.Bool

	// known has the last ends that were found, and reached is the progress at the last survey.
	known, reached offsets
}

func (s *surveyor) run() error {
	every(s.task.Context(), surveyEvery, func() {
		if err := s.survey(); s.task.Context().Err() == nil {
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

func (s *surveyor) survey() (err error) {
	ctx, cancel := context.WithTimeout(s.task.Context(), surveyLimit)
	defer cancel()
	found := &survey{began: s.task.Now(), gaps: map[int32]gap{}}
	found.layout, err = describe(ctx, s.admin, s.Topic, false)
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
		if before, seen := s.reached[partition]; seen && before == next && next < end && s.starved.Load() {
			// Whatever keeps this from working also keeps the feed from it, which reports that.
			found.gaps[partition], _ = found.gapAt(ctx, s.admin, partition, next)
		}
		s.reached[partition] = next
		lag += max(0, s.known[partition]-next)
	}
	s.task.Gauge("lag").Set(float64(lag))
	s.last.Store(found)
	return s.cluster.outage(err)
}

func (s *surveyor) nextOf(topicID string, partition int32) int64 {
	if p := s.progress.Load(); p != nil && p.topicID == topicID && p.next[partition] != nil {
		return p.next[partition].Load()
	}
	return s.complete(topicID, partition)
}
