package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// check is how to find a place in the log of a partition's present leader.
type check int

const (
	// intact means that the log has all that the place covers, as far as anyone can tell.
	intact check = iota
	// byEpoch means that the log has what the place covers up to the end of the place's epoch.
	byEpoch
	// byLeader is for a place that is past the end and has no epoch. The tail was cut, most likely by the last election.
	byLeader
	// foreign is for a group's offset that was never in this log.
	foreign
	// ahead is for a place of a later epoch than the leader's, which may not know yet that it has been replaced.
	ahead
)

// checkFor decides that from the leader's epoch and end offset.
func (l topicMetadata) checkFor(partition int32, p place, end int64) check {
	epoch := l.epochs[partition]
	switch {
	case p.Offset <= 0:
		return intact
	case p.Epoch != noEpoch && p.Epoch < epoch:
		return byEpoch
	case p.Epoch > epoch && epoch != noEpoch && !p.FromGroup && l.uuid != [16]byte{}:
		return ahead
	case p.Offset <= end:
		return intact
	case p.FromGroup:
		return foreign
	case p.Epoch != noEpoch && p.Epoch == epoch:
		return byEpoch
	}
	return byLeader
}

// pastTheEnd lists the partitions whose leaders say that a group's offset is foreign.
func (l topicMetadata) pastTheEnd(ctx context.Context, client *kgo.Client, group places) []int32 {
	ends, _ := l.list(ctx, client, endOffsets, keys(group)) // The monitor looks into the rest.
	return slices.DeleteFunc(keys(ends), func(partition int32) bool { return l.checkFor(partition, group[partition], ends[partition]) != foreign })
}

// location is a place in the log of the present leader, and how it was found.
type location struct {
	place
	by check
}

// locate finds places in the logs as they are now, whose tails may have been cut. It leaves out the partitions that
// are not in ends, which must have been listed after the places were taken. With an error it returns the others.
func (l topicMetadata) locate(ctx context.Context, client *kgo.Client, wanted places, ends offsets) (found map[int32]location, err error) {
	checks, epochs := map[int32]check{}, map[int32]int32{}
	for partition, p := range wanted {
		end, listed := ends[partition]
		if !listed {
			continue
		}
		checks[partition] = l.checkFor(partition, p, end)
		if checks[partition] == byEpoch {
			epochs[partition] = p.Epoch
		} else if checks[partition] == byLeader && l.epochs[partition] > 0 {
			epochs[partition] = l.epochs[partition] - 1
		}
	}
	cuts, err := l.epochEnds(ctx, client, epochs)
	found = map[int32]location{}
	for partition, by := range checks {
		p := wanted[partition]
		cut, answered := cuts[partition]
		switch _, asked := epochs[partition]; {
		case by == ahead:
			err = cmp.Or(err, fmt.Errorf("%s was read in leader epoch %d, but its leader is in epoch %d; if Kafka was restored from a backup, submit the topology afresh",
				splitName(l.name, partition), p.Epoch, l.epochs[partition]))
			continue
		case asked && !answered:
			continue
		case asked && cut < 0:
			p = p.until(ends[partition])
		case asked:
			p = p.until(cut)
		case by != intact:
			p = p.until(logStart)
		}
		found[partition] = location{place{Offset: p.Offset, Epoch: l.epochs[partition], Open: p.Open}, by}
	}
	l.leaveOutOpen(ctx, client, wanted, found)
	return found, err
}

// leaveOutOpen moves the transactions that have stayed open since a partition had no leader to after its place.
func (l topicMetadata) leaveOutOpen(ctx context.Context, client *kgo.Client, wanted places, found map[int32]location) {
	var returned []int32
	for partition := range found {
		if wanted[partition].Offset == epochEnd {
			returned = append(returned, partition)
		}
	}
	open, _ := l.transactions(ctx, client, returned) // Not all brokers describe them.
	for partition, states := range open {
		found[partition] = location{found[partition].without(states), found[partition].by}
	}
}
