// Package spill keeps the state that does not fit in a worker's memory, in a Pebble database.
//
// The database never outlasts its process, since checkpoints are the durable copy. So it has no write-ahead log, and
// nothing is synced. Stores write in large batches, and each is sorted and ingested as a file. So the memtable stays
// empty, and all the database's memory is cache.
package spill

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"

	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/watch"
)

// Config is what a Tier works with.
type Config struct {
	// Dir returns the folder in which the database may make its own. It is called before each file is written, which
	// its error prevents.
	Dir func() (string, error)
	// Budget is the limit of the stores' state.Budget. The cache and the buffers are sized from it.
	Budget int64
	Log    *slog.Logger
	// Retry is told of a write that has failed so many times before. It reports, perhaps after a wait, whether to try again.
	Retry func(err error, failures int) bool
	// Failed is told of every error that is not retried, before a store sees it.
	Failed func(error)
}

// Tier is the disk tier of one worker. It has a database for as long as any of its stores is open. It is safe for
// concurrent use.
type Tier struct {
	config Config
	// ctx ends the waits for compactions.
	ctx context.Context

	mu     sync.Mutex
	db     *database
	stores int
	opened uint32
}

// New returns a tier that as yet uses no memory, file or goroutine.
func New(ctx context.Context, config Config) *Tier { return &Tier{config: config, ctx: ctx} }

// Open returns an empty disk for one store.
func (t *Tier) Open() (state.Disk, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.db == nil {
		db, err := openDatabase(t.ctx, t.config)
		if err != nil {
			return nil, t.check(err)
		}
		t.db = db
	}
	t.stores++
	t.opened++
	return newDisk(t, t.opened), nil
}

func (t *Tier) release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stores--
	if t.stores == 0 {
		t.db.close()
		t.db = nil
	}
}

func (t *Tier) check(err error) error {
	if err != nil {
		t.config.Failed(err)
	}
	return err
}

type database struct {
	*pebble.DB
	ctx       context.Context
	config    Config
	options   *pebble.Options
	dir       string
	files     *files
	iterators iterators
	// compacting counts the compactions in progress, and compacted tells of the end of each.
	compacting atomic.Int32
	compacted  watch.Signal
}

const (
	// minCache has room for the filters and indexes of some millions of keys.
	minCache = 8 << 20
	// A write waits while a read might have to look in maxOverlap files that are not yet compacted.
	maxOverlap = 20
	// A compaction starts at half of compactAt such files. Pebble's defaults for that, and for the ratio of one level
	// to the next, suit larger files than a store writes, and rewrite each record nearly twice as often.
	compactAt, levelRatio = 12, 5
	// It also starts at maxFiles files that are not yet compacted, however few of them overlap at any one key.
	maxFiles = 4 * maxOverlap
)

func openDatabase(ctx context.Context, config Config) (*database, error) {
	db := &database{ctx: ctx, config: config}
	err := retry(config, func() error {
		parent, err := config.Dir()
		if err == nil {
			db.dir, err = os.MkdirTemp(parent, "state-")
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	db.files = newFiles(config)
	db.options = db.newOptions()
	db.DB, err = pebble.Open(db.dir, db.options)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(db.dir))
	}
	config.Log.Info("the state has outgrown state_memory, and the rest goes to disk", "dir", db.dir)
	return db, nil
}

func (db *database) newOptions() *pebble.Options {
	o := &pebble.Options{
		FS: db.files, Logger: logger{db.config},
		// This format has blocks of rows, which cost less than columns in a read of one key.
		FormatMajorVersion: pebble.FormatFlushableIngestExcises,

		DisableWAL: true, MaxManifestFileSize: 256 << 10,
		// The memtable is charged to the cache.
		MemTableSize: 64 << 10, CacheSize: max(db.config.Budget/2, minCache),
		L0CompactionThreshold: compactAt, L0CompactionFileThreshold: maxFiles, L0StopWritesThreshold: maxOverlap, MaxOpenFiles: 4096,
		CompactionConcurrencyRange: func() (int, int) { return 1, max(1, runtime.GOMAXPROCS(0)/2) },
		EventListener: &pebble.EventListener{
			CompactionBegin: func(pebble.CompactionInfo) { db.compacting.Add(1) },
			CompactionEnd: func(pebble.CompactionInfo) {
				db.compacting.Add(-1)
				db.compacted.Notify()
			},
			BackgroundError: func(err error) {
				if !errors.Is(err, pebble.ErrCancelledCompaction) {
					db.config.Failed(err)
				}
			},
			// By default this is fatal. The read that finds it returns an error too.
			DataCorruption: func(pebble.DataCorruptionInfo) {},
		},
	}
	// Reads are spread evenly, so they are no guide to what is worth compacting.
	o.Experimental.ReadSamplingMultiplier = -1
	o.Experimental.LevelMultiplier = levelRatio
	// A read that misses the cache pays for a whole block, so blocks are small and plain.
	for i := range o.Levels {
		o.TargetFileSizes[i] = 4 << 20
		o.Levels[i] = pebble.LevelOptions{
			BlockSize: 2 << 10, IndexBlockSize: 256 << 10, FilterPolicy: bloom.FilterPolicy(10),
			Compression: func() *sstable.CompressionProfile { return sstable.NoCompression },
		}
	}
	o.EnsureDefaults()
	return o
}

// awaitCompactions keeps the writes from outrunning them. Pebble does that only for its memtable. It waits only for
// one that has begun, since files can pile up in ways that Pebble sees no need to compact.
func (db *database) awaitCompactions() error {
	for {
		compacted := db.compacted.Changed()
		m := db.Metrics()
		if m.Levels[0].Sublevels < maxOverlap || db.compacting.Load() == 0 {
			// A filter is read whole, so those of the last level help only while the cache has room for them all.
			db.iterators.lastFilters.Store(m.Levels[len(m.Levels)-1].TablesSize/filterShare < db.options.CacheSize)
			return nil
		}
		select {
		case <-compacted:
		case <-db.ctx.Done():
			return db.ctx.Err()
		}
	}
}

// filterShare is about how many times larger a file of short records is than its filter and its index.
const filterShare = 12

func (db *database) close() {
	db.files.abandoned.Store(true)
	db.iterators.expire()
	if err := errors.Join(db.Close(), os.RemoveAll(db.dir)); err != nil {
		db.config.Log.Warn("cannot remove the state that was on disk", "error", err)
	}
}

// logger passes on what Pebble says.
type logger struct{ config Config }

func (l logger) Infof(format string, args ...any)  { l.config.Log.Debug(fmt.Sprintf(format, args...)) }
func (l logger) Errorf(format string, args ...any) { l.config.Log.Warn(fmt.Sprintf(format, args...)) }

// Fatalf must not return. As the manifest is in memory, only a bug leads here, and no fault of the disk.
func (l logger) Fatalf(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	l.config.Failed(err)
	panic(err)
}
