package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"

	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/bench/internal/workload"
)

const (
	// firstTime, in milliseconds, starts a window.
	firstTime = 1_740_819_600_000

	backfillRecords, backfillFiles = 1_500_000, 30
	// backfillWindow, in milliseconds, holds one record of each of as many keys.
	backfillWindow = 10_000
	backfillSpec   = `name: backfill
spouts:
  - {id: in, type: file, parallelism: %d, with: {path: "%s/*", format: jsonl, fields: [key, ts]}, event_time: {field: ts}}
bolts:
  - {id: totals, type: window, parallelism: 2, with: {size: 10s, time: ts}, inputs: [{from: in, grouping: fields, fields: [key]}]}
  - {id: out, type: file, with: {dir: out}, inputs: [{from: totals}]}`

	// Both inputs of the join have heldRate records in a second of event time. One is read at that rate, for heldSeconds.
	heldRate, heldSeconds = 5000, 42
	freeRecords           = 3_000_000
	heldSpec              = `name: held
spouts:
  - {id: free, type: file, with: {path: free, format: jsonl, fields: [key, ts]}, event_time: {field: ts}}
  - {id: held, type: file, with: {path: held, format: jsonl, fields: [key, ts], rate: %d}, event_time: {field: ts}}
bolts:
  - id: pairs
    type: join
    parallelism: 2
    with: {size: 1s, time: ts}
    inputs: [{from: free, grouping: fields, fields: [key]}, {from: held, grouping: fields, fields: [key]}]
  - {id: out, type: file, with: {dir: out}, inputs: [{from: pairs}]}`
)

var errNoProc = notInstalled{errors.New("it reads memory from Linux's /proc")}

// ordered yields the records from up to to, of a stream with rate records in a second, each with a key of its own.
func ordered(from, to, rate int) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := from; i < to; i++ {
			if !yield(fmt.Sprintf(`{"key":"key-%08d","ts":%d}`, i, timeOf(i, rate))) {
				return
			}
		}
	}
}

func timeOf(record, rate int) int64 { return firstTime + int64(record)*1000/int64(rate) }

// windowOf returns the fields with which a record's row starts, in windows of size milliseconds.
func windowOf(record, rate int, size int64) string {
	start := timeOf(record, rate) / size * size
	return fmt.Sprintf(`"key":"key-%08d",%s`, record, workload.Bounds(start, start+size))
}

// runChecked measures `gale run` on a spec that must write the rows want to the folder out.
func (b *bench) runChecked(ctx context.Context, dir, spec string, want workload.Rows) (rig.Cost, error) {
	out := filepath.Join(dir, "out")
	defer os.RemoveAll(out)
	c, err := rig.RunLocal(ctx, b.gale, dir, spec)
	if err != nil {
		return c, err
	}
	rig.Logf("%s: %v", filepath.Base(dir), c)
	return c, want.Check(out)
}

// backfill compares the memory for ordered records in one file with that for the same records in many.
func (b *bench) backfill(ctx context.Context) error {
	if runtime.GOOS != "linux" {
		return errNoProc
	}
	const rate, each = 1000, backfillRecords / backfillFiles
	dir := filepath.Join(b.Dir, "backfill")
	defer os.RemoveAll(dir)
	err := workload.WriteLines(filepath.Join(dir, "one", "all"), ordered(0, backfillRecords, rate))
	for name, part := range rand.New(rand.NewPCG(1, 1)).Perm(backfillFiles) {
		err = errors.Join(err, workload.WriteLines(filepath.Join(dir, "many", fmt.Sprintf("%02d", name)), ordered(part*each, (part+1)*each, rate)))
	}
	if err != nil {
		return err
	}
	rows := make([]string, backfillRecords)
	for i := range rows {
		rows[i] = "{" + windowOf(i, rate, backfillWindow) + `,"count":1}`
	}
	want := workload.NewRows(rows)
	runs := []struct {
		title, folder string
		tasks         int
		peaks, ratios []float64
	}{
		{title: "peak memory for 1.5 million ordered records in one file", folder: "one", tasks: 1},
		{title: "  in 30 files, named in another order", folder: "many", tasks: 1},
		{title: "  in those files, read by 2 tasks", folder: "many", tasks: 2},
	}
	for round := range b.Rounds {
		for i := range runs {
			r := &runs[i]
			c, err := b.runChecked(ctx, dir, fmt.Sprintf(backfillSpec, r.tasks, r.folder), want)
			if err != nil {
				return err
			}
			r.peaks = append(r.peaks, c.Peak)
			r.ratios = append(r.ratios, c.Peak/runs[0].peaks[round])
		}
	}
	for i, r := range runs {
		b.Record(r.title, "%.0f MiB", r.peaks, rig.Target{})
		if i > 0 {
			b.Record("    against one file", "%.2f×", r.ratios, rig.Target{AtMost: 1.5})
		}
	}
	return nil
}

// held follows the memory of a join, of which one input is slow and the other could be read far ahead. It runs once.
func (b *bench) held(ctx context.Context) error {
	if runtime.GOOS != "linux" {
		return errNoProc
	}
	dir := filepath.Join(b.Dir, "held")
	defer os.RemoveAll(dir)
	rows := make([]string, heldRate*heldSeconds)
	for i := range rows {
		rows[i] = fmt.Sprintf(`{%s,"left_ts":%d,"right_ts":%[2]d}`, windowOf(i, heldRate, 1000), timeOf(i, heldRate))
	}
	err := errors.Join(
		workload.WriteLines(filepath.Join(dir, "free"), ordered(0, freeRecords, heldRate)),
		workload.WriteLines(filepath.Join(dir, "held"), ordered(0, len(rows), heldRate)))
	if err != nil {
		return err
	}
	c, err := b.runChecked(ctx, dir, fmt.Sprintf(heldSpec, heldRate), workload.NewRows(rows))
	if err != nil {
		return err
	}
	highestBy := func(seconds float64) (mebibytes float64) {
		for _, s := range c.Samples {
			if s.At <= seconds {
				mebibytes = max(mebibytes, s.Resident)
			}
		}
		return mebibytes
	}
	b.Heading("a join with one input held to 5,000 records a second")
	for _, seconds := range []float64{5, 10, 20, 30, 40} {
		b.Record(fmt.Sprintf("  peak memory after %.0f s", seconds), "%.0f MiB", []float64{highestBy(seconds)}, rig.Target{})
	}
	b.Record("  its growth from 5 s to 40 s", "%.2f×", []float64{highestBy(40) / highestBy(5)}, rig.Target{AtMost: 1.25})
	// A join that had read all of the free input within 5 s would not grow either.
	b.Record("  peak memory to the end", "%.0f MiB", []float64{c.Peak}, rig.Target{AtMost: 200})
	return nil
}
