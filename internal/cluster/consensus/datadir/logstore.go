package datadir

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"runtime"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

// logStore is the log as Raft may use it. Raft panics on some failures of its store, and carries on after
// others as a leader or voter that cannot write. So a failure never returns: it becomes the directory's
// Fault, and ends the calling goroutine, which Raft's shutdown then counts as done.
//
// Entries are stored with a checksum, since bbolt has none for its data.
type logStore struct{ d *Dir }

// LogStore is both of the stores that Raft needs.
type LogStore interface {
	raft.LogStore
	raft.StableStore
}

// Store returns the log for Raft. Outside Raft's own goroutines, it belongs inside Use.
func (d *Dir) Store() LogStore { return logStore{d} }

// do returns only the errors that mean "not found".
func (s logStore) do(how access, work func() error) (absent error) {
	if s.d.Fault() == nil {
		fault := s.d.guard(logName, how, func() error {
			err := work()
			if errors.Is(err, raft.ErrLogNotFound) || errors.Is(err, raftboltdb.ErrKeyNotFound) {
				absent, err = err, nil
			}
			return err
		})
		if fault == nil {
			return absent
		}
		s.d.fail(fault)
	}
	runtime.Goexit()
	return nil
}

func get[T any](s logStore, read func() (T, error)) (value T, err error) {
	err = s.do(reading, func() (err error) {
		value, err = read()
		return err
	})
	return value, err
}

func checksum(entry *raft.Log) []byte {
	header := fmt.Appendf(nil, "%d %d %d ", entry.Index, entry.Term, entry.Type)
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.ChecksumIEEE(header), crc32.IEEETable, entry.Data))
}

func (s logStore) GetLog(index uint64, entry *raft.Log) error {
	return s.do(reading, func() error {
		if err := s.d.Log.GetLog(index, entry); err != nil {
			return err
		}
		sum := entry.Extensions
		entry.Extensions = nil
		if entry.Index != index || len(sum) > 0 && !bytes.Equal(sum, checksum(entry)) {
			return fmt.Errorf("entry %d fails its checksum", index)
		}
		return nil
	})
}

func (s logStore) StoreLogs(entries []*raft.Log) error {
	summed := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		summed[i] = new(*entry)
		summed[i].Extensions = checksum(entry)
	}
	return s.do(writing, func() error { return s.d.Log.StoreLogs(summed) })
}

func (s logStore) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s logStore) FirstIndex() (uint64, error) { return get(s, s.d.Log.FirstIndex) }

func (s logStore) LastIndex() (uint64, error) { return get(s, s.d.Log.LastIndex) }

func (s logStore) DeleteRange(first, last uint64) error {
	return s.do(writing, func() error { return s.d.Log.DeleteRange(first, last) })
}

func (s logStore) Set(key, value []byte) error {
	return s.do(writing, func() error { return s.d.Log.Set(key, value) })
}

func (s logStore) SetUint64(key []byte, value uint64) error {
	return s.do(writing, func() error { return s.d.Log.SetUint64(key, value) })
}

func (s logStore) Get(key []byte) ([]byte, error) {
	return get(s, func() ([]byte, error) { return s.d.Log.Get(key) })
}

func (s logStore) GetUint64(key []byte) (uint64, error) {
	return get(s, func() (uint64, error) { return s.d.Log.GetUint64(key) })
}
