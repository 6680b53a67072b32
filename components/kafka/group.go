package kafka

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// commitTimeout is short, so that a worker which was suspended after it read the group's offsets does not act on
	// them.
	commitTimeout = 3 * time.Second
	// The offsets of a group without members expire unless they are committed again, so that is done every refreshEvery.
	refreshEvery = time.Minute
	// metadataPrefix begins the metadata of a group's offset if a place follows, and gives its version.
	// maxMetadata is the default of offset.metadata.max.bytes.
	metadataPrefix = "gale v2 "
	maxMetadata    = 4096
)

// offsetCommitter copies to a consumer group the offsets that Gale has stored for a task's partitions.
type offsetCommitter struct {
	*monitor
	done chan struct{}
	// sent is the places that the group is known to have reached, and refreshed is when they were committed.
	sent      places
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
	complete := k.safePlaces(topic.topicMetadata)
	now := time.Now()
	if len(complete) == 0 || reflect.DeepEqual(complete, k.sent) && now.Sub(k.refreshed) < refreshEvery {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	forward, settled, err := k.forward(ctx, topic.id(), complete)
	if err != nil {
		return k.cluster.outage(err)
	}
	// After a freeze, the timer of ctx may have yet to fire.
	if time.Since(now) >= commitTimeout {
		return k.cluster.outage(context.DeadlineExceeded)
	}
	var request kadm.Offsets
	for partition, p := range forward {
		request.Add(kadm.Offset{Topic: k.Topic, Partition: partition, At: p.first(), LeaderEpoch: p.Epoch, Metadata: metadataOf(p)})
	}
	if len(request) > 0 {
		if err := kadm.NewClient(k.admin).CommitAllOffsets(ctx, k.Group, request); err != nil {
			return k.cluster.outage(fmt.Errorf("committing to group %s, which must have no members: %w", k.Group, err))
		}
	}
	if settled {
		k.sent, k.refreshed = complete, now
	}
	return nil
}

// safePlaces returns the places before which a later run needs no record. If the state that those records went into
// would be lost with this process, that is only the places at which the run began.
func (k *offsetCommitter) safePlaces(topic topicMetadata) places {
	complete, starts := places{}, places{}
	advanced := false
	for _, partition := range k.owned(topic) {
		complete[partition], starts[partition] = k.complete(topic.id(), partition), k.starts.of(topic.id(), partition)
		advanced = advanced || complete[partition].Offset > starts[partition].Offset
	}
	if !k.task.Durable() {
		if advanced && !k.warned {
			k.warned = true
			k.task.Log().Warn("the group stays behind records that are in state which this run does not keep, so the next run reads them again; use --state-dir to carry on instead", "group", k.Group)
		}
		complete = starts
	}
	maps.DeleteFunc(complete, func(_ int32, p place) bool { return p.pending() })
	return complete
}

// forward returns the places that would not take the group backwards. The group counts as being only as far as the
// log still reaches, so that an offset in a tail which was cut, or past the end, does not hold it for ever. Unless
// the answer is settled, it is worth asking again.
func (k *offsetCommitter) forward(ctx context.Context, topicID string, complete places) (forward places, settled bool, err error) {
	group, err := committed(ctx, k.admin, k.Group, k.Topic)
	if err != nil {
		return nil, false, err
	}
	topic, err := describe(ctx, k.admin, k.Topic, false)
	if err != nil || topic.id() != topicID {
		// A group's offsets go by the topic's name, and these are not the new topic's.
		return nil, false, err
	}
	maps.DeleteFunc(group, func(partition int32, p place) bool {
		own, owned := complete[partition]
		return !owned || !own.behind(p)
	})
	// A group whose place cannot be located stays there. The monitor reports why.
	ends, _ := topic.list(ctx, k.admin, endOffsets, keys(group))
	located, _ := topic.locate(ctx, k.admin, group, ends)
	for partition, l := range located {
		group[partition] = l.place
	}
	forward = maps.Clone(complete)
	maps.DeleteFunc(forward, func(partition int32, p place) bool { return p.behind(group[partition]) })
	return forward, len(located) == len(group), nil
}

func (p place) behind(q place) bool {
	return cmp.Or(cmp.Compare(p.first(), q.first()), cmp.Compare(p.Offset, q.Offset)) < 0
}

// metadataOf keeps what an offset cannot say. Without it, a later run repeats what follows the first open transaction.
func metadataOf(p place) string {
	text := metadataPrefix + p.until(p.Offset).encode()
	if len(p.Open) == 0 || len(text) > maxMetadata {
		return ""
	}
	return text
}

// committed returns a group's places in a topic.
func committed(ctx context.Context, client *kgo.Client, group, topic string) (places, error) {
	found := places{}
	err := retryCoordinator(ctx, func() error {
		reply, err := kadm.NewClient(client).FetchOffsets(ctx, group)
		for partition, o := range reply[topic] {
			err = cmp.Or(err, o.Err)
			if o.At >= 0 {
				found[partition] = placeOf(o.Offset)
			}
		}
		return err
	})
	if err != nil && !isAny(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("group %s: %w", group, err)
	}
	return found, nil
}

func placeOf(o kadm.Offset) place {
	// The highest offset would be taken for epochEnd.
	p := place{Offset: min(o.At, epochEnd-1)}
	if encoded, ours := strings.CutPrefix(o.Metadata, metadataPrefix); ours {
		p = refine(p.Offset, encoded)
	}
	p.Epoch, p.FromGroup = max(o.LeaderEpoch, noEpoch), true
	return p
}
