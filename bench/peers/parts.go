package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/corpus"
	"github.com/galestream/gale/topology"
)

const (
	latencyRate = 10_000
	checkPasses = 5
	// minSpeedShare is the share of its speed that Flink must keep on a smaller heap.
	minSpeedShare = 0.95
)

var (
	wide, narrow = shape{3, 5, 8, 12}, shape{1, 2, 2, 2}

	galeAcked  = job{name: "Gale, acked, 5/8/12 on 3 workers", engine: gale, guarantee: topology.AtLeastOnce, shape: wide}
	galeExact  = job{name: "Gale, exactly once, 2/2/2 on 1 worker", engine: gale, guarantee: topology.ExactlyOnce, shape: narrow}
	galeBare   = job{name: "Gale, no guarantee, 2/2/2 on 1 worker", engine: gale, guarantee: topology.AtMostOnce, shape: narrow}
	flinkWide  = job{name: "Flink, no checkpoints, 5/8/12 on 3 task managers", engine: flink, shape: wide}
	flinkBest  = job{name: "Flink, no checkpoints, 2/2/2 on 1 task manager", engine: flink, shape: narrow}
	flinkExact = job{name: "Flink, keyed state and checkpoints, 2/2/2 on 1 task manager", engine: flink, guarantee: topology.ExactlyOnce, shape: narrow}

	// stormTunings starts with Storm's defaults.
	stormTunings = []tuning{{1, 0}, {100, 500}, {500, 5000}}
	// heaps are the sizes, in MiB, that are searched for Flink's smallest.
	heaps = []int{32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024}
)

func millions(r result) float64  { return r.speed / 1e6 }
func perCore(r result) float64   { return r.speed / 1e6 / r.cores }
func cores(r result) float64     { return r.cores }
func mebibytes(r result) float64 { return r.mebibytes }

func stormAcked(t tuning) job {
	name := fmt.Sprintf("Storm, acked, 5/8/12 on 3 workers, batch %d, pending %d", t.batch, t.pending)
	return job{name: name, engine: storm, guarantee: topology.AtLeastOnce, shape: wide, tuning: t}
}

// bestStorm tries each tuning once, the first time that it is called.
func (b *bench) bestStorm(ctx context.Context) (job, error) {
	if b.storm == (tuning{}) && slices.Contains(b.engines, storm) {
		rig.Logf("tuning Storm")
		var best float64
		for _, t := range stormTunings {
			r, err := b.measure(ctx, stormAcked(t))
			if err != nil {
				return job{}, err
			} else if r.speed > best {
				best, b.storm = r.speed, t
			}
		}
	}
	return stormAcked(b.storm), nil
}

// check makes sure, on a finite run of each job, that what is timed also counts right.
func (b *bench) check(ctx context.Context) error {
	// With batches, the last lines of a finite input to Storm are not acked.
	unbatched := stormAcked(tuning{batch: 1, pending: 100})
	for _, j := range b.chosen(galeAcked, galeExact, galeBare, flinkWide, flinkBest, flinkExact, unbatched) {
		j.passes = checkPasses
		err := b.withJob(ctx, j, func(e engine, _ string) error {
			if _, err := await(ctx, e, func(f metrics) bool { return f["ended"] >= float64(j.spouts) }); err != nil {
				return err
			}
			// Another process may publish its last counts a moment later.
			backoff.Sleep(ctx, 500*time.Millisecond)
			f, err := e.metrics(ctx)
			if err != nil {
				return err
			}
			return b.CheckCounts(f, j.passes)
		})
		if err != nil {
			return err
		}
		rig.Logf("  %s: the counts are right", j.name)
	}
	return nil
}

