package kafka

import (
	"context"
	"encoding/hex"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// topicMetadata is a topic as the brokers last described it.
type topicMetadata struct {
	name string
	// uuid changes when the topic is deleted and made again. It is zero on brokers that have none.
	uuid [16]byte
	// leaders and their epochs have every partition. One without a leader has a negative id.
	leaders, epochs map[int32]int32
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
	l := topicMetadata{topic, reply.Topics[0].TopicID, map[int32]int32{}, map[int32]int32{}}
	for _, p := range reply.Topics[0].Partitions {
		l.leaders[p.Partition], l.epochs[p.Partition] = p.Leader, p.LeaderEpoch
	}
	return l, nil
}
