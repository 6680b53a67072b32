package snapshot

import (
	"errors"
	"fmt"
	"time"

	"github.com/galestream/gale/dataplane/internal/deadletter"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/internal/wire"
)

// UnsettledTable has the tuples that were held, waited for a retry or were overtaken by the last barrier.
const UnsettledTable = "__unsettled"

// Unsettled is a value in UnsettledTable, and part of a stored format.
type Unsettled struct {
	Source   string   `json:"source"`
	Stream   string   `json:"stream"`
	Fields   []string `json:"fields"`
	Values   []byte   `json:"values"`
	Attempts int      `json:"attempts"`
	Round    uint32   `json:"round,omitempty"`
	// Watermark is the one that the tuple is to meet. If it is nil, that is its task's.
	Watermark *int64 `json:"watermark,omitempty"`
}

// orphanedLetters makes dead letters of the tuples that the checkpoint has for bolts whose state was dropped.
// One worker does it for all, and the next commit both stores the letters and forgets the tuples.
func (s *Snapshotter) orphanedLetters() (letters []deadletter.Letter, err error) {
	if s.checkpoints.coordinator == nil {
		return nil, nil
	}
	for _, shard := range s.epoch.From.Shards {
		if len(shard.Orphans) == 0 {
			continue
		}
		shard.Covers = map[string]manifest.Cover{}
		for _, bolt := range shard.Orphans {
			shard.Covers[bolt] = manifest.Cover{}
		}
		err := shard.Read(0, s.fetch).Each(func(r *segment.Record) error {
			if r.Table != UnsettledTable {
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
			s.epoch.Report(fmt.Errorf("any tuples that were held by %q are lost: %w", shard.Orphans, err))
		} else if err != nil {
			return nil, err
		}
	}
	return letters, nil
}

func orphanedLetter(r *segment.Record) (deadletter.Letter, error) {
	var in Unsettled
	if err := wire.Decode(r.Value, &in); err != nil {
		return deadletter.Letter{}, errors.Join(segment.ErrDamaged, err)
	}
	return deadletter.Letter{Source: in.Source, Round: in.Round, Letter: control.Letter{
		Time: time.Now().UTC(), Stream: in.Stream, Fields: in.Fields, Values: in.Values, To: r.Component, Bolt: r.Component,
		Error: "it had not been delivered when the bolt was removed, or its state dropped", Attempts: in.Attempts,
	}}, nil
}
