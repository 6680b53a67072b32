package manifest

import (
	"fmt"
	"maps"
	"slices"
)

// Undelivered counts the records that a checkpoint has for a bolt, and that their sources will not give again.
// It is part of a stored format.
type Undelivered struct {
	// Held were held by the bolt, queued for it or waiting for a retry. The checkpoint has them as tuples.
	Held int `json:"held,omitempty"`
	// Unpublished are in batches of a Committer, which may have published some since the barrier.
	Unpublished int `json:"unpublished,omitempty"`
}

// Records is the number of both kinds.
func (u Undelivered) Records() int { return u.Held + u.Unpublished }

// Plus returns the sum. Either may be nil.
func (u *Undelivered) Plus(o *Undelivered) *Undelivered {
	var sum Undelivered
	for _, part := range []*Undelivered{u, o} {
		if part != nil {
			sum.Held += part.Held
			sum.Unpublished += part.Unpublished
		}
	}
	return &sum
}

// Undelivered has an entry for each bolt that is known to have any in the checkpoint, which may be nil.
func (c *Checkpoint) Undelivered() map[string]Undelivered {
	all := map[string]Undelivered{}
	for i := 0; c != nil && i < len(c.Shards); i++ {
		for bolt, cover := range c.Shards[i].Covers {
			if sum := cover.Undelivered.Plus(new(all[bolt])); sum.Records() > 0 {
				all[bolt] = *sum
			}
		}
	}
	return all
}

// AllPublished reports whether a bolt is known to have published every batch that the checkpoint has for it.
func (c *Checkpoint) AllPublished(bolt string) bool {
	return c != nil && !slices.ContainsFunc(c.Shards, func(s Shard) bool {
		cover, ok := s.Covers[bolt]
		return ok && (cover.Undelivered == nil || cover.Undelivered.Unpublished > 0)
	})
}

// Drained returns the checkpoint with no undelivered records, for workers that went on to finish all that was pending.
func (c *Checkpoint) Drained() *Checkpoint { return c.withUndelivered(new(Undelivered)) }

// Uncounted returns the checkpoint without its counts of undelivered records, which mean nothing while its workers go on
// running.
func (c *Checkpoint) Uncounted() *Checkpoint { return c.withUndelivered(nil) }

func (c *Checkpoint) withUndelivered(u *Undelivered) *Checkpoint {
	if c == nil {
		return nil
	}
	next := *c
	next.Shards = slices.Clone(c.Shards)
	for i, shard := range next.Shards {
		covers := maps.Clone(shard.Covers)
		for bolt, cover := range covers {
			cover.Undelivered = u
			covers[bolt] = cover
		}
		next.Shards[i].Covers = covers
	}
	return &next
}

// errUndelivered refuses a new version in which a bolt cannot take over its records.
func errUndelivered(bolt string, u Undelivered, why string) error {
	remedy := "make them dead letters"
	if u.Unpublished > 0 {
		remedy = "give them up"
	}
	return fmt.Errorf("%s has yet to deliver %d of the records that the topology accepted, but %s; fix it under the same id and type, or %s with --drop-state %[1]s", bolt, u.Records(), why, remedy)
}

// orphans returns the shard's Orphans once some of its components are gone.
func (s Shard) orphans(isGoneBolt func(id string) bool) []string {
	orphans := slices.Clone(s.Orphans)
	for _, id := range slices.Sorted(maps.Keys(s.Covers)) {
		if u := s.Covers[id].Undelivered; isGoneBolt(id) && (u == nil || u.Held > 0) {
			orphans = append(orphans, id)
		}
	}
	return orphans
}
