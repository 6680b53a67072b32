package postgres

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/topology"
)

// publisher is the bolt of an exactly-once task. A marker in the database keeps it from publishing a batch twice, and a
// receipt in the checkpoint shows if the database has gone back.
type publisher struct {
	*writer
	// Bolt gathers each checkpoint's batch.
	topology.Bolt
	// started is set by the first Prepare. The batches that are committed before it are restored ones.
	started atomic.Bool
	opened  time.Time
	// stored is what Receipt returns.
	stored atomic.Pointer[[]byte]

	// The session's lock guards the rest. receipts has one for the task's own shard, and those that it has inherited.
	receipts map[markerKey]receipt
	recent   recent[*published]
	// trying is the batch that Commit has yet to succeed with.
	trying *published
	// restored has the receipts that the task began with. It is nil if Gale stores none, as when a program wraps the bolt
	// as a mere Committer.
	restored map[markerKey]receipt
	// renewed and cleaned are when the lease was last renewed, and expired rows were last removed.
	renewed, cleaned time.Time
}

// published is a batch, and what is known of its commit.
type published struct {
	topology.Batch
	position
	// previous is the checkpoint that its shard published before it.
	previous uint64
	// refused has the tuples that are stored as dead letters, by where they start in Data.
	refused map[uint32]bool
}

func (b *published) size() int { return cap(b.Data) + 16*len(b.refused) }

func newPublisher(w *writer) *publisher {
	p := &publisher{writer: w, opened: w.task.Now(), receipts: map[markerKey]receipt{}}
	p.Bolt = sink.NewWriteAhead(p)
	p.save(p.receiptOf(p.key(w.task.Run(), w.task.Index())))
	return p
}

func (p *publisher) key(run string, shard int) markerKey {
	return markerKey{run, p.task.Component(), shard}
}

// receiptOf returns a blank one for a marker of which nothing is known.
func (p *publisher) receiptOf(k markerKey) receipt {
	r, known := p.receipts[k]
	if !known {
		r = receipt{Run: k.run, Shard: k.shard, Place: place{Address: p.address}, Seen: p.task.Now().UTC()}
	}
	if !known && p.table != nil {
		r.Place.Schema = p.table.schema
	}
	return r
}

// save replaces a receipt. Those of another run came with a savepoint, and matter only for its batches.
func (p *publisher) save(r receipt) {
	p.receipts[p.key(r.Run, r.Shard)] = r
	data := storedReceipts{p.task.Count(), p.ownReceipts()}.encode()
	p.stored.Store(&data)
}

// ownReceipts leaves out those that no longer matter.
func (p *publisher) ownReceipts() []receipt {
	all := slices.SortedFunc(maps.Values(p.receipts), func(a, b receipt) int { return cmp.Compare(a.Shard, b.Shard) })
	return slices.DeleteFunc(all, func(r receipt) bool { return r.Run != p.task.Run() || r.Shard != p.task.Index() && r.Last == 0 })
}

// Receipt implements topology.Auditor.
func (p *publisher) Receipt() []byte { return *p.stored.Load() }

// Audit implements topology.Auditor. It waits for the database only if the number of tasks has changed. A shard may then
// have gone to a task that lacks its receipt, and that would hide a loss by raising the marker.
func (p *publisher) Audit(ctx context.Context, receipts [][]byte) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.restored = map[markerKey]receipt{}
	rescaled := false
	for _, data := range receipts {
		stored, err := decodeReceipts(data)
		if err != nil {
			return err
		}
		rescaled = rescaled || stored.Tasks != p.task.Count()
		for _, r := range stored.Receipts {
			if k := p.key(r.Run, r.Shard); r.Last >= p.restored[k].Last {
				p.restored[k] = r
			}
		}
	}
	for _, r := range p.restored {
		p.save(r)
	}
	for _, r := range p.ownReceipts() {
		if rescaled && r.Last > 0 {
			// The receipts stay as they are, since the restored batches are yet to be judged by them.
			if _, err := p.verify(ctx, r, false); err != nil {
				return err
			}
		}
	}
	return nil
}

// Prepare implements topology.Committer.
func (p *publisher) Prepare() ([]byte, error) {
	if !p.started.Swap(true) {
		p.watch(p.maintain)
	}
	return p.Bolt.(topology.Committer).Prepare()
}

