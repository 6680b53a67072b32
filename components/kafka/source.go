package kafka

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/galestream/gale/topology"
)

// source is what the goroutines of a spout's task share. It does not change once the task is open.
type source struct {
	Spout
	task     topology.Task
	cluster  *cluster
	admin    *kgo.Client
	throttle *throttle
	// starts is where the run began, and ends where it stops if StopAtEnd is set.
	starts, ends bound
}

// owned lists the task's partitions.
func (s *source) owned(topic topicMetadata) (partitions []int32) {
	for _, partition := range keys(topic.leaders) {
		if int(partition)%s.task.Count() == s.task.Index() {
			partitions = append(partitions, partition)
		}
	}
	return partitions
}

func (s *source) missing() error {
	return fmt.Errorf("kafka at %s has no topic %s", s.cluster.name, s.Topic)
}

func splitName(topic string, partition int32) string { return fmt.Sprint(topic, "/", partition) }

// placeSuffix follows a split's name in the key of the second version of its position.
const placeSuffix = " v2"

// setPosition writes a stored format, in two versions. The first has an offset and the topic's id, since a topic that
// is made again counts from 0 again. The second adds the rest of the place. It has a key of its own, because a worker
// that knows only the first would take any other text there for another topic's, and read everything again.
func setPosition(positions map[string]string, split, topicID string, p place) {
	positions[split] = fmt.Sprint(p.first(), "@", topicID)
	positions[split+placeSuffix] = p.encode()
}

// storedPosition returns a partition's position, and the id of the topic that it is in. That is empty if there is none.
func (s *source) storedPosition(partition int32) (p place, topicID string) {
	split := splitName(s.Topic, partition)
	stored, _ := s.task.Position(split)
	number, topicID, _ := strings.Cut(stored, "@")
	offset, err := strconv.ParseInt(number, 10, 64)
	if err != nil {
		return p, ""
	}
	encoded, _ := s.task.Position(split + placeSuffix)
	return refine(offset, encoded), topicID
}

// complete returns the place before which all of a partition's records are complete, and from which a new task reads.
func (s *source) complete(topicID string, partition int32) place {
	if p, id := s.storedPosition(partition); id == topicID {
		return p
	}
	return s.starts.of(topicID, partition)
}

// openCursor returns the cursor with which a task begins a partition.
func (s *source) openCursor(topicID string, partition int32) cursor {
	end := noEnd
	if s.StopAtEnd {
		end = s.ends.of(topicID, partition)
	}
	return newCursor(s.complete(topicID, partition), end)
}

// replaced reports whether the task's partitions were last read, or were to be read, in an earlier topic of this name.
func (s *source) replaced(topic topicMetadata) bool {
	owned := s.owned(topic)
	replaced := len(owned) > 0 && len(s.starts.Offsets) > 0 && s.starts.TopicID != topic.id()
	for _, partition := range owned {
		_, id := s.storedPosition(partition)
		if id == topic.id() {
			return false
		}
		replaced = replaced || id != ""
	}
	return replaced
}