func (b *bench) speed(ctx context.Context) error {
	stormBest, err := b.bestStorm(ctx)
	if err != nil {
		return err
	}
	galeTLS := galeAcked
	galeTLS.name, galeTLS.host = galeAcked.name+", links in TLS", tlsHost
	jobs := []job{flinkWide, galeAcked, galeTLS, flinkBest, galeBare, flinkExact, galeExact, stormBest}
	all, err := b.interleave(ctx, jobs...)
	if err != nil {
		return err
	}
	for _, j := range jobs {
		b.Record(j.name+": M words/s", "%.2f", all.of(j, millions), rig.Target{})
		b.Record("  M words a CPU-second", "%.2f", all.of(j, perCore), rig.Target{})
	}
	b.Record("acked, against Flink in the same shape", "%.2f×", all.ratio(galeAcked, flinkWide, millions), rig.Target{AtLeast: 1.5})
	b.Record("acked, against Flink's best shape", "%.2f×", all.ratio(galeAcked, flinkBest, millions), rig.Target{AtLeast: 2.5})
	b.Record("acked, against acked Storm", "%.1f×", all.ratio(galeAcked, stormBest, millions), rig.Target{AtLeast: 10})
	b.Record("exactly once, against Flink with keyed state", "%.2f×", all.ratio(galeExact, flinkExact, millions), rig.Target{AtLeast: 2})
	b.Record("no guarantee, against Flink's best shape", "%.2f×", all.ratio(galeBare, flinkBest, millions), rig.Target{AtLeast: 2.2})
	b.Record("acked in TLS, against plain links", "%.2f×", all.ratio(galeTLS, galeAcked, millions), rig.Target{})
	if speeds := all.of(flinkWide, millions); len(speeds) > 0 {
		b.flinkSpeed = rig.Median(speeds) * 1e6
	}
	return nil
}

func (b *bench) latency(ctx context.Context) error {
	theirs, err := b.bestStorm(ctx)
	if err != nil {
		return err
	}
	ours := galeAcked
	ours.rate, theirs.rate = latencyRate, latencyRate
	all, err := b.interleave(ctx, ours, theirs)
	if err != nil {
		return err
	}
	for _, p := range []struct {
		name   string
		metric func(result) float64
		atMost float64
	}{{"p50", func(r result) float64 { return r.p50 }, 3}, {"p99", func(r result) float64 { return r.p99 }, 5}} {
		b.Record("due to acked at 10,000 lines/s, "+p.name+": Gale", "%.2f ms", all.of(ours, p.metric), rig.Target{AtMost: p.atMost})
		b.Record("  "+theirs.name, "%.2f ms", all.of(theirs, p.metric), rig.Target{})
		b.Record("  Gale against Storm", "%.2f×", all.ratio(ours, theirs, p.metric), rig.Target{AtMost: 1})
	}
	b.Record("CPU of that, in cores: Gale", "%.2f", all.of(ours, cores), rig.Target{AtMost: 0.6})
	return nil
}

func flinkOn(heap int) job {
	j := flinkWide
	j.name, j.heap = fmt.Sprintf("%s, heap of %d MiB", j.name, heap), heap
	return j
}

// smallestFlink bisects the heaps. One on which Flink fails is too small.
func (b *bench) smallestFlink(ctx context.Context) (job, error) {
	if !slices.Contains(b.engines, flink) {
		return flinkWide, nil
	}
	rig.Logf("searching for Flink's smallest heap")
	if b.flinkSpeed == 0 {
		r, err := b.measure(ctx, flinkWide)
		if err != nil {
			return job{}, err
		}
		b.flinkSpeed = r.speed
	}
	found := sort.Search(len(heaps), func(i int) bool {
		r, err := b.measure(ctx, flinkOn(heaps[i]))
		if err != nil {
			rig.Logf("  %.300v", err)
		}
		return err == nil && r.speed >= minSpeedShare*b.flinkSpeed
	})
	return flinkOn(append(heaps, defaultHeap)[found]), ctx.Err()
}

func (b *bench) memory(ctx context.Context) error {
	theirs, err := b.smallestFlink(ctx)
	if err != nil {
		return err
	}
	all, err := b.interleave(ctx, galeAcked, theirs)
	if err != nil {
		return err
	}
	b.Record("summed PSS at full load: "+galeAcked.name+", with its 3 nodes", "%.0f MiB", all.of(galeAcked, mebibytes), rig.Target{})
	b.Record("  "+theirs.name, "%.0f MiB", all.of(theirs, mebibytes), rig.Target{})
	b.Record("  the speed that Flink keeps on that heap", "%.0f%%", all.of(theirs, func(r result) float64 { return 100 * r.speed / b.flinkSpeed }), rig.Target{})
	b.Record("  Gale against Flink", "%.3f×", all.ratio(galeAcked, theirs, mebibytes), rig.Target{AtMost: 1.0 / 3})
	return nil
}

