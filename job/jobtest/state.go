package jobtest

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

// Checkpoint is a bolt's state at one moment, encoded as a cluster would store it. See Restored.
type Checkpoint struct {
	now       time.Time
	watermark int64
	records   map[recordID]state.Record
}

type recordID struct{ table, key, sub string }

// restore gives the task its store.
func (d *BoltDriver) restore() {
	t, s := d.task, d.task.setup
	d.saved = Checkpoint{now: t.now, watermark: state.Never, records: map[recordID]state.Record{}}
	if s.saved != nil {
		d.saved = *s.saved
		d.saved.records = maps.Clone(s.saved.records)
		maps.DeleteFunc(d.saved.records, func(_ recordID, r state.Record) bool { return wire.Owner(state.Hash(r.Key), s.count) != s.index })
	}
	tables := map[string][]state.Record{}
	for id, r := range d.saved.records {
		tables[id.table] = append(tables[id.table], r)
	}
	t.store = state.NewStore(t.spec.Component(s.id).KeyStream(), s.index, s.count, func(table string) iter.Seq[state.Record] {
		return slices.Values(tables[table])
	})
	t.store.Restored = slices.Sorted(maps.Keys(tables))
	t.now, t.store.Now, t.store.Watermark = d.saved.now, d.saved.now.UnixMilli(), d.saved.watermark
}

// emitted counts the emits that have not been taken.
func (d *BoltDriver) emitted() (n int) {
	d.task.update(func() { n = len(d.emits) })
	return n
}

// attempt makes one call. If it fails, its changes to the state are undone, and a stateful bolt's emits too.
func (d *BoltDriver) attempt(f func(out topology.Output) error) error {
	before := d.emitted()
	err := d.invoke(f)
	if err == nil || d.task.store.Keys == nil {
		d.task.store.Keep()
		return err
	}
	d.task.store.Undo()
	d.task.update(func() { d.emits = d.emits[:min(before, len(d.emits))] })
	return err
}

// SetWatermark moves event time forward, and fires the timers that fall due. It stops at the first that fails.
func (d *BoltDriver) SetWatermark(t time.Time) error {
	store := d.task.store
	store.Watermark = max(store.Watermark, min(t.UnixMilli(), state.Forever))
	if store.Watermark == state.Forever {
		store.Expedite(true)
	}
	return d.fireTimers()
}

func (d *BoltDriver) fireTimers() error {
	for timers := d.task.store.Due(); timers != nil; timers = d.task.store.Due() {
		d.task.update(func() { d.task.jumped = max(d.task.jumped, timers.Clock()) })
		before := d.emitted()
		if err := d.attempt(func(out topology.Output) error {
			return timers.Fire(host.Output(out), func() bool { return d.emitted() > before })
		}); err != nil {
			return err
		}
	}
	return nil
}

// Checkpoint calls Flush, as a real checkpoint does, and returns the bolt's state.
func (d *BoltDriver) Checkpoint() (*Checkpoint, error) {
	if err := d.Flush(); err != nil {
		return nil, err
	}
	store := d.task.store
	err := store.Changes(func(table string, r state.Record) {
		id := recordID{table, string(r.Key), string(r.Sub)}
		delete(d.saved.records, id)
		if len(r.Value) > 0 {
			d.saved.records[id] = state.Record{Key: []byte(id.key), Sub: []byte(id.sub), Value: slices.Clone(r.Value), Time: r.Time}
		}
	})
	return &Checkpoint{d.task.now, store.Watermark, maps.Clone(d.saved.records)}, err
}

// Records is the number of values and timers in the checkpoint.
func (c *Checkpoint) Records() int { return len(c.records) }
