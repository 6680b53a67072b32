package dataplane

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/topology"
)

// refuse implements topology.Batch.Refuse. The letters cannot wait for the next checkpoint, since by then the sink
// has marked the batch as published, and would not find them again after a crash.
func (s *sink) refuse(ctx context.Context, batch topology.Batch, refusals []topology.Refusal) error {
	t, r := s.task, s.task.executor.run
	refusals = slices.Clone(refusals)
	slices.SortStableFunc(refusals, func(a, b topology.Refusal) int { return cmp.Compare(a.Source, b.Source) })
	var letters []control.Letter
	size, digest := 0, sha256.New()
	_, _ = fmt.Fprintln(digest, batch.Run, t.Component(), batch.Shard, batch.Checkpoint) // a hash takes every write
	for i, refusal := range refusals {
		tuple, err := topology.Unpack(refusal.Fields, refusal.Packed)
		if err != nil {
			return topology.Fatal(fmt.Errorf("cannot store a refused record: %w", err))
		}
		if r.spec.Config.OnFailure == topology.Halt {
			return halt(host.Tuple(tuple).Input(), 1, message(refusal.Cause))
		}
		l := control.Letter{
			Time: time.Now().UTC(), Stream: refusal.Stream, Fields: refusal.Fields, Values: []byte(refusal.Packed),
			To: t.Component(), Index: batch.Shard, Bolt: t.Component(), Error: message(refusal.Cause), Attempts: 1,
		}
		digest.Write(l.Values)
		letters, size = append(letters, l), size+l.Size()
		if size <= control.BatchBytes && i+1 < len(refusals) && refusals[i+1].Source == refusal.Source {
			continue
		}
		stored := control.LetterBatch{Source: refusal.Source, AtBolt: true, Key: hex.EncodeToString(digest.Sum(nil)[:16])}
		if _, err := r.commit(ctx, control.Request{Bury: &control.Bury{Epoch: r.epoch, Batch: stored, Letters: letters}}); err != nil {
			return err
		}
		letters, size = nil, 0
	}
	return nil
}
