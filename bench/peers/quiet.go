package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/topology"
)

// quiet times the CPU of three nodes and three workers that write numbers to files, far below their top speed.
func (b *bench) quiet(ctx context.Context) error {
	numbers := func(rate int, steps ...string) job {
		name := fmt.Sprintf("%d records a second, through %d steps to files", rate, len(steps))
		return job{name: name, engine: gale, guarantee: topology.AtLeastOnce, shape: shape{workers: 3}, rate: rate, steps: append([]string{}, steps...)}
	}
	steps := []string{"type: filter, with: {where: n >= 0}", "type: map, with: {fields: [{name: twice, expr: n * 2}]}"}
	jobs := []job{numbers(1000), numbers(10_000), numbers(1000, steps...), numbers(10_000, steps...)}
	all, err := b.interleave(ctx, jobs...)
	for _, j := range jobs {
		b.Record(j.name+": CPU, in cores", "%.3f", all.of(j, cores), rig.Target{AtMost: map[int]float64{1000: 0.11, 10_000: 0.18}[j.rate]})
		b.Record("  emit to ack, p50", "%.2f ms", all.of(j, func(r result) float64 { return r.p50 }), rig.Target{})
		b.Record("  p99", "%.2f ms", all.of(j, func(r result) float64 { return r.p99 }), rig.Target{AtMost: 5})
	}
	return err
}

// numbersSpec has a task of each component for each worker.
func numbersSpec(j job, dir string) []byte {
	spec := fmt.Appendf(nil, "name: numbers\nworkers: %[1]d\nspouts:\n- {id: s0, type: sequence, parallelism: %[1]d, with: {rate: %d}}\nbolts:\n", j.workers, j.rate)
	sink := fmt.Sprintf("type: file, with: {dir: %q}", filepath.Join(dir, "out"))
	for i, step := range slices.Concat(j.steps, []string{sink}) {
		spec = fmt.Appendf(spec, "- {id: s%d, parallelism: %d, inputs: [{from: s%d}], %s}\n", i+1, j.workers, i, step)
	}
	return spec
}

// latencies returns those that Gale reports, which are of the last five seconds.
func (s *submission) latencies(ctx context.Context) (p50, p99 float64, err error) {
	m, err := s.cluster.Client.Metrics(ctx, s.topology, false)
	if err != nil {
		return 0, 0, err
	}
	spout := m.Components[0]
	if spout.AckRate < 0.9*float64(s.rate) || spout.Latency == nil {
		return 0, 0, fmt.Errorf("it does not keep up: %.0f records are acked in a second", spout.AckRate)
	}
	return spout.Latency.P50, spout.Latency.P99, nil
}
