package kafka

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/galestream/gale/components/internal/retry"
	"github.com/galestream/gale/topology"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// source is what the goroutines of a spout's task share. It does not change once the task is open.
type source struct {
	Spout
	task    topology.Task
	cluster *cluster
	admin   *kgo.Client
	// starts is where the run began, and ends where it stops if StopAtEnd is set.
	starts, ends bound
}

// bound is a set of offsets that all tasks agree on: where a run starts, or where it ends. It is a stored format.
type bound struct {
	TopicID string  `json:"topic_id"`
	Offsets offsets `json:"offsets"`
}

// of returns 0 for a partition, or a topic, that was made later.
func (b bound) of(topicID string, partition int32) int64 {
	if topicID != b.TopicID {
		return 0
	}
	return b.Offsets[partition]
}

func (s *source) owns(partition int32) bool { return int(partition)%s.task.Count() == s.task.Index() }

func splitName(topic string, partition int32) string { return fmt.Sprint(topic, "/", partition) }

// position is a stored format. It names the topic's id, since one that is created again counts from 0 again.
func position(topicID string, offset int64) string { return fmt.Sprint(offset, "@", topicID) }

// storedOffset returns the offset before which all of a partition's records are complete, and from which a new task
// reads.
func (s *source) storedOffset(topicID string, partition int32) int64 {
	stored, _ := s.task.Position(splitName(s.Topic, partition))
	number, id, _ := strings.Cut(stored, "@")
	if offset, err := strconv.ParseInt(number, 10, 64); err == nil && id == topicID {
		return offset
	}
	return s.starts.of(topicID, partition)
}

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
	s.starts, err = s.agree(s.startKey(), starts)
	if err == nil && s.StopAtEnd {
		s.ends, err = s.agree(s.endKey(), ends)
	}
	return topic, err
}

func (s Spout) startKey() string { return "start of " + s.Topic }
func (s Spout) endKey() string   { return "end of " + s.Topic }

func (s *source) missing() error {
	return fmt.Errorf("kafka at %s has no topic %s", s.cluster.name, s.Topic)
}

func (s *source) proposeBounds(ctx context.Context, topic topicMetadata) (starts, ends bound, err error) {
	all := func(int32) bool { return true }
	first, noFirst := topic.list(ctx, s.admin, logStart, all)
	last, noLast := topic.list(ctx, s.admin, logEnd, all)
	if err := cmp.Or(noFirst, noLast); err != nil {
		return starts, ends, err
	}
	var group offsets
	if s.Group != "" {
		group, err = committed(ctx, s.admin, s.Group, s.Topic)
		if err != nil {
			return starts, ends, err
		}
	}
	return bound{topic.id(), chooseStarts(s.Start, first, last, group)}, bound{topic.id(), last}, nil
}

// chooseStarts applies the setting start only if the group has never read the topic. If it has, a partition without an
// offset is new, and is read from its beginning.
func chooseStarts(setting string, first, last, group offsets) offsets {
	starts := offsets{}
	for partition := range first {
		switch offset, known := group[partition]; {
		case known:
			starts[partition] = offset
		case setting == latest && len(group) == 0:
			starts[partition] = last[partition]
		default:
			starts[partition] = first[partition]
		}
	}
	return starts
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
