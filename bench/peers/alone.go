package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/internal/corpus"
	"github.com/galestream/gale/topology"
)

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
		if j != base {
			b.Record("  growth of the CPU for a word", "%.2f×", all.ratio(j, base, cost), rig.Target{})
			b.Record("  growth of the memory", "%.2f×", all.ratio(j, base, mebibytes), rig.Target{})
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
