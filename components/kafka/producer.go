package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/topology"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// producer is a client that writes to a destination.
type producer struct {
	to      *destination
	options []kgo.Opt
	// id is its transactional id, if it has one.
	id string
	// client is nil until it is needed. batchBytes is the limit that it was made with.
	client     *kgo.Client
	batchBytes int
}

// connect makes sure that there is a client, and returns the limits that it keeps to.
func (p *producer) connect() (l *limits, err error) {
	l = p.to.limits.Load()
	if p.client != nil && p.batchBytes == l.batchBytes {
		return l, nil
	}
	p.disconnect()
	p.batchBytes = l.batchBytes
	p.client, err = p.to.client(append([]kgo.Opt{
		kgo.DefaultProduceTopic(p.to.topic), kgo.ProducerBatchMaxBytes(int32(l.batchBytes)), kgo.MaxBufferedRecords(fullStep/recordOverhead + 1),
	}, p.options...)...)
	return l, err
}

// disconnect closes the client, and discards the records that it still holds.
func (p *producer) disconnect() {
	if p.client != nil {
		p.client.Close()
		p.client = nil
	}
}

// send writes the rest of a batch, with a timeout for each step. After a refusal, the next call gets further.
func (p *producer) send(ctx context.Context, l *limits, batch *sink.Batch[message], timeout time.Duration) error {
	learned, err := sendInSteps(batch, l, func(step []message) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return p.produce(ctx, step)
	})
	if learned != nil {
		p.to.limits.Store(learned)
	}
	return err
}

// produce waits for the outcome of each message, and returns the first failure.
func (p *producer) produce(ctx context.Context, messages []message) error {
	// First wait for the records that an earlier call timed out on, or a refusal of those would be blamed on these.
	if err := p.client.Flush(ctx); err != nil {
		return err
	}
	outcomes := make(chan error, len(messages))
	promise := func(_ *kgo.Record, err error) { outcomes <- err }
	records := make([]kgo.Record, len(messages))
	for i, m := range messages {
		records[i].Key, records[i].Value = m.key, m.value
		p.client.Produce(ctx, &records[i], promise)
	}
	if err := p.client.Flush(ctx); err != nil {
		return err
	}
	for range messages {
		select {
		case err := <-outcomes:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// transactionTimeout is when the brokers abort a transaction whose writer has no successor.
const transactionTimeout = 2 * time.Minute

// transactionalProducer returns the producer for one task index in a run. Its id also names a consumer group. That
// group's offset in the topic's first partition is the marker: the number of the last checkpoint that was written.
func transactionalProducer(id string, to *destination) producer {
	// From version 5 on, the meaning of this request depends on a feature of the cluster.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 3)
	return producer{to: to, id: id, options: []kgo.Opt{kgo.TransactionalID(id), kgo.TransactionTimeout(transactionTimeout), kgo.MaxVersions(versions)}}
}

// publish writes a batch and the marker in one transaction, unless the marker says that this has been done.
//
// After an error the client is closed. The next client fences it, as it does a crashed or suspended writer: the broker
// then aborts or completes the open transaction, so that the marker is accurate.
func (p *producer) publish(ctx context.Context, stored topology.Batch, batch *loaded) (err error) {
	defer func() {
		if err != nil {
			p.disconnect()
		}
	}()
	l, err := p.connect()
	if err != nil {
		return err
	}
	producerEpoch, marker, err := p.readMarker(ctx)
	if err != nil || marker >= int64(stored.Checkpoint) {
		return err
	}
	if err := p.client.BeginTransaction(); err != nil {
		return err
	}
	batch.Done = 0
	if err := p.send(ctx, l, &batch.Batch, requestTimeout); err != nil {
		return err
	}
	if len(batch.Failed) > 0 {
		if err := stored.Refuse(ctx, batch.Refusals(batch.tuples)); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// The client ends no transaction that has no record, so a marker alone would stay open.
	if len(batch.Failed) < len(batch.Records) {
		if err := retryCoordinator(ctx, func() error { return p.writeMarker(ctx, producerEpoch, stored.Checkpoint) }); err != nil {
			return fmt.Errorf("group %s: %w", p.id, err)
		}
	}
	return p.client.EndTransaction(ctx, kgo.TryCommit)
}

// producerEpoch is a producer's id and epoch. A marker is written with the pair that read the last one, so the write
// fails if another writer has come between.
type producerEpoch struct {
	id    int64
	epoch int16
}

func (p *producer) readMarker(ctx context.Context) (in producerEpoch, marker int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err = retryCoordinator(ctx, func() (err error) {
		in.id, in.epoch, err = p.client.ProducerID(ctx)
		return err
	})
	if err != nil {
		return in, 0, fmt.Errorf("transactional id %s: %w", p.id, err)
	}
	err = retryCoordinator(ctx, func() (err error) {
		marker, err = p.fetchMarker(ctx)
		return err
	})
	if err != nil {
		return in, 0, fmt.Errorf("group %s: %w", p.id, err)
	}
	return in, marker, nil
}

// fetchMarker returns -1 if there is none, and an error while a transaction that has one is ending. It has to name
// the partition: asked for all of a group's offsets, a broker says nothing of a first one that is still pending.
func (p *producer) fetchMarker(ctx context.Context) (int64, error) {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group, request.RequireStable = p.id, true
	request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: p.to.topic, Partitions: []int32{0}}}
	reply, err := request.RequestWith(ctx, p.client)
	if err != nil {
		return 0, err
	}
	if err := kerr.ErrorForCode(reply.ErrorCode); errors.Is(err, kerr.GroupIDNotFound) {
		return -1, nil
	} else if err != nil {
		return 0, err
	}
	if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
		return 0, fmt.Errorf("the broker's answer to one offset covers %d topics", len(reply.Topics))
	}
	found := reply.Topics[0].Partitions[0]
	return found.Offset, kerr.ErrorForCode(found.ErrorCode)
}

func (p *producer) writeMarker(ctx context.Context, in producerEpoch, checkpoint uint64) error {
	add := kmsg.NewPtrAddOffsetsToTxnRequest()
	add.TransactionalID, add.Group = p.id, p.id
	add.ProducerID, add.ProducerEpoch = in.id, in.epoch
	added, err := add.RequestWith(ctx, p.client)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(added.ErrorCode); err != nil {
		return err
	}
	marker := kmsg.NewTxnOffsetCommitRequestTopicPartition()
	marker.Offset = int64(checkpoint)
	commit := kmsg.NewPtrTxnOffsetCommitRequest()
	commit.TransactionalID, commit.Group = p.id, p.id
	commit.ProducerID, commit.ProducerEpoch = in.id, in.epoch
	commit.Topics = []kmsg.TxnOffsetCommitRequestTopic{{Topic: p.to.topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{marker}}}
	reply, err := commit.RequestWith(ctx, p.client)
	if err != nil {
		return err
	}
	if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
		return fmt.Errorf("the broker's answer to one offset covers %d topics", len(reply.Topics))
	}
	return kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode)
}