// idle times the CPU of three nodes and three workers whose spouts have nothing more to emit.
func (b *bench) idle(ctx context.Context) error {
	acked := galeAcked
	acked.passes, acked.stay = 1, true
	exact := acked
	exact.name, exact.guarantee = "Gale, exactly once, 5/8/12 on 3 workers", topology.ExactlyOnce
	all, err := b.interleave(ctx, acked, exact)
	for _, j := range []job{acked, exact} {
		b.Record("CPU when idle, of one core: "+j.name, "%.1f%%", all.of(j, func(r result) float64 { return 100 * r.cores }), rig.Target{AtMost: 3})
	}
	return err
}

// tuples times the engine with no work to do.
func (b *bench) tuples(ctx context.Context) error {
	pair, spread := shape{workers: 1, spouts: 1, counts: 1}, shape{workers: 3, spouts: 3, counts: 3}
	jobs := []job{
		{name: "a spout alone, no guarantee", engine: gale, guarantee: topology.AtMostOnce, shape: shape{workers: 1, spouts: 1}, size: 8},
		{name: "a spout to a null bolt, no guarantee", engine: gale, guarantee: topology.AtMostOnce, shape: pair, size: 8},
		{name: "a spout to a null bolt, acked", engine: gale, guarantee: topology.AtLeastOnce, shape: pair, size: 8},
		{name: "100-byte tuples, acked, 3/3 on 3 workers", engine: gale, guarantee: topology.AtLeastOnce, shape: spread, size: 100},
		{name: "10 KiB tuples, acked, 3/3 on 3 workers", engine: gale, guarantee: topology.AtLeastOnce, shape: spread, size: 10 << 10},
	}
	all, err := b.interleave(ctx, jobs...)
	for _, j := range jobs {
		b.Record(j.name+": M tuples/s", "%.3f", all.of(j, millions), rig.Target{})
		if j.shape == spread {
			b.Record("  MiB/s", "%.0f", all.of(j, func(r result) float64 { return r.speed * float64(j.size) / (1 << 20) }), rig.Target{})
		}
	}
	return err
}

// growth compares the acked word count with one of ten times the tasks, and one of ten times the keys.
func (b *bench) growth(ctx context.Context) (err error) {
	base, keys := galeAcked, galeAcked
	base.text, err = b.writeSuffixedText("0000000000")
	if err != nil {
		return err
	}
	keys.text, err = b.writeSuffixedText("0123456789")
	if err != nil {
		return err
	}
	tasks := base
	base.name, keys.name, tasks.name = "acked, 5/8/12, a digit added to each word", "ten times the keys", "ten times the tasks"
	tasks.shape = shape{wide.workers, 10 * wide.spouts, 10 * wide.splits, 10 * wide.counts}
	all, err := b.interleave(ctx, base, tasks, keys)
	cost := func(r result) float64 { return 1e9 * r.cores / r.speed }
	for _, j := range []job{base, tasks, keys} {
		b.Record(j.name+": CPU for a word", "%.0f ns", all.of(j, cost), rig.Target{})
		b.Record("  summed PSS", "%.0f MiB", all.of(j, mebibytes), rig.Target{})
		if j.name != base.name {
			b.Record("  growth of the CPU for a word", "%.2f×", all.ratio(j, base, cost), rig.Target{AtMost: 1.4})
			b.Record("  growth of the memory", "%.2f×", all.ratio(j, base, mebibytes), rig.Target{AtMost: 2})
		}
	}
	return err
}

// writeSuffixedText writes a copy of the text for each digit, which ends all its words. So two texts can differ in nothing
// but the number of keys.
func (b *bench) writeSuffixedText(digits string) (string, error) {
	var out strings.Builder
	for _, digit := range digits {
		for _, line := range b.Lines {
			for word := range corpus.Words(line) {
				out.WriteString(word + string(digit) + " ")
			}
			out.WriteByte('\n')
		}
	}
	path := filepath.Join(b.Dir, digits+".txt")
	return path, os.WriteFile(path, []byte(out.String()), 0o600)
}
