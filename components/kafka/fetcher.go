package kafka

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// fetchBytes bounds one fetch from one broker, and maxFetches those that are under way or wait to be taken.
	fetchBytes = 8 << 20
	maxFetches = 16
	// maxBatchBytes is what one compressed batch may grow to.
	maxBatchBytes = 256 << 20
	// maxReplyBytes is the most that the client allows. A broker sends the first batch whole, whatever its size.
	maxReplyBytes = 1 << 30
)

var readLimits = []kgo.Opt{kgo.MaxDecompressBatchBytes(maxBatchBytes), kgo.BrokerMaxReadBytes(maxReplyBytes)}

// fetcher fetches partitions of one topic, a little ahead of Next. It gives a partition up at its first error, which
// is then the last that it delivers of it. It never chooses an offset itself.
type fetcher struct {
	client  *kgo.Client
	topic   topicMetadata
	fetches chan []kgo.FetchPartition
	stop    context.CancelFunc
}

func startFetcher(s *source, topic topicMetadata) (*fetcher, error) {
	// The markers of transactions are kept because they move the offset.
	client, err := s.cluster.client(append([]kgo.Opt{
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.ConsumeResetOffset(kgo.NoResetOffset()), kgo.WithHooks(s.throttle),
		kgo.FetchMaxBytes(fetchBytes), kgo.MaxConcurrentFetches(maxFetches), kgo.FetchMaxWait(pollEvery / 2),
	}, readLimits...)...)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(s.task.Context())
	f := &fetcher{client, topic, make(chan []kgo.FetchPartition, 1), stop}
	s.task.Go(func() error {
		defer client.Close()
		for poll := f.poll(ctx); ctx.Err() == nil; poll = f.poll(ctx) {
			select {
			case f.fetches <- poll:
				s.task.Wake()
			case <-ctx.Done():
			}
		}
		return nil
	})
	return f, nil
}

// add starts on partitions. With their epochs, the client notices if a tail is cut.
func (f *fetcher) add(from map[int32]kgo.Offset) {
	f.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{f.topic.name: from})
}

func (f *fetcher) pause(partition int32) {
	f.client.PauseFetchPartitions(map[string][]int32{f.topic.name: {partition}})
}

func (f *fetcher) resume(partition int32) {
	f.client.ResumeFetchPartitions(map[string][]int32{f.topic.name: {partition}})
}

func (f *fetcher) poll(ctx context.Context) (poll []kgo.FetchPartition) {
	fetches := f.client.PollFetches(ctx)
	failed := map[int32]kgo.FetchPartition{}
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if p.Err != nil {
			failed[p.Partition] = p.FetchPartition
		}
	})
	fetches.EachTopic(func(t kgo.FetchTopic) {
		if t.TopicID != f.topic.uuid && t.TopicID != [16]byte{} {
			return // The topic was made again, which the monitor is about to find.
		}
		for _, p := range t.Partitions {
			// The client may put the records that follow a cut before the error that tells of it.
			if _, bad := failed[p.Partition]; !bad {
				poll = append(poll, p)
			}
		}
	})
	f.client.RemoveConsumePartitions(map[string][]int32{f.topic.name: keys(failed)})
	return slices.AppendSeq(poll, maps.Values(failed))
}
