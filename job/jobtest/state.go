package jobtest

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/internal/wire"
)

// Checkpoint is a bolt's state at one moment, encoded as a cluster would store it. See Restored.
type Checkpoint struct {
	now       time.Time
	watermark int64
	records   map[recordID]state.Record
}

type recordID struct{ table, key, sub string }

// restore sets the clock, and returns the state that the task starts with.
func (d *BoltDriver) restore() task.Saved {
	s := d.env.setup
	d.saved = Checkpoint{now: clockStart, watermark: state.Never, records: map[recordID]state.Record{}}
	if s.saved != nil {
		d.saved = *s.saved
		d.saved.records = maps.Clone(s.saved.records)
		maps.DeleteFunc(d.saved.records, func(_ recordID, r state.Record) bool { return wire.Owner(state.Hash(r.Key), s.count) != s.index })
	}
	tables := map[string][]state.Record{}
	for id, r := range d.saved.records {
		tables[id.table] = append(tables[id.table], r)
	}
	d.env.now = d.saved.now
	return task.Saved{
		Tables: slices.Sorted(maps.Keys(tables)), Watermark: d.saved.watermark,
		Records: func(table string) iter.Seq[state.Record] { return slices.Values(tables[table]) },
	}
}

// SetWatermark moves event time forward, and fires the timers that fall due. It stops at the first that fails.
func (d *BoltDriver) SetWatermark(t time.Time) error {
	store := d.task.State
	store.Watermark = max(store.Watermark, min(t.UnixMilli(), state.Forever))
	if store.Watermark == state.Forever {
		store.Expedite(true)
	}
	return d.fireTimers()
}

func (d *BoltDriver) fireTimers() error {
	d.checkOpen()
	for d.task.State.Due() != nil {
		if err := d.bolt.FireTimer(); err != nil {
			return withStack(err)
		}
	}
	return nil
}

// Checkpoint calls Flush, as a real checkpoint does, and returns the bolt's state.
func (d *BoltDriver) Checkpoint() (*Checkpoint, error) {
	if err := d.Flush(); err != nil {
		return nil, err
	}
	err := d.task.Changes(false, func(table string, r state.Record) {
		id := recordID{table, string(r.Key), string(r.Sub)}
		delete(d.saved.records, id)
		if len(r.Value) > 0 {
			d.saved.records[id] = state.Record{Key: []byte(id.key), Sub: []byte(id.sub), Value: slices.Clone(r.Value), Time: r.Time}
		}
	})
	return &Checkpoint{d.env.Now(), d.task.State.Watermark, maps.Clone(d.saved.records)}, err
}

// Records is the number of values and timers in the checkpoint.
func (c *Checkpoint) Records() int { return len(c.records) }
