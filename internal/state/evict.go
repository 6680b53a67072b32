package state

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/galestream/gale/internal/wire"
)

// diskPart is a table's place on its store's Disk. A cell in memory, even a deleted one, hides what the disk has for it.
//
// A key there is the table's number, the key group (for a timer, the time), the key's length, the key, a zero, and the
// sub-key in a form that sorts. A value is the time (for a timer, its marks), the sub-key's length, the sub-key and the
// record's Value. Under the next number are the keys of the records that Changed is yet to yield.
type diskPart struct {
	// number is 0 until the table first spills.
	number uint32
	// hasChanged says that there may be keys for Changed. The call in progress has had those before taken.
	hasChanged bool
	taken      []byte
	key, value []byte
	// gaps spares scans from going through the same hidden records again.
	gaps map[gapID]gap
}

// diskRecord is a record as the disk has it.
type diskRecord struct {
	Record
	// marks is those of later and parked that a timer has.
	marks flags
}

const numberSize = 4

func (d *diskPart) first() []byte      { return binary.BigEndian.AppendUint32(nil, d.number) }
func (d *diskPart) end() []byte        { return binary.BigEndian.AppendUint32(nil, d.number+1) }
func (d *diskPart) changedEnd() []byte { return binary.BigEndian.AppendUint32(nil, d.number+2) }

// group is before the keys of a key group, and time before those of the timers of a time.
func (d *diskPart) group(g uint16) []byte { return binary.BigEndian.AppendUint16(d.first(), g) }
func (d *diskPart) time(at int64) []byte  { return appendSortable(d.first(), at) }

func appendSortable(dst []byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(n)^1<<63)
}

func (t *Cells[V]) diskKey(dst, key, sub []byte) []byte {
	dst = binary.BigEndian.AppendUint32(dst, t.disk.number)
	if t.timers != nil {
		dst, sub = appendSortable(dst, intOf(sub)), nil
	} else {
		dst = binary.BigEndian.AppendUint16(dst, uint16(Hash(key)%wire.KeyGroups))
	}
	dst = append(append(binary.AppendUvarint(dst, uint64(len(key))), key...), 0)
	switch wire.KindOf(sub) {
	case wire.Int:
		return appendSortable(dst, intOf(sub))
	case wire.String:
		sub, _ = wire.Payload(sub)
	}
	return append(dst, sub...)
}

func intOf(encoded []byte) int64 {
	n, _ := wire.ToInt(encoded)
	return n
}

func cutField(b []byte) (field, rest []byte) {
	n, size := binary.Uvarint(b)
	return b[size:][:n:n], b[size:][n:]
}

func (t *Cells[V]) diskValue(dst []byte, r Record, marks flags) []byte {
	if t.timers != nil {
		r.Time = t.timers.ending.packMarks(marks)
	}
	dst = binary.AppendUvarint(binary.AppendVarint(dst, r.Time), uint64(len(r.Sub)))
	return append(append(dst, r.Sub...), r.Value...)
}

func (t *Cells[V]) fromDisk(key, value []byte) (r diskRecord) {
	time, size := binary.Varint(value)
	r.Sub, r.Value = cutField(value[size:])
	order := 2
	if t.timers != nil {
		order, time, r.marks = 8, intOf(r.Sub), t.timers.ending.unpackMarks(time)
	}
	r.Key, _ = cutField(key[numberSize+order:])
	r.Time = time
	return r
}

// scanDisk yields what the disk has between two of its keys, hidden or not.
func (t *Cells[V]) scanDisk(from, to []byte, backward bool, yield func(diskRecord) bool) error {
	if t.disk.number == 0 {
		return nil
	}
	return t.store.disk.Scan(from, to, backward, func(key, value []byte) bool { return yield(t.fromDisk(key, value)) })
}

// fetch brings back a cell that is not in memory, or returns nil.
func (t *Cells[V]) fetch(key, sub []byte) (*Cell[V], slot) {
	if t.timers != nil && intOf(sub) > t.timers.lastOnDisk {
		return nil, 0
	}
	r, ok := t.readDisk(key, sub)
	if !ok {
		return nil, 0
	}
	return t.admit(r)
}

// readDisk returns a record, hidden or not, which is valid until the disk is next used.
func (t *Cells[V]) readDisk(key, sub []byte) (r diskRecord, ok bool) {
	t.disk.key = t.diskKey(t.disk.key[:0], key, sub)
	value, err := t.store.disk.Get(t.disk.key)
	t.store.mustRead(t.name, err)
	if value == nil {
		return r, false
	}
	return t.fromDisk(t.disk.key, value), true
}

// admit puts a record from the disk in memory.
func (t *Cells[V]) admit(r diskRecord) (*Cell[V], slot) {
	var value V
	blob := r.Value
	if !t.encoded {
		value = t.decodeValue(r.Value)
		_, blob = r.Split()
	}
	c, i := t.push(r.Key, r.Sub, blob)
	t.link(c, i)
	c.Value, c.time, c.size, c.flags = value, r.Time, uint32(sizeOf(r.Record)), live|onDisk|r.marks
	if t.store.Journal != nil {
		c.flags |= stored
	}
	t.spilled -= int64(c.size)
	t.spilledRecords--
	t.fetchedAt = t.store.call
	t.store.fetched += int64(c.size)
	if t.ordered != nil {
		t.insertOrdered(c, i)
	}
	if t.timers != nil {
		t.timers.enqueue(i)
	}
	t.settleLater()
	return c, i
}

