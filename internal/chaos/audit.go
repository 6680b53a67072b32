package chaos

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/internal/backoff"
)

// audit tracks which records have reached the sink, and when.
type audit struct {
	schedule schedule
	dir      string

	mu sync.Mutex
	// output is the sink's folder in an exactly-once run. counts has, for each key, the sum of the counts in its
	// records there.
	output *outputFolder
	counts map[int64]int64
	// err is the first thing found wrong, after which nothing more is read.
	err error
	// offsets is how far each sink task's file has been read.
	offsets [tasks]int64

	// delays has an entry for each record: 0 until it arrives, and then 1 more than the milliseconds from its due time
	// to its first arrival.
	delays []uint32
	// nextMissing is the first record that has not arrived.
	nextMissing int64
	duplicated  int64
}

// watch reads until ctx ends, so that a file bolt's folder is also seen in the middle of a fault.
func (a *audit) watch(ctx context.Context) {
	for ctx.Err() == nil && a.read(false) == nil {
		backoff.Sleep(ctx, pollEvery)
	}
}

// read records the arrivals since the last call. rereadAll is as for outputFolder.read.
func (a *audit) read(rereadAll bool) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.err != nil:
	case a.output == nil:
		a.err = a.readArrivals()
	default:
		a.err = a.output.read(time.Now(), rereadAll, func(l line) error {
			a.counts[keyOf(l.N)] += l.Count
			return a.add(l.N, time.Now())
		})
	}
	return a.err
}

func (a *audit) readArrivals() error {
	for task := range a.offsets {
		data, err := readFrom(arrivalsFile(a.dir, task), a.offsets[task])
		if err != nil {
			return err
		}
		for ; len(data) >= arrivalSize; data = data[arrivalSize:] {
			a.offsets[task] += arrivalSize
			n, at := int64(binary.LittleEndian.Uint64(data)), time.Unix(0, int64(binary.LittleEndian.Uint64(data[8:])))
			if err := a.add(n, at); err != nil {
				return err
			}
		}
	}
	return nil
}

func readFrom(path string, offset int64) ([]byte, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.NewSectionReader(f, offset, 1<<62))
}

func (a *audit) add(n int64, at time.Time) error {
	if n < 0 || n > a.schedule.dueBy(at.Add(time.Second)) {
		return fmt.Errorf("the sink got record %d, which was never emitted", n)
	}
	if missing := n + 1 - int64(len(a.delays)); missing > 0 {
		a.delays = append(a.delays, make([]uint32, missing)...)
	}
	if a.delays[n] != 0 {
		a.duplicated++
		return nil
	}
	a.delays[n] = 1 + uint32(max(0, at.Sub(a.schedule.due(n)).Milliseconds()))
	for a.nextMissing < int64(len(a.delays)) && a.delays[a.nextMissing] != 0 {
		a.nextMissing++
	}
	return nil
}

// firstMissing returns the first record that was due by a time and has not arrived, if there is one.
func (a *audit) firstMissing(by time.Time) (n int64, ok bool, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.nextMissing, a.nextMissing < a.schedule.dueBy(by), a.err
}

// countErrors counts the records that were due by a time and have not arrived, and the arrivals that were repeats.
func (a *audit) countErrors(by time.Time) (missing, duplicated int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for n := a.nextMissing; n < a.schedule.dueBy(by); n++ {
		if n >= int64(len(a.delays)) || a.delays[n] == 0 {
			missing++
		}
	}
	return missing, a.duplicated
}

// longestDelay is that of the records that were due between two times.
func (a *audit) longestDelay(from, to time.Time) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	var longest uint32
	for n := a.schedule.dueBy(from); n < min(a.schedule.dueBy(to), int64(len(a.delays))); n++ {
		longest = max(longest, a.delays[n])
	}
	return time.Duration(longest) * time.Millisecond
}

// checkTotals compares the final totals, and the counts that records carried, with plain arithmetic.
func (a *audit) checkTotals(records int64, totals []line) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	want := map[int64]total{}
	for n := range records {
		t := want[keyOf(n)]
		want[keyOf(n)] = total{t.Count + 1, t.Sum + n}
	}
	var wrong []error
	for _, l := range totals {
		t, ok := want[l.Key]
		delete(want, l.Key)
		switch {
		case !ok:
			wrong = append(wrong, fmt.Errorf("key %d has an extra total", l.Key))
		case t != total{l.Count, l.Sum}:
			wrong = append(wrong, fmt.Errorf("key %d has %d records that sum to %d, and should have %d that sum to %d", l.Key, l.Count, l.Sum, t.Count, t.Sum))
		case a.counts[l.Key] != t.Count*(t.Count+1)/2:
			wrong = append(wrong, fmt.Errorf("the records of key %d were not counted from 1 to %d", l.Key, t.Count))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(want)) {
		wrong = append(wrong, fmt.Errorf("key %d has no total", key))
	}
	if len(wrong) > 0 {
		return fmt.Errorf("%d of the totals are wrong: %w", len(wrong), wrong[0])
	}
	return nil
}
