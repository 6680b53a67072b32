package segment

import (
	"errors"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/galestream/gale/internal/scratch"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
)

type folder func() (string, error)

func (f folder) Path() (string, error) { return f() }
func (folder) Writable() bool          { return true }

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func fill(heap *Heap, records int64) {
	value := make([]byte, 1<<10)
	for i := range records {
		heap.Add("t", state.Record{Key: wire.AppendInt(nil, i), Value: value})
	}
}

func TestTheChangesOfManyTasksTakeLittleMemoryAndFewFiles(t *testing.T) {
	const tasks, limit, records = 32, 32 << 10, 1500
	spool, before := newSpool(t), liveBytes()
	var heaps []*Heap
	for i := range tasks {
		heaps = append(heaps, NewHeap(spool, "c", limit))
		fill(heaps[i], records)
	}
	if grown := liveBytes() - before; grown > 4*tasks*limit || len(spool.files) > tasks {
		t.Errorf("they take %d bytes and %d files", grown, len(spool.files))
	}
	for _, heap := range heaps {
		runs := must(heap.Take())
		if got := must(contents(runs.Read())); len(got) != records {
			t.Errorf("a task has %d records", len(got))
		}
		runs.Release()
	}
	if len(spool.files) > 0 {
		t.Errorf("%d files are left open", len(spool.files))
	}
}

func TestARunStopsGrowingWhenTheFolderHasNoRoom(t *testing.T) {
	dir, room := t.TempDir(), 3
	spool := NewSpool(folder(func() (string, error) {
		room--
		if room < 0 {
			return "", syscall.ENOSPC
		}
		return dir, nil
	}), 0, func(error) {})
	defer spool.Close()
	heap := NewHeap(spool, "c", 4<<20)
	fill(heap, 5000)
	if _, err := heap.Take(); !errors.Is(err, syscall.ENOSPC) || len(spool.files) > 0 {
		t.Errorf("got %v, with %d files open", err, len(spool.files))
	}
}

func TestASpoolWithNowhereToWriteUsesMemory(t *testing.T) {
	const records = 2000
	heap := NewHeap(NewSpool(scratch.In(filepath.Join(t.TempDir(), "none")), 0, func(err error) { t.Error(err) }), "c", 512<<10)
	fill(heap, records)
	if got := must(contents(must(heap.Take()).Read())); len(got) != records {
		t.Errorf("there are %d records", len(got))
	}
}
