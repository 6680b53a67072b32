package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/galestream/gale/components/internal/retry"
	"github.com/galestream/gale/topology"
)

// bound is a set of places that all tasks agree on: where a run starts, or where it ends. It is a stored format.
type bound struct {
	TopicID string `json:"topic_id"`
	// Offsets is the first version of the format. A reader that knows only that skips no record.
	Offsets offsets `json:"offsets"`
	Places  places  `json:"places,omitempty"`
}

// of returns offset 0 for a partition, or a topic, that was made later.
func (b bound) of(topicID string, partition int32) place {
	if topicID != b.TopicID {
		return place{Epoch: noEpoch}
	}
	if p, known := b.Places[partition]; known {
		return p
	}
	return place{Offset: b.Offsets[partition], Epoch: noEpoch}
}

func startBound(topicID string, starts places) bound {
	b := bound{topicID, offsets{}, starts}
	for partition, p := range starts {
		b.Offsets[partition] = 0
		if !p.pending() {
			b.Offsets[partition] = p.first()
		}
	}
	return b
}

func endBound(topicID string, ends places) bound {
	b := bound{topicID, offsets{}, ends}
	for partition, p := range ends {
		b.Offsets[partition] = p.Offset
	}
	return b
}

func (s Spout) startKey() string { return "start of " + s.Topic }
func (s Spout) endKey() string   { return "end of " + s.Topic }

// agreeOnBounds fixes them before anything is read, so that "latest" is the same place after a crash. It returns
// the topic's metadata, which has no partitions if the topic has yet to be made.
func (s *source) agreeOnBounds() (topicMetadata, error) {
	ctx, cancel := context.WithTimeout(s.task.Context(), requestTimeout)
	defer cancel()
	topic, err := describe(ctx, s.admin, s.Topic, false)
	if missing := errors.Is(err, kerr.UnknownTopicOrPartition); missing && s.StopAtEnd {
		if !s.task.Agreed(s.endKey()) {
			return topic, topology.Fatal(s.missing())
		}
		return topic, retry.IfRestarted(s.task, s.missing())
	} else if err != nil && !missing {
		return topic, s.cluster.cannotOpen(s.task, err)
	}
	starts, ends, err := s.proposeBounds(ctx, topic)
	if err != nil {
		return topic, s.cluster.cannotOpen(s.task, err)
	}
	s.starts, err = s.agree(s.startKey(), startBound(topic.id(), starts))
	if err == nil && s.StopAtEnd {
		s.ends, err = s.agree(s.endKey(), endBound(topic.id(), ends))
	}
	return topic, err
}

// proposeBounds asks the brokers only for what has yet to be agreed.
func (s *source) proposeBounds(ctx context.Context, topic topicMetadata) (starts, ends places, err error) {
	needStart := !s.task.Agreed(s.startKey())
	var group places
	if needStart && s.Group != "" {
		group, err = committed(ctx, s.admin, s.Group, s.Topic)
		if err != nil {
			return nil, nil, err
		}
	}
	// A group that has read the topic lacks only new partitions, which are read from their beginning.
	fromEnd := needStart && s.Start == latest && len(group) == 0
	var past []int32
	if s.Start == latest {
		past = topic.pastTheEnd(ctx, s.admin, group)
	}
	if fromEnd || len(past) > 0 || s.StopAtEnd && !s.task.Agreed(s.endKey()) {
		ends, err = s.committedEnds(ctx, topic)
	}
	if err != nil || fromEnd || !needStart {
		return ends, ends, err
	}
	for _, partition := range past {
		s.task.Report(fmt.Errorf("%s: the group's offset %d is past the end, so with start: latest, reading starts at the end, offset %d",
			splitName(s.Topic, partition), group[partition].Offset, ends[partition].Offset))
		group[partition] = ends[partition]
	}
	first, _ := topic.list(ctx, s.admin, firstOffsets, keys(topic.leaders)) // The monitor asks again for the rest.
	return groupOrFirst(topic, group, first), ends, nil
}

func groupOrFirst(topic topicMetadata, group places, first offsets) places {
	starts := places{}
	for partition, epoch := range topic.epochs {
		if p, known := group[partition]; known {
			starts[partition] = p
		} else if offset, known := first[partition]; known {
			starts[partition] = place{Offset: offset, Epoch: epoch}
		} else {
			starts[partition] = place{Offset: logStart, Epoch: noEpoch}
		}
	}
	return starts
}

// quietWait is how long committedEnds looks for a moment at which no transaction begins or ends.
const quietWait = 2 * time.Second

// committedEnds returns the places that cover what has been committed so far, and no part of any other transaction.
// Kafka cannot list offsets and transactions in one request, so the transactions are listed before and after.
func (s *source) committedEnds(ctx context.Context, topic topicMetadata) (places, error) {
	found := places{}
	var led []int32
	for _, partition := range keys(topic.leaders) {
		if epoch := topic.epochs[partition]; topic.leaders[partition] < 0 && epoch != noEpoch {
			// Nothing can be written to it before the next epoch.
			found[partition] = place{Offset: epochEnd, Epoch: epoch}
		} else {
			led = append(led, partition)
		}
	}
	for deadline := time.Now().Add(quietWait); ; {
		before, noneBefore := topic.transactions(ctx, s.admin, led)
		ends, err := topic.list(ctx, s.admin, endOffsets, led)
		if err != nil {
			return nil, err
		}
		after, noneAfter := topic.transactions(ctx, s.admin, led)
		if noneBefore != nil && noneAfter != nil {
			// Brokers that do not describe transactions still say where the oldest open one begins.
			ends, err = topic.list(ctx, s.admin, stableOffsets, led)
		}
		if err != nil || quiet(before, after) || time.Now().After(deadline) {
			for partition, offset := range ends {
				found[partition] = place{Offset: offset, Epoch: topic.epochs[partition]}.without(after[partition]).without(before[partition])
			}
			return found, err
		}
	}
}

// quiet reports whether no transaction began or ended between two listings, or had ended in only some partitions.
func quiet(before, after map[int32]producerStates) bool {
	// Since Kafka 4.0, the end of a transaction raises its producer's epoch.
	latest := map[int64]int32{}
	for _, states := range after {
		for producer, state := range states {
			latest[producer] = max(latest[producer], state.epoch)
		}
	}
	for _, states := range after {
		for producer, state := range states {
			if state.openAt >= 0 && state.epoch < latest[producer] {
				return false
			}
		}
	}
	return maps.EqualFunc(before, after, maps.Equal)
}

// without returns the place that also leaves out the open transactions of some producers.
func (p place) without(states producerStates) place {
	less := p.until(p.Offset)
	for producer, state := range states {
		if state.openAt >= 0 {
			less.setOpen(producer, min(state.openAt, p.limit(producer)))
		}
	}
	return less
}

func (s *source) agree(key string, proposal bound) (agreed bound, err error) {
	text, err := json.Marshal(proposal)
	if err != nil {
		return agreed, err
	}
	answer, err := s.task.Agree(key, string(text))
	if err != nil {
		return agreed, err
	}
	err = json.Unmarshal([]byte(answer), &agreed)
	return agreed, err
}
