package kafka

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// offsets has an offset for each of some partitions.
type offsets map[int32]int64

// topicMetadata is a topic as the brokers last described it.
type topicMetadata struct {
	name string
	// uuid changes when the topic is deleted and made again. It is zero on brokers that have none.
	uuid [16]byte
	// leaders has every partition.
	leaders map[int32]int32
}

func (l topicMetadata) id() string { return hex.EncodeToString(l.uuid[:]) }

// describe asks for a topic's metadata. With create, brokers that make topics on demand do so.
func describe(ctx context.Context, client *kgo.Client, topic string, create bool) (topicMetadata, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics, request.AllowAutoTopicCreation = []kmsg.MetadataRequestTopic{{Topic: &topic}}, create
	reply, err := request.RequestWith(ctx, client)
	if err != nil {
		return topicMetadata{}, err
	}
	if len(reply.Topics) != 1 {
		return topicMetadata{}, fmt.Errorf("asked about topic %s, the broker described %d", topic, len(reply.Topics))
	}
	// The user may lack only the ACL to create it.
	if create && reply.Topics[0].ErrorCode == kerr.TopicAuthorizationFailed.Code {
		return describe(ctx, client, topic, false)
	}
	if err := kerr.ErrorForCode(reply.Topics[0].ErrorCode); err != nil {
		return topicMetadata{}, fmt.Errorf("topic %s: %w", topic, err)
	}
	l := topicMetadata{topic, reply.Topics[0].TopicID, map[int32]int32{}}
	for _, p := range reply.Topics[0].Partitions {
		l.leaders[p.Partition] = p.Leader
	}
	return l, nil
}

// The times for which Kafka lists a partition's first offset, and the one after its last.
const (
	logStart = -2
	logEnd   = -1
)

// list asks the leaders of the wanted partitions for logStart or logEnd. With an error it returns those that answered.
func (l topicMetadata) list(ctx context.Context, client *kgo.Client, which int64, wanted func(int32) bool) (found offsets, err error) {
	byLeader := map[int32][]kmsg.ListOffsetsRequestTopicPartition{}
	for partition, leader := range l.leaders {
		if !wanted(partition) {
			continue
		}
		if leader < 0 {
			err = fmt.Errorf("%s has no leader", splitName(l.name, partition))
			continue
		}
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = partition, which
		byLeader[leader] = append(byLeader[leader], p)
	}
	found = offsets{}
	for leader, partitions := range byLeader {
		request := kmsg.NewPtrListOffsetsRequest()
		request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: l.name, Partitions: partitions}}
		reply, failed := request.RequestWith(ctx, client.Broker(int(leader)))
		err = cmp.Or(err, failed)
		if failed != nil {
			continue
		}
		for _, topic := range reply.Topics {
			for _, p := range topic.Partitions {
				if refused := kerr.ErrorForCode(p.ErrorCode); refused != nil {
					err = fmt.Errorf("%s: %w", splitName(l.name, p.Partition), refused)
				} else {
					found[p.Partition] = p.Offset
				}
			}
		}
	}
	return found, err
}

// gap is a range of offsets that holds nothing to read. The client skips one without saying so, which matters when no
// record follows it.
type gap struct {
	from, to int64
	// deleted says that the partition now starts at to.
	deleted bool
}

// gapAt returns the gap that starts at an offset, which is empty if a record or an open transaction is there.
func (l topicMetadata) gapAt(ctx context.Context, client *kgo.Client, partition int32, offset int64) (gap, error) {
	starts, err := l.list(ctx, client, logStart, func(p int32) bool { return p == partition })
	if err != nil || starts[partition] > offset {
		return gap{offset, max(offset, starts[partition]), true}, err
	}
	none := gap{from: offset, to: offset}
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = partition, offset, 1<<20
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel, request.Topics = 1, []kmsg.FetchRequestTopic{{Topic: l.name, TopicID: l.uuid, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	reply, err := request.RequestWith(ctx, client.Broker(int(l.leaders[partition])))
	if err != nil || len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
		return none, err
	}
	options := kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, Offset: offset, IsolationLevel: kgo.ReadCommitted(), Topic: l.name, Partition: partition}
	fetched, next := kgo.ProcessFetchPartition(options, &reply.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	if fetched.Err != nil || len(fetched.Records) > 0 {
		return none, fetched.Err
	}
	return gap{from: offset, to: next}, nil
}

// committed returns a group's offsets in a topic.
func committed(ctx context.Context, client *kgo.Client, group, topic string) (offsets, error) {
	found := offsets{}
	err := retryCoordinator(ctx, func() error {
		reply, err := kadm.NewClient(client).FetchOffsets(ctx, group)
		for partition, o := range reply[topic] {
			err = cmp.Or(err, o.Err)
			if o.At >= 0 {
				found[partition] = o.At
			}
		}
		return err
	})
	if err != nil && !isAny(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("group %s: %w", group, err)
	}
	return found, nil
}
