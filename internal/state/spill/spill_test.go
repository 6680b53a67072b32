package spill

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/galestream/gale/internal/state"
)

func configIn(t *testing.T, dir string) Config {
	return Config{
		Dir: func() (string, error) { return dir, nil }, Budget: 1 << 20, Log: slog.New(slog.DiscardHandler),
		Retry: func(error, int) bool { return false }, Failed: func(err error) { t.Error(err) },
	}
}

func open(t *testing.T, tier *Tier) state.Disk {
	t.Helper()
	d, err := tier.Open()
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func write(d state.Disk, entries map[string]string) error {
	return d.Write(func(yield func(key, value []byte) bool) {
		for key, value := range entries {
			if !yield([]byte(key), []byte(value)) {
				return
			}
		}
	})
}

func numbered(n int) map[string]string {
	entries := map[string]string{}
	for i := range n {
		entries[fmt.Sprint("key ", i)] = fmt.Sprint("value ", i)
	}
	return entries
}

// matchesMap makes random calls, whose keys are often empty, or prefixes of each other.
func matchesMap(d state.Disk, random *rand.Rand) (err error) {
	model := map[string]string{}
	key := func() string {
		k := make([]byte, random.IntN(4))
		for i := range k {
			k[i] = "\x00ab\xff"[random.IntN(4)]
		}
		return []string{"", "a long prefix"}[random.IntN(2)] + string(k)
	}
	get := func(k string) error {
		if got, err := d.Get([]byte(k)); err != nil || string(got) != model[k] || (got == nil) != (model[k] == "") {
			return fmt.Errorf("%q has %q, want %q: %w", k, got, model[k], err)
		}
		return nil
	}
	for step := 0; step < 400 && err == nil; step++ {
		from, to := key(), key()
		outside := func(k string) bool { return k < from || k >= to }
		switch random.IntN(12) {
		case 0, 1:
			entries := map[string]string{}
			for range random.IntN(40) {
				entries[key()] = []string{"", fmt.Sprint(step), fmt.Sprint(-step)}[random.IntN(3)]
			}
			maps.Copy(model, entries)
			maps.DeleteFunc(model, func(_, value string) bool { return value == "" })
			err = write(d, entries)
		case 2:
			maps.DeleteFunc(model, func(k, _ string) bool { return !outside(k) })
			err = d.DeleteRange([]byte(from), []byte(to))
		case 3, 4, 5:
			want, backward, limit := slices.DeleteFunc(slices.Sorted(maps.Keys(model)), outside), random.IntN(2) == 0, 1+random.IntN(60)
			if backward {
				slices.Reverse(want)
			}
			var got []string
			var within error
			err = d.Scan([]byte(from), []byte(to), backward, func(k, value []byte) bool {
				within = errors.Join(within, get(key()), d.Scan(nil, k, false, func(_, _ []byte) bool { return false }))
				if string(value) == model[string(k)] {
					got = append(got, string(k))
				}
				return len(got) < limit
			})
			want = want[:min(limit, len(want))]
			if !slices.Equal(got, want) {
				err = fmt.Errorf("from %q to %q there are %q, want %q", from, to, got, want)
			}
			err = errors.Join(err, within)
		default:
			err = get(from)
		}
	}
	return err
}

func TestEachStoreHasAnOrderedMapOfItsOwnAndTheLastRemovesTheFiles(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	tier := New(t.Context(), configIn(t, dir))
	var wg sync.WaitGroup
	for seed := range uint64(4) {
		wg.Go(func() {
			for round := range uint64(3) {
				d := open(t, tier)
				if err := matchesMap(d, rand.New(rand.NewPCG(seed, round))); err != nil {
					t.Errorf("seed %d, %d: %v", seed, round, err)
				}
				d.Close()
			}
		})
	}
	wg.Wait()
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestAWriteMayBeLargerThanItsBuffer(t *testing.T) {
	t.Parallel()
	d := open(t, New(t.Context(), configIn(t, t.TempDir())))
	defer d.Close()
	entries := numbered(60_000)
	entries["large"] = string(bytes.Repeat([]byte{'x'}, 3<<20))
	got := map[string]string{}
	err := errors.Join(write(d, entries), d.Scan(nil, []byte{0xff}, false, func(key, value []byte) bool {
		got[string(key)] = string(value)
		return true
	}))
	if err != nil || !maps.Equal(got, entries) {
		t.Errorf("got %d of %d entries: %v", len(got), len(entries), err)
	}
}

func TestAFailedWriteIsRetriedOrReported(t *testing.T) {
	t.Parallel()
	for _, again := range []bool{true, false} {
		ctx, cancel := context.WithCancel(t.Context())
		config := configIn(t, t.TempDir())
		var tier *Tier
		var reported atomic.Bool
		config.Failed = func(error) { reported.Store(true) }
		config.Retry = func(_ error, failures int) bool {
			return again && (failures < 2 || os.Mkdir(tier.db.dir, 0o700) == nil)
		}
		tier = New(ctx, config)
		d := open(t, tier)
		if err := os.Remove(tier.db.dir); err != nil {
			t.Fatal(err)
		}
		err := write(d, numbered(10))
		if value, _ := d.Get([]byte("key 1")); (err == nil) != again || reported.Load() == again || (value != nil) != again {
			t.Errorf("with retries %v: error %v, reported %v, value %q", again, err, reported.Load(), value)
		}
		cancel()
		d.Close()
	}
}

// fillingDisk takes a byte of each write, and is then full.
type fillingDisk struct{ data []byte }

func (d *fillingDisk) Write(data []byte) (int, error) {
	d.data = append(d.data, data[0])
	if len(data) > 1 {
		return 1, syscall.ENOSPC
	}
	return 1, nil
}

func TestAWriteGoesOnFromWhereTheDiskWasFull(t *testing.T) {
	t.Parallel()
	var disk fillingDisk
	w := retryingWriter{&disk, newFiles(Config{Retry: func(error, int) bool { return true }})}
	if n, err := w.Write([]byte("state")); n != 5 || err != nil || string(disk.data) != "state" {
		t.Errorf("wrote %q, and returned %d, %v", disk.data, n, err)
	}
}

func TestADamagedFileIsReportedAndNotTakenForAMissingKey(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	config := configIn(t, dir)
	var reported atomic.Bool
	config.Failed = func(error) { reported.Store(true) }
	d := open(t, New(t.Context(), config))
	defer d.Close()
	if err := write(d, numbered(5000)); err != nil {
		t.Fatal(err)
	}
	tables, _ := filepath.Glob(filepath.Join(dir, "*", "*"))
	if len(tables) != 1 {
		t.Fatalf("the files are %q", tables)
	}
	data, _ := os.ReadFile(tables[0])
	at := bytes.Index(data, []byte("value 2500"))
	f, err := os.OpenFile(tables[0], os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if _, err := f.WriteAt([]byte("other"), int64(at)); err != nil {
		t.Fatal(err)
	}
	if value, err := d.Get([]byte("key 2500")); err == nil || !reported.Load() {
		t.Errorf("got %q, %v", value, err)
	}
	if err := d.Scan(nil, []byte{0xff}, false, func(_, _ []byte) bool { return true }); err == nil {
		t.Error("a scan passed over the damage")
	}
}

// A restore writes like this. Each file lies on the last, and yet no key is in more than two.
func TestWritesThatClimbThroughTheKeysDoNotWaitForEver(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	tier := New(ctx, configIn(t, t.TempDir()))
	d := open(t, tier)
	defer d.Close()
	const steps = 400
	for i := range steps {
		if err := write(d, map[string]string{fmt.Sprintf("%04d", i): "old", fmt.Sprintf("%04d", i+1): "new"}); err != nil {
			t.Fatal(err)
		}
	}
	for tier.db.Metrics().Levels[0].Sublevels > maxFiles {
		if ctx.Err() != nil {
			t.Fatal("the files were never compacted")
		}
		time.Sleep(time.Millisecond)
	}
	if got, err := d.Get(fmt.Appendf(nil, "%04d", steps/2)); string(got) != "old" {
		t.Errorf("got %q, with the error %v", got, err)
	}
}
