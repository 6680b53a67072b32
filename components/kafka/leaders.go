package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// offsets has an offset for each of some partitions.
type offsets = map[int32]int64

func keys[V any](byPartition map[int32]V) []int32 { return slices.Sorted(maps.Keys(byPartition)) }

var (
	errNoLeader = errors.New("the partition has no leader")
	errNoAnswer = errors.New("the leader left the partition out of its answer")
)

// answer is what a leader says of one partition.
type answer[T any] struct {
	partition int32
	errorCode int16
	value     T
}

// askLeaders asks the leaders of some partitions, all at once and each for at most pollTimeout, so that one which is
// silent costs only its own. It returns the answers that came, and the error of the first partition that has none.
func askLeaders[T any](ctx context.Context, l topicMetadata, client *kgo.Client, partitions []int32,
	ask func(ctx context.Context, leader *kgo.Broker, partitions []int32) ([]answer[T], error),
) (map[int32]T, error) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	byLeader, found, failed := map[int32][]int32{}, map[int32]T{}, map[int32]error{}
	for _, partition := range partitions {
		if leader := l.leaders[partition]; leader >= 0 {
			byLeader[leader] = append(byLeader[leader], partition)
		} else {
			failed[partition] = errNoLeader
		}
	}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for leader, led := range byLeader {
		asking.Go(func() {
			answers, err := ask(ctx, client.Broker(int(leader)), led)
			mu.Lock()
			defer mu.Unlock()
			for _, partition := range led {
				failed[partition] = cmp.Or(err, errNoAnswer)
			}
			for _, a := range answers {
				failed[a.partition] = kerr.ErrorForCode(a.errorCode)
				if a.errorCode == 0 {
					found[a.partition] = a.value
				}
			}
		})
	}
	asking.Wait()
	for _, partition := range partitions {
		if err := failed[partition]; err != nil {
			return found, fmt.Errorf("%s: %w", splitName(l.name, partition), err)
		}
	}
	return found, nil
}

// The times for which Kafka lists a partition's first offset, and the one after its last.
const (
	logStart = -2
	logEnd   = -1
)

// listing is a kind of offset that leaders list.
type listing struct {
	time      int64
	isolation int8
}

var (
	firstOffsets = listing{time: logStart}
	endOffsets   = listing{time: logEnd}
	// stableOffsets are the ends, or the first offsets of transactions that are open.
	stableOffsets = listing{logEnd, readCommitted}
)

const readCommitted = 1

// list returns offsets in the logs of the leader epochs that l has.
func (l topicMetadata) list(ctx context.Context, client *kgo.Client, which listing, partitions []int32) (offsets, error) {
	return askLeaders(ctx, l, client, partitions, func(ctx context.Context, leader *kgo.Broker, partitions []int32) (answers []answer[int64], err error) {
		topic := kmsg.ListOffsetsRequestTopic{Topic: l.name}
		for _, partition := range partitions {
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.Timestamp, p.CurrentLeaderEpoch = partition, which.time, l.epochs[partition]
			topic.Partitions = append(topic.Partitions, p)
		}
		request := kmsg.NewPtrListOffsetsRequest()
		request.IsolationLevel, request.Topics = which.isolation, []kmsg.ListOffsetsRequestTopic{topic}
		reply, err := request.RequestWith(ctx, leader)
		if err != nil {
			return nil, err
		}
		for _, topic := range reply.Topics {
			for _, p := range topic.Partitions {
				answers = append(answers, answer[int64]{p.Partition, p.ErrorCode, p.Offset})
			}
		}
		return answers, nil
	})
}

