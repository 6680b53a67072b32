package kafka

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// transactionTimeout is when the brokers abort a transaction whose writer has no successor. It is the Java client's.
const transactionTimeout = time.Minute

// transactionTime is how old a transaction may be to take another step. A worker that knows only offsetFormat would
// repeat the published part of a batch, so such a batch is split as late as the timeout allows.
func (b batchID) transactionTime() time.Duration {
	if b.format == offsetFormat {
		return transactionTimeout - 3*requestTimeout
	}
	return 5 * time.Second
}

// transactor is the transactional producer for one task index in a run. Its id also names the marker's group.
//
// After an error, call fail. The next client fences the last, as it does a crashed or suspended writer: the broker
// then aborts or completes the open transaction, so that the marker is accurate.
type transactor struct {
	producer
	id string
	// A marker is written with the producer id and epoch that read it, so the write fails if another writer has come between.
	producerID int64
	epoch      int16
	// marker is the last that was read or committed. It is zero if the brokers may have had a later one since.
	marker marker
	// series is the marker's, for any goroutine to read.
	series atomic.Pointer[string]
}

func newTransactor(id string, to *destination) *transactor {
	versions := kversion.Stable()
	// From version 5 on, these depend on a feature of the cluster, and change the epoch.
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 3)
	versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), 4)
	options := []kgo.Opt{kgo.TransactionalID(id), kgo.TransactionTimeout(transactionTimeout), kgo.MaxVersions(versions)}
	return &transactor{producer: producer{to: to, options: options}, id: id}
}

// open fences other writers and reads the marker, unless the transactor is connected.
func (t *transactor) open(ctx context.Context) error {
	if t.client != nil {
		return nil
	}
	if err := t.connect(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := retryCoordinator(ctx, func() (err error) {
		t.producerID, t.epoch, err = t.client.ProducerID(ctx)
		return err
	})
	if err != nil {
		return fmt.Errorf("transactional id %s: %w", t.id, err)
	}
	var found marker
	err = retryCoordinator(ctx, func() (err error) {
		found, err = t.fetchMarker(ctx)
		return err
	})
	if err != nil {
		return fmt.Errorf("group %s: %w", t.id, err)
	}
	t.marker = found.recovered(t.marker, rand.Text()[:12])
	t.series.Store(new(t.marker.Series))
	return nil
}

// isFenced reports whether another writer has taken the id. Besides a successor, that can be a task which publishes
// this one's restored batches after a rescale, so it is no outage unless it happens again.
func isFenced(err error) bool { return isAny(err, kerr.ProducerFenced, kerr.InvalidProducerEpoch) }

// fail disconnects. A writer that has been fenced may have a successor, so its marker must not replace a lost one.
func (t *transactor) fail(cause error) {
	if isFenced(cause) {
		t.marker = marker{}
	}
	t.disconnect()
}

// fetchMarker returns an error while a transaction that has one is ending. It has to name the partition: asked for all
// of a group's offsets, a broker says nothing of a first one that is still pending.
func (t *transactor) fetchMarker(ctx context.Context) (marker, error) {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group, request.RequireStable = t.id, true
	request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: t.to.topic, Partitions: []int32{0}}}
	reply, err := request.RequestWith(ctx, t.client)
	if err != nil {
		return marker{}, err
	}
	if err := kerr.ErrorForCode(reply.ErrorCode); errors.Is(err, kerr.GroupIDNotFound) {
		return marker{offset: -1}, nil
	} else if err != nil {
		return marker{}, err
	}
	if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
		return marker{}, fmt.Errorf("the broker's answer to one offset covers %d topics", len(reply.Topics))
	}
	found := reply.Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(found.ErrorCode); err != nil || found.Metadata == nil {
		return marker{offset: found.Offset}, err
	}
	return parseMarker(found.Offset, *found.Metadata)
}

// commit ends a transaction that has records, with a marker.
func (t *transactor) commit(ctx context.Context, m marker) error {
	return t.commitWith(ctx, m, func(ctx context.Context) error { return t.client.EndTransaction(ctx, kgo.TryCommit) })
}

// commitMarker commits a marker alone. The client would not end a transaction that has no record.
func (t *transactor) commitMarker(ctx context.Context, m marker) error {
	return t.commitWith(ctx, m, func(ctx context.Context) error {
		request := kmsg.NewPtrEndTxnRequest()
		request.TransactionalID, request.Commit = t.id, true
		request.ProducerID, request.ProducerEpoch = t.producerID, t.epoch
		return retryCoordinator(ctx, func() error {
			reply, err := request.RequestWith(ctx, t.client)
			if err != nil {
				return err
			}
			return kerr.ErrorForCode(reply.ErrorCode)
		})
	})
}

func (t *transactor) commitWith(ctx context.Context, m marker, end func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := retryCoordinator(ctx, func() error { return t.writeMarker(ctx, m) }); err != nil {
		return fmt.Errorf("group %s: %w", t.id, err)
	}
	if m != t.marker {
		t.marker = marker{}
	}
	if err := end(ctx); err != nil {
		return err
	}
	t.marker = m
	return nil
}

func (t *transactor) writeMarker(ctx context.Context, m marker) error {
	add := kmsg.NewPtrAddOffsetsToTxnRequest()
	add.TransactionalID, add.Group = t.id, t.id
	add.ProducerID, add.ProducerEpoch = t.producerID, t.epoch
	added, err := add.RequestWith(ctx, t.client)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(added.ErrorCode); err != nil {
		return err
	}
	offset := kmsg.NewTxnOffsetCommitRequestTopicPartition()
	offset.Offset, offset.Metadata = m.offset, m.metadata()
	commit := kmsg.NewPtrTxnOffsetCommitRequest()
	commit.TransactionalID, commit.Group = t.id, t.id
	commit.ProducerID, commit.ProducerEpoch = t.producerID, t.epoch
	commit.Topics = []kmsg.TxnOffsetCommitRequestTopic{{Topic: t.to.topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{offset}}}
	reply, err := commit.RequestWith(ctx, t.client)
	if err != nil {
		return err
	}
	if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
		return fmt.Errorf("the broker's answer to one offset covers %d topics", len(reply.Topics))
	}
	return kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode)
}
