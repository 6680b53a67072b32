// Package statetest has a state.Disk for tests.
package statetest

import (
	"bytes"

	"github.com/tidwall/btree"
)

// Disk keeps its entries in memory. It spoils the bytes that it has handed out as soon as it may, so a store that
// keeps them too long goes wrong. The zero value is ready to use.
type Disk struct {
	entries btree.Map[string, string]
	// Err, if set, is returned by every method.
	Err error
	// Reads and Writes count entries.
	Reads, Writes int
	got           []byte
}

// Len is the number of entries.
func (d *Disk) Len() int { return d.entries.Len() }

// Get implements state.Disk.
func (d *Disk) Get(key []byte) ([]byte, error) {
	clear(d.got)
	value, ok := d.entries.Get(string(key))
	if !ok || d.Err != nil {
		return nil, d.Err
	}
	d.Reads++
	d.got = []byte(value)
	return d.got, nil
}

// Scan implements state.Disk.
func (d *Disk) Scan(from, to []byte, backward bool, yield func(key, value []byte) bool) error {
	clear(d.got)
	low, high := string(from), string(to)
	visit := func(key, value string) bool {
		if key < low || key >= high {
			return backward && key == high
		}
		d.Reads++
		k, v := []byte(key), []byte(value)
		defer clear(k)
		defer clear(v)
		return yield(k, v)
	}
	switch {
	case d.Err != nil:
	case backward:
		d.entries.Descend(high, visit)
	default:
		d.entries.Ascend(low, visit)
	}
	return d.Err
}

// Write implements state.Disk.
func (d *Disk) Write(entries func(yield func(key, value []byte) bool)) error {
	clear(d.got)
	entries(func(key, value []byte) bool {
		switch {
		case d.Err != nil:
			return false
		case len(value) == 0:
			d.entries.Delete(string(key))
		default:
			d.entries.Set(string(key), string(value))
		}
		d.Writes++
		return true
	})
	return d.Err
}

// DeleteRange implements state.Disk.
func (d *Disk) DeleteRange(from, to []byte) error {
	var keys [][]byte
	err := d.Scan(from, to, false, func(key, _ []byte) bool {
		keys = append(keys, bytes.Clone(key))
		return true
	})
	for _, key := range keys {
		d.entries.Delete(string(key))
	}
	return err
}

// Close implements state.Disk.
func (d *Disk) Close() { d.entries.Clear() }
