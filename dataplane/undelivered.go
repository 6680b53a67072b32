package dataplane

import (
	"errors"
	"fmt"
	"time"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/internal/wire"
)

// undelivered counts what a task leaves in the checkpoint that it is being captured for.
func (t *boltTask) undelivered() *manifest.Undelivered {
	return &manifest.Undelivered{Held: t.unsettled.Len(), Unpublished: t.sink.unpublishedRecords()}
}

// orphanedLetters makes dead letters of the tuples that the checkpoint has for bolts whose state was dropped.
// One worker does it for all, and the next commit both stores the letters and forgets the tuples.
func (k *keeper) orphanedLetters() (letters []letter, err error) {
	if k.run.local[0].Load() == nil {
		return nil, nil
	}
	for _, shard := range k.from.Shards {
		if len(shard.Orphans) == 0 {
			continue
		}
		shard.Covers = map[string]manifest.Cover{}
		for _, bolt := range shard.Orphans {
			shard.Covers[bolt] = manifest.Cover{}
		}
		err := shard.Read(0, k.fetch).Each(func(r *segment.Record) error {
			if r.Table != unsettledTable {
				return nil
			}
			l, err := orphanedLetter(r)
			if err == nil {
				letters = append(letters, l)
			}
			return err
		})
		// Dropping state is also the way to go on without a part that is lost.
		if errors.Is(err, control.ErrLost) || errors.Is(err, segment.ErrDamaged) {
			k.run.report(fmt.Errorf("any tuples that were held by %q are lost: %w", shard.Orphans, err))
		} else if err != nil {
			return nil, err
		}
	}
	return letters, nil
}

func orphanedLetter(r *segment.Record) (letter, error) {
	var in storedInput
	if err := wire.Decode(r.Value, &in); err != nil {
		return letter{}, errors.Join(segment.ErrDamaged, err)
	}
	return letter{control.Letter{
		Time: time.Now().UTC(), Stream: in.Stream, Fields: in.Fields, Values: in.Values, To: r.Component, Bolt: r.Component,
		Error: "it had not been delivered when the bolt was removed, or its state dropped", Attempts: in.Attempts,
	}, in.Source, in.Round}, nil
}
