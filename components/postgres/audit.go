package postgres

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// maintain looks for lost commits while no batch does, and does the chores of the marker table.
func (p *publisher) maintain(ctx context.Context) error {
	if err := p.renew(ctx); err != nil {
		return err
	}
	for _, r := range p.ownReceipts() {
		r, err := p.verify(ctx, r, true)
		if err != nil {
			return err
		}
		p.save(r)
	}
	if now := p.task.Now(); now.Sub(p.cleaned) >= renewEvery {
		p.cleaned = now
		if _, err := p.transact(ctx, func(tx *transaction, _ server) error { return tx.removeExpired(ctx) }); err != nil && ctx.Err() == nil {
			p.task.Log().Warn("cannot remove old rows of "+markerTable, "error", err)
		}
	}
	return nil
}

// renew comes before the task's first marker. It has a transaction of its own, since all tasks share the lease.
func (p *publisher) renew(ctx context.Context) error {
	now := p.task.Now()
	if p.restored == nil || now.Sub(p.renewed) < renewEvery {
		return nil
	}
	_, err := p.transact(ctx, func(tx *transaction, _ server) error { return tx.renewLease(ctx, p.task.Run(), p.task.Component()) })
	if err == nil {
		p.renewed = now
	}
	return err
}

// verify repairs a marker that is behind its receipt, and returns the receipt as it should now be. With revive, it also
// puts back a marker that has expired.
func (p *publisher) verify(ctx context.Context, r receipt, revive bool) (receipt, error) {
	k := p.key(r.Run, r.Shard)
	var again tally
	_, err := p.transact(ctx, func(tx *transaction, here server) error {
		m, err := p.readMarker(ctx, tx, here, k, false)
		if err != nil {
			return err
		}
		found := r.compare(m)
		switch {
		case found == behind:
			err = p.repair(ctx, tx, here, r, m, &again)
		case found == moved:
			r.First, r.Last = 0, 0
		case found == expired && revive && r.Last > 0:
			_, err = tx.mark(ctx, k, r.Last)
		case r.Shard == p.task.Index() && p.trying == nil:
			r.Last = max(r.Last, m.checkpoint) // another task may have published this shard's restored batches
		}
		// A receipt that changes makes a quiet topology store a checkpoint. A blank one has the worker's time, not the server's.
		if found != intact || r.Place != m.place || m.now.Sub(r.Seen) >= renewEvery {
			r.Place, r.Seen = m.place, m.now
		}
		return err
	})
	if err == nil {
		p.count(tally{}, again)
	}
	return r, err
}

// repair brings a marker that is behind up to its receipt, by writing the lost batches again. If the task no longer has
// them all, it writes nothing until an operator consents, so that the database can still be replaced by a better copy.
func (p *publisher) repair(ctx context.Context, tx *transaction, here server, r receipt, m marker, t *tally) error {
	lost := slices.DeleteFunc(slices.Clone(p.recent.commits), func(b *published) bool { return b.Shard != r.Shard || b.Checkpoint <= m.checkpoint })
	// Someone may have deleted only the marker. The rows are then there, and must not be repeated.
	if !m.found && !slices.ContainsFunc(lost, func(b *published) bool { return here.lacks(b.position) }) {
		lost = nil
	}
	k := p.key(r.Run, r.Shard)
	if missing := lastMissing(m.checkpoint, r.Last, lost); missing > 0 && !m.consent.After(r.Seen) {
		return lossError(tx.table, k, r, m, missing)
	} else if missing > 0 {
		p.task.Log().Warn(lostCommits+"; the bolt goes on without them, as it was told to", "after", m.written, "checkpoints", fmt.Sprint(m.checkpoint+1, "-", missing))
	}
	for _, b := range lost {
		if err := p.writeBatch(ctx, tx, b, t); err != nil {
			return err
		}
	}
	_, err := tx.mark(ctx, k, r.Last)
	return err
}

// lastMissing returns the last checkpoint after from and up to to that was published and is not among kept, or 0.
func lastMissing(from, to uint64, kept []*published) uint64 {
	for _, b := range slices.Backward(kept) {
		if b.Checkpoint == to {
			to = b.previous
		}
	}
	if to <= from {
		return 0
	}
	return to
}

func lossError(t *table, k markerKey, r receipt, m marker, missing uint64) error {
	what := fmt.Sprintf("the rows that task %d wrote %s are missing, and Gale no longer has those of checkpoints %d to %d",
		k.shard, period(m.written, r.Seen), m.checkpoint+1, missing)
	if !m.found {
		what = fmt.Sprintf("the marker of task %d is gone from %s, so all the rows that it wrote %s may be missing", k.shard, markerTable, period(time.Time{}, r.Seen))
	}
	return fmt.Errorf("%s: %s; the bolt waits for a database that has them, or to go on without them, run: %s",
		lostCommits, what, t.upsertText(markerKey{k.run, k.component, consentShard}, 0))
}
