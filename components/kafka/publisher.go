package kafka

import (
	"context"
	"fmt"
	"time"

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
	// limits are the topic's when the publication begins. They may have changed since the batch was stored.
	limits *limits
	// settled says that the whole batch has become dead letters.
	settled bool
}

func (p *publication) run(ctx context.Context) error {
	p.limits = p.transactor.to.limits.Load()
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
	for fenced := false; !p.settled; {
		done, err := p.advance(ctx, end)
		if done {
			break
		}
		if err != nil {
			p.transactor.fail(err)
			if fenced || !isFenced(err) {
				return p.transactor.to.classify(err)
			}
			fenced = true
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
	reached, err := p.send(ctx, from, end)
	if err != nil {
		return false, err
	}
	return false, t.commit(ctx, t.marker.after(p.id, reached))
}

// send begins a transaction with the records that start at from, and returns where they end. It stops at a refused
// one, and takes only what goes out within its transactionTime, so that no quota can bring it to its timeout.
func (p *publication) send(ctx context.Context, from, end int) (reached int, err error) {
	t := p.transactor
	if err := t.waitOutPause(ctx); err != nil {
		return 0, err
	}
	if err := t.client.BeginTransaction(); err != nil {
		return 0, err
	}
	for began := time.Now(); ; {
		s := t.begin(func(yield func(message) bool) {
			for i := from; i < end; i++ {
				if m, ok := p.message(i); !ok || !yield(m) {
					return
				}
			}
		})
		if err := t.await(ctx, s, requestTimeout); err != nil {
			return 0, err
		}
		if err := s.failure(func(i int, cause error) { p.batch.Refuse(from+i, cause) }); err != nil {
			return 0, err
		}
		from += len(s.records)
		if from == end || p.isRefused(from) || time.Since(began)+t.pause() >= p.id.transactionTime() {
			return from, nil
		}
		if err := t.waitOutPause(ctx); err != nil {
			return 0, err
		}
	}
}

// message returns a tuple's record, unless it is refused.
func (p *publication) message(i int) (m message, ok bool) {
	if p.batch.Failed[i] != nil {
		return m, false
	}
	m, err := p.batch.Records[i].encode()
	if err == nil {
		err = p.limits.check(m)
	}
	if err != nil {
		p.batch.Refuse(i, err)
	}
	return m, err == nil
}

func (p *publication) isRefused(i int) bool {
	_, ok := p.message(i)
	return !ok
}

// storeRefused makes dead letters of the run of refused records that starts at from, and returns where it ends.
func (p *publication) storeRefused(ctx context.Context, from int) (end int, err error) {
	var refusals []topology.Refusal
	for i := from; i < p.id.records && p.isRefused(i); i++ {
		t := p.batch.Records[i]
		refusals = append(refusals, topology.Refusal{Source: t.from.Source, Stream: t.from.Stream, Fields: t.from.Fields, Packed: string(t.packed), Cause: p.batch.Failed[i], Index: i})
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
		p.transactor.to.topic, p.transactor.id)
	for i := range p.id.records {
		p.batch.Refuse(i, cause)
	}
	_, err := p.storeRefused(ctx, 0)
	p.settled = err == nil
	return err
}