// epochEnds returns where the log goes on to an epoch later than the given one, or else where it ends. The offset is
// negative if the leader cannot say.
func (l topicMetadata) epochEnds(ctx context.Context, client *kgo.Client, epochs map[int32]int32) (offsets, error) {
	return askLeaders(ctx, l, client, keys(epochs), func(ctx context.Context, leader *kgo.Broker, partitions []int32) (answers []answer[int64], err error) {
		topic := kmsg.OffsetForLeaderEpochRequestTopic{Topic: l.name}
		for _, partition := range partitions {
			topic.Partitions = append(topic.Partitions,
				kmsg.OffsetForLeaderEpochRequestTopicPartition{Partition: partition, CurrentLeaderEpoch: l.epochs[partition], LeaderEpoch: epochs[partition]})
		}
		request := kmsg.NewPtrOffsetForLeaderEpochRequest()
		request.ReplicaID, request.Topics = -1, []kmsg.OffsetForLeaderEpochRequestTopic{topic}
		reply, err := request.RequestWith(ctx, leader)
		if err != nil {
			return nil, err
		}
		for _, topic := range reply.Topics {
			for _, p := range topic.Partitions {
				answers = append(answers, answer[int64]{p.Partition, p.ErrorCode, p.EndOffset})
			}
		}
		return answers, nil
	})
}

// producerState is the state of a producer that writes transactions to one partition.
type producerState struct {
	epoch int32
	// openAt is the first offset of its open transaction. With none it is negative, and sequence is its last record's.
	openAt   int64
	sequence int32
}

// producerStates has them by producer id.
type producerStates = map[int64]producerState

// transactions needs Kafka 2.8.
func (l topicMetadata) transactions(ctx context.Context, client *kgo.Client, partitions []int32) (map[int32]producerStates, error) {
	return askLeaders(ctx, l, client, partitions, func(ctx context.Context, leader *kgo.Broker, partitions []int32) (answers []answer[producerStates], err error) {
		request := kmsg.NewPtrDescribeProducersRequest()
		request.Topics = []kmsg.DescribeProducersRequestTopic{{Topic: l.name, Partitions: partitions}}
		reply, err := request.RequestWith(ctx, leader)
		if err != nil {
			return nil, err
		}
		for _, topic := range reply.Topics {
			for _, p := range topic.Partitions {
				answers = append(answers, answer[producerStates]{p.Partition, p.ErrorCode, transactional(p.ActiveProducers)})
			}
		}
		return answers, nil
	})
}

func transactional(producers []kmsg.DescribeProducersResponseTopicPartitionActiveProducer) producerStates {
	states := producerStates{}
	for _, p := range producers {
		if p.CurrentTxnStartOffset >= 0 {
			states[p.ProducerID] = producerState{epoch: p.ProducerEpoch, openAt: p.CurrentTxnStartOffset}
		} else if p.CoordinatorEpoch >= 0 {
			states[p.ProducerID] = producerState{p.ProducerEpoch, -1, p.LastSequence}
		}
	}
	return states
}

// skipGap moves a cursor over the offsets ahead of it that hold nothing to emit. The client skips those without saying
// so, which matters when no record follows them.
func (l topicMetadata) skipGap(ctx context.Context, client *kgo.Client, partition int32, c *cursor) error {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.CurrentLeaderEpoch, p.PartitionMaxBytes = partition, c.next, l.epochs[partition], 1<<20
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: l.name, TopicID: l.uuid, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	options := kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, Offset: c.next, Topic: l.name, Partition: partition}
	// Looking into the transactions that were open at the end saves waiting for them.
	if c.next < c.end.first() {
		request.IsolationLevel, options.IsolationLevel = readCommitted, kgo.ReadCommitted()
	}
	reply, err := request.RequestWith(ctx, client.Broker(int(l.leaders[partition])))
	if err != nil || len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
		return err
	}
	fetched, next := kgo.ProcessFetchPartition(options, &reply.Topics[0].Partitions[0], client.OptValue(kgo.WithDecompressor).(kgo.Decompressor), nil)
	for _, record := range fetched.Records {
		ahead := *c
		if ahead.pass(record) {
			return nil
		}
		*c = ahead
	}
	if fetched.Err == nil {
		c.skipTo(next, l.epochs[partition])
	}
	return fetched.Err
}
