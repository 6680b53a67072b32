package state

// Reads check a value's time exactly. Its memory is freed by a sweep, which goes round about once in a time to live.

// minSweep is how many records one step of a sweep looks at, in memory and on disk.
const minSweep, minDiskSweep = 1 << 16, 1 << 13

// expiry is how far the sweep has come.
type expiry struct {
	// at is the time of the last step, next the place of the next cell, and nextOnDisk the next key there.
	at         int64
	next       int
	nextOnDisk []byte
	// evicted counts the records that have gone to the disk since the last step.
	evicted int
}

func (t *Cells[V]) expired(time int64) bool { return t.options.TTL > 0 && time <= t.store.Now }

// expire deletes some of the cells that have outlived their time to live.
func (t *Cells[V]) expire() {
	if t.options.TTL == 0 {
		return
	}
	e := &t.expiry
	share := min(float64(t.store.Now-e.at)/float64(t.options.TTL), 1)
	e.at = t.store.Now
	for range min(t.count, max(minSweep, int(share*float64(t.count)))) {
		e.next = (e.next + 1) % t.count
		if i := t.nth(e.next); t.at(i).flags&live != 0 && t.expired(t.at(i).time) {
			t.setDeleted(t.at(i), i)
		}
	}
	// The disk is read faster than it is written, so what has expired does not pile up there.
	left, from := minDiskSweep+2*e.evicted, e.nextOnDisk
	if from == nil {
		from = t.disk.first()
	}
	e.evicted, e.nextOnDisk = 0, nil
	t.store.fail(t.name, t.scanDisk(from, t.disk.end(), false, func(r diskRecord) bool {
		if left == 0 {
			e.nextOnDisk = t.diskKey(nil, r.Key, r.Sub)
			return false
		}
		left--
		if c, _ := t.find(t.idFor(r.Key, r.Sub)); c == nil && t.expired(r.Time) {
			t.setDeleted(t.admit(r))
		}
		return true
	}))
}