// Commit implements topology.Committer.
func (p *publisher) Commit(ctx context.Context, batch topology.Batch) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	// All that can be left to do for a published batch is to check it against this run's receipt.
	if _, known := p.restored[p.key(batch.Run, batch.Shard)]; batch.Published && (!known || batch.Run != p.task.Run()) {
		return nil
	}
	if b := p.trying; b == nil || b.Run != batch.Run || b.Shard != batch.Shard || b.Checkpoint != batch.Checkpoint {
		p.trying = &published{refused: map[uint32]bool{}}
	}
	b := p.trying
	b.Batch = batch
	refused := len(b.refused)
	err := p.publish(ctx, b)
	// The server ends a transaction that waits long for its dead letters to be stored, so that a worker which is cut off
	// from the cluster does not block its successor. Now that they are stored, the next one need not wait.
	if err != nil && len(b.refused) > refused {
		err = p.publish(ctx, b)
	}
	if err == nil {
		p.trying = nil
	}
	return err
}

func (p *publisher) publish(ctx context.Context, b *published) error {
	if err := p.renew(ctx); err != nil {
		return err
	}
	k := p.key(b.Run, b.Shard)
	r := p.receiptOf(k)
	var fresh, again tally
	skipped := false
	position, err := p.transact(ctx, func(tx *transaction, here server) error {
		m, err := p.readMarker(ctx, tx, here, k, true)
		if err != nil {
			return err
		}
		// A receipt is older than the batch that is stored with it.
		latest := r
		if b.Published {
			latest.Last = max(r.Last, b.Checkpoint)
		}
		found := latest.compare(m)
		if !m.found {
			r = latest // only a lower marker proves that the batch must be written again
		}
		// A worker that has run for so long without reaching the database may have been replaced long ago.
		mayBePublished := !p.started.Load() || p.task.Now().Sub(p.opened) > retention-clockMargin
		switch {
		case b.Published && (found == moved || found == expired):
			skipped = true
			return nil
		case found == expired && mayBePublished && !m.consent.After(r.Seen):
			return fmt.Errorf("its marker for checkpoint %d was removed after %.0f days without use, so Gale cannot tell whether the table has that checkpoint's rows; to write them, perhaps again, run: %s",
				b.Checkpoint, retention.Hours()/24, tx.table.upsertText(markerKey{k.run, k.component, consentShard}, 0))
		case found == behind && b.Run == p.task.Run():
			err = p.repair(ctx, tx, here, r, m, &again)
		case found == moved:
			r.First, r.Last = 0, 0
		}
		if err != nil {
			return err
		}
		b.previous = r.Last
		if m.checkpoint < b.Checkpoint {
			b.previous = max(r.Last, m.checkpoint)
		}
		r = receipt{r.Run, r.Shard, m.place, cmp.Or(r.First, b.Checkpoint), max(r.Last, b.Checkpoint), m.now}
		return p.writeBatch(ctx, tx, b, &fresh)
	})
	if err != nil {
		return err
	}
	p.save(r)
	p.count(fresh, again)
	if !skipped && b.Run == p.task.Run() {
		b.position = position
		p.recent.add(b)
	}
	return nil
}

func (p *publisher) readMarker(ctx context.Context, tx *transaction, here server, k markerKey, lock bool) (marker, error) {
	m, err := tx.readMarker(ctx, k, lock)
	m.place.Address = p.address
	m.place.Database = here.system + "/" + m.place.Database
	if here.system == "" {
		m.place.Database = ""
	}
	return m, err
}

// writeBatch writes a batch unless its marker says that it is published. It stores the dead letters last.
func (p *publisher) writeBatch(ctx context.Context, tx *transaction, b *published, t *tally) error {
	isNew, err := tx.mark(ctx, p.key(b.Run, b.Shard), b.Checkpoint)
	if !isNew {
		return err
	}
	tuples, err := load(b.Data)
	if err != nil {
		return err
	}
	tuples.places = slices.DeleteFunc(tuples.places, func(at struct{ origin, start uint32 }) bool { return b.refused[at.start] })
	var outcome sink.Batch[record]
	err = p.write(ctx, tx, &outcome, t, len(tuples.places), tuples.record)
	if err != nil || len(outcome.Failed) == 0 {
		return err
	}
	if err := b.Refuse(ctx, tuples.refusals(outcome.Failed)); err != nil {
		return err
	}
	for i := range outcome.Failed {
		b.refused[tuples.places[i].start] = true
	}
	return nil
}