// evict moves a share of the live cells to the disk, and frees the deleted ones. It comes between calls.
func (t *Cells[V]) evict(share float64) (freed bool) {
	s, before := t.store, t.count
	spills, writes := t.chooseLeaving(share)
	if spills && t.disk.number == 0 {
		t.disk.number = s.newDiskNumber()
	}
	if spills {
		t.disk.gaps = nil
	}
	var err error
	switch {
	case s.broken != nil:
	case writes || spills:
		err = s.disk.Write(t.depart)
	default:
		t.depart(nil)
	}
	s.fail(t.name, err)
	// After a failure nothing more is committed, but what is emitted until the task stops must still be right.
	for _, c := range t.all() {
		if s.broken != nil {
			c.flags &^= leaving
		} else if c.flags&(leaving|live) == leaving|live {
			t.spilled += int64(c.size)
			t.spilledRecords++
			t.expiry.evicted++
		}
	}
	t.compactAndRelist()
	t.measure()
	return t.count < before
}

// chooseLeaving marks the deleted cells, and the oldest of the others or the latest timers. It reports whether any
// is live, and whether the disk has any.
func (t *Cells[V]) chooseLeaving(share float64) (spills, writes bool) {
	left, stay, from := int(math.Ceil(share*float64(t.count))), flags(0), int64(math.MinInt64)
	// What Changed is about to yield would only be read back.
	if 2*len(t.changed) < t.count {
		stay = changed
	}
	if t.timers != nil && left > 0 {
		from, left = t.timers.quantile(1-share), t.count
	}
	for _, c := range t.all() {
		switch {
		case c.flags&live == 0 && (c.flags&(dirty|stored) != dirty|stored || t.store.Journal != nil):
			writes = writes || c.flags&onDisk != 0
		case c.flags&live != 0 && c.flags&stay == 0 && (c.time >= from || c.flags&parked != 0) && left > 0:
			spills = true
			left--
		default:
			continue
		}
		c.flags |= leaving
	}
	return spills, writes
}

// depart gives the cells that are leaving to the journal and to the disk, where those lack them.
func (t *Cells[V]) depart(write func(key, value []byte) bool) {
	d, s := &t.disk, t.store
	for _, c := range t.all() {
		if c.flags&leaving == 0 {
			continue
		}
		isLive, more := c.flags&live != 0, true
		if isLive && t.timers != nil {
			t.timers.spilled(c.time, c.flags)
		}
		toDisk := isLive && c.flags&(unsaved|onDisk) != onDisk || !isLive && c.flags&onDisk != 0
		if !toDisk && (c.flags&(dirty|changed) == 0 || c.size == 0 && !isLive) {
			continue
		}
		r, err := t.change(c)
		if err != nil {
			s.fail(t.name, err)
			return
		}
		if toDisk {
			d.key, d.value = t.diskKey(d.key[:0], r.Key, r.Sub), d.value[:0]
			if isLive {
				d.value = t.diskValue(d.value, r, c.flags)
			}
			more = write(d.key, d.value)
		}
		if more && isLive && c.flags&changed != 0 {
			d.key, d.hasChanged = t.diskKey(d.key[:0], r.Key, r.Sub), true
			binary.BigEndian.PutUint32(d.key, d.number+1)
			more = write(d.key, []byte{1})
		}
		if !more {
			return
		}
		if c.flags&dirty != 0 && s.Journal != nil {
			t.report(c, r, s.Journal)
		}
	}
}

// free gives up a table's memory and its place on the disk, between calls.
func (t *Cells[V]) free() {
	s := t.store
	s.remove(t)
	if t.disk.number != 0 {
		s.fail(t.name, s.disk.DeleteRange(t.disk.first(), t.disk.changedEnd()))
	}
}

// changedOnDisk is Changed for the records that left memory before they were yielded. It reports whether to go on.
func (t *Cells[V]) changedOnDisk(yield func(Entry[V]) bool) (more bool) {
	d, s := &t.disk, t.store
	if !d.hasChanged {
		return true
	}
	if d.taken == nil {
		d.taken = d.end()
	}
	more, s.written = true, s.call
	s.mustRead(t.name, s.disk.Scan(slices.Clone(d.taken), d.changedEnd(), false, func(mark, _ []byte) bool {
		d.taken = append(append(d.taken[:0], mark...), 0)
		key := append(d.first(), mark[numberSize:]...)
		value, err := s.disk.Get(key)
		s.mustRead(t.name, err)
		if value == nil {
			return true
		}
		r := t.fromDisk(key, bytes.Clone(value))
		if c, i := t.find(t.idFor(r.Key, r.Sub)); c != nil {
			t.mark(c, i, changed)
		} else if !t.expired(r.Time) {
			more = yield(t.entryFrom(r.Record))
		}
		return more
	}))
	if more {
		d.taken = d.changedEnd()
	}
	return more
}
