package kafka

import (
	"context"
	"fmt"

	"github.com/galestream/gale/topology"
)

// publication takes one checkpoint's batch to its topic, in order, in as many transactions as that needs. Each
// moves the marker past its records, so that any writer can go on from there.
type publication struct {
	committer  *committer
	transactor *transactor
	stored     topology.Batch
	batch      *loaded
	id         batchID
	// settled says that the whole batch has become dead letters.
	settled bool
}

func (p *publication) run(ctx context.Context) error {
	err := p.batch.Write(ctx, &p.committer.policy, func(ctx context.Context, tuples []int) error {
		return p.publishUpTo(ctx, tuples[len(tuples)-1]+1)
	})
	if err != nil {
		return err
	}
	// The last records may have been refused.
	return p.publishUpTo(ctx, p.id.records)
}

// publishUpTo returns nil once the marker has passed the records before end.
func (p *publication) publishUpTo(ctx context.Context, end int) error {
	for !p.settled {
		done, err := p.advance(ctx, end)
		if err != nil {
			p.transactor.disconnect()
			return p.transactor.to.classify(err)
		}
		if done {
			break
		}
	}
	return nil
}

// advance commits one transaction, unless the marker has reached end.
func (p *publication) advance(ctx context.Context, end int) (done bool, err error) {
	t := p.transactor
	if err := t.open(ctx); err != nil {
		return false, err
	}
	from, sure := t.marker.published(p.id)
	switch {
	case from >= end:
		return true, nil
	case !sure && p.id.format != offsetFormat:
		return false, p.setAside(ctx)
	case !sure:
		// Such a batch has no marker either if it is its task's first.
		p.committer.task.Report(fmt.Errorf("group %s has no marker, so the %d records of checkpoint %d are written now; they and later ones may be duplicates if the topology was stopped for longer than offsets.retention.minutes",
			t.id, p.id.records, p.id.checkpoint))
	}
	if p.isRefused(from) {
		return false, p.skipRefused(ctx, from)
	}
	sent, err := t.send(ctx, &p.batch.Batch, p.goodRun(from, end))
	if err != nil {
		return false, err
	}
	return false, t.commit(ctx, t.marker.after(p.id, from+sent))
}

// goodRun returns the numbers of the records that start at from, up to the next refused one or to end.
func (p *publication) goodRun(from, end int) []int {
	n := 0
	for from+n < end && !p.isRefused(from+n) {
		n++
	}
	tuples := make([]int, n)
	for i := range tuples {
		tuples[i] = from + i
	}
	return tuples
}

// isRefused also checks a record against the topic's limits, which may have changed since it was stored.
func (p *publication) isRefused(i int) bool {
	if p.batch.Failed[i] != nil {
		return true
	}
	err := p.transactor.to.limits.Load().check(p.batch.Records[i])
	if err != nil {
		p.batch.Refuse(i, err)
	}
	return err != nil
}

// storeRefused makes dead letters of the run of refused records that starts at from, and returns where it ends.
func (p *publication) storeRefused(ctx context.Context, from int) (end int, err error) {
	var refusals []topology.Refusal
	for i := from; i < p.id.records && p.isRefused(i); i++ {
		t := p.batch.tuples[i]
		refusals = append(refusals, topology.Refusal{Source: t.Source, Stream: t.Stream, Fields: t.Fields, Packed: t.Packed, Cause: p.batch.Failed[i], Index: i})
	}
	return from + len(refusals), p.stored.Refuse(ctx, refusals)
}

// skipRefused moves the marker past the refused records that it has come to.
func (p *publication) skipRefused(ctx context.Context, from int) error {
	end, err := p.storeRefused(ctx, from)
	if err != nil {
		return err
	}
	return p.transactor.commitMarker(ctx, p.transactor.marker.after(p.id, end))
}

// setAside makes dead letters of a batch that may or may not be published, so that the user decides. It writes no
// marker, since the topic may be gone.
func (p *publication) setAside(ctx context.Context) error {
	cause := fmt.Errorf("topic %s may have had this record already: the marker in group %s has expired, or was deleted with the group or the topic; replay the record if it is missing, or else discard it",
		p.batch.topic, p.transactor.id)
	for i := range p.id.records {
		p.batch.Refuse(i, cause)
	}
	_, err := p.storeRefused(ctx, 0)
	p.settled = err == nil
	return err
}
