package spill

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// disk implements state.Disk, with the keys of the database that start with its number.
type disk struct {
	tier   *Tier
	db     *database
	number uint32
	// key and value are the buffers of Get.
	key, value []byte
}

const prefixLen = 4

func newDisk(t *Tier, number uint32) *disk { return &disk{tier: t, db: t.db, number: number} }

func (d *disk) appendKey(to, key []byte) []byte {
	return append(binary.BigEndian.AppendUint32(to, d.number), key...)
}

func (d *disk) Get(key []byte) (value []byte, err error) {
	it, err := d.db.iterators.take(d.db.DB)
	if err != nil {
		return nil, d.tier.check(err)
	}
	d.key = d.appendKey(d.key[:0], key)
	it.SetBounds(nil, nil)
	// With the default comparer, the prefix of a key is all of it.
	if it.SeekPrefixGE(d.key) {
		d.value = append(d.value[:0], it.Value()...)
		value = d.value
	}
	return value, d.tier.check(d.db.iterators.put(it))
}

func (d *disk) Scan(from, to []byte, backward bool, yield func(key, value []byte) bool) (err error) {
	if bytes.Compare(from, to) >= 0 {
		return nil
	}
	it, err := d.db.iterators.take(d.db.DB)
	if err != nil {
		return d.tier.check(err)
	}
	// yield may panic.
	defer func() { err = d.tier.check(d.db.iterators.put(it)) }()
	// The iterator copies its bounds.
	d.key = d.appendKey(d.appendKey(d.key[:0], from), to)
	it.SetBounds(d.key[:prefixLen+len(from)], d.key[prefixLen+len(from):])
	first, next := it.First, it.Next
	if backward {
		first, next = it.Last, it.Prev
	}
	for ok := first(); ok && yield(it.Key()[prefixLen:], it.Value()); {
		ok = next()
	}
	return nil
}

func (d *disk) Write(entries func(yield func(key, value []byte) bool)) error {
	var b batch
	limit := int(min(max(d.db.config.Budget/8, 1<<20), 1<<30))
	for key, value := range entries {
		b.add(key, value)
		if b.size() < limit {
			continue
		}
		if err := d.write(&b); err != nil {
			return err
		}
	}
	return d.write(&b)
}

// write stores a batch, and empties it.
func (d *disk) write(b *batch) error {
	if b.size() == 0 {
		return nil
	}
	defer b.reset()
	return d.tier.check(d.ingest(func(w *sstable.Writer) (err error) {
		for key, value := range b.sorted {
			d.key = d.appendKey(d.key[:0], key)
			if len(value) == 0 {
				err = w.Delete(d.key)
			} else {
				err = w.Set(d.key, value)
			}
			if err != nil {
				break
			}
		}
		return err
	}))
}

func (d *disk) DeleteRange(from, to []byte) error {
	if bytes.Compare(from, to) >= 0 {
		return nil
	}
	return d.tier.check(d.ingest(func(w *sstable.Writer) error {
		return w.DeleteRange(d.appendKey(nil, from), d.appendKey(nil, to))
	}))
}

// ingest adds a table to the database.
func (d *disk) ingest(fill func(*sstable.Writer) error) error {
	db := d.db
	if err := db.awaitCompactions(); err != nil {
		return err
	}
	path := filepath.Join(db.dir, fmt.Sprintf("from-%d%s", d.number, tableExt))
	f, err := db.files.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	defer os.Remove(path)
	w := sstable.NewWriter(objstorageprovider.NewFileWritable(f), db.options.MakeWriterOptions(0, db.TableFormat()))
	if err := cmp.Or(fill(w), w.Close()); err != nil {
		return err
	}
	defer db.iterators.expire()
	return db.Ingest(db.ctx, []string{path})
}

func (d *disk) Close() {
	defer d.tier.release()
	if d.db.ctx.Err() != nil {
		return // The other stores are closing too, and the database goes with the last.
	}
	span := pebble.KeyRange{Start: d.appendKey(nil, nil), End: binary.BigEndian.AppendUint32(nil, d.number+1)}
	_ = d.tier.check(d.db.Excise(d.db.ctx, span)) // it is reported
	d.db.iterators.expire()
}
