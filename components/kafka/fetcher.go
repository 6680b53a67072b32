package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// fetchBytes bounds one fetch from one broker, and maxFetches those that are under way or wait to be taken.
	fetchBytes = 8 << 20
	maxFetches = 16
	// maxBatchBytes is what one compressed batch may grow to.
	maxBatchBytes = 256 << 20
)

// fetcher fetches a fixed set of partitions, a little ahead of Next.
type fetcher struct {
	client  *kgo.Client
	fetches chan []kgo.FetchPartition
	stop    context.CancelFunc
}

func startFetcher(s *source, from offsets) (*fetcher, error) {
	partitions := map[int32]kgo.Offset{}
	for partition, offset := range from {
		partitions[partition] = kgo.NewOffset().At(offset)
	}
	// The markers of transactions are kept because they move the offset.
	client, err := s.cluster.client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{s.Topic: partitions}),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.FetchMaxBytes(fetchBytes), kgo.MaxConcurrentFetches(maxFetches), kgo.FetchMaxWait(pollEvery/2), kgo.MaxDecompressBatchBytes(maxBatchBytes))
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(s.task.Context())
	f := &fetcher{client, make(chan []kgo.FetchPartition, 1), stop}
	s.task.Go(func() error {
		defer client.Close()
		for ctx.Err() == nil {
			var poll []kgo.FetchPartition
			client.PollFetches(ctx).EachPartition(func(p kgo.FetchTopicPartition) { poll = append(poll, p.FetchPartition) })
			if ctx.Err() != nil {
				break
			}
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
