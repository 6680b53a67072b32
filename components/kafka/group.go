package kafka

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

const (
	// commitTimeout is short, so that a worker which was suspended after it read the group's offsets does not act on
	// them.
	commitTimeout = 3 * time.Second
	// The offsets of a group without members expire unless they are committed again, so that is done every refreshEvery.
	refreshEvery = time.Minute
)

// offsetCommitter copies to a consumer group the offsets that Gale has stored for a task's partitions.
type offsetCommitter struct {
	*monitor
	done chan struct{}
	// sent is the offsets that the group is known to have reached, and refreshed is when they were committed.
	sent      offsets
	refreshed time.Time
	warned    bool
}

func (k *offsetCommitter) run() error {
	defer close(k.done)
	failures := 0
	every(k.task.Context(), pollEvery, func() {
		err := k.commit(k.task.Context())
		if err == nil {
			failures = 0
			return
		}
		failures++
		if failures > 1 && k.task.Context().Err() == nil {
			k.task.Report(err)
		}
	})
	return nil
}

// close makes the last commit, once the task has been told to stop.
func (k *offsetCommitter) close() error {
	<-k.done
	return k.commit(context.Background())
}

func (k *offsetCommitter) commit(ctx context.Context) error {
	topic := k.last.Load()
	if topic == nil {
		return nil
	}
	complete := k.safeOffsets(topic.topicMetadata)
	now := time.Now()
	if len(complete) == 0 || maps.Equal(complete, k.sent) && now.Sub(k.refreshed) < refreshEvery {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	current, err := committed(ctx, k.admin, k.Group, k.Topic)
	if err != nil {
		return k.cluster.outage(err)
	}
	// After a freeze, the timer of ctx may have yet to fire.
	if time.Since(now) >= commitTimeout {
		return k.cluster.outage(context.DeadlineExceeded)
	}
	var request kadm.Offsets
	for partition, offset := range notBehind(complete, current) {
		request.AddOffset(k.Topic, partition, offset, -1)
	}
	if len(request) > 0 {
		if err := kadm.NewClient(k.admin).CommitAllOffsets(ctx, k.Group, request); err != nil {
			return k.cluster.outage(fmt.Errorf("committing to group %s, which must have no members: %w", k.Group, err))
		}
	}
	k.sent, k.refreshed = complete, now
	return nil
}

// safeOffsets returns the offsets before which a later run needs no record. If the state that those records went into
// would be lost with this process, that is only the offsets at which the run began.
func (k *offsetCommitter) safeOffsets(topic topicMetadata) offsets {
	complete, starts := offsets{}, offsets{}
	for partition := range topic.leaders {
		if k.owns(partition) {
			complete[partition] = k.storedOffset(topic.id(), partition)
			starts[partition] = k.starts.of(topic.id(), partition)
		}
	}
	if k.task.Durable() {
		return complete
	}
	if !k.warned && !maps.Equal(complete, starts) {
		k.warned = true
		k.task.Log().Warn("the group stays behind records that are in state which this run does not keep, so the next run reads them again; use --state-dir to carry on instead", "group", k.Group)
	}
	return starts
}

// notBehind returns the offsets that would not take a group backwards.
func notBehind(complete, current offsets) offsets {
	forward := maps.Clone(complete)
	maps.DeleteFunc(forward, func(partition int32, offset int64) bool { return offset < current[partition] })
	return forward
}
