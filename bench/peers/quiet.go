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
	var jobs []job
	steps := []string{"type: filter, with: {where: n >= 0}", "type: map, with: {fields: [{name: twice, expr: n * 2}]}"}
	for _, rate := range []int{1000, 10_000} {
		add := func(name string, parallelism int, steps []string) {
			jobs = append(jobs, job{
				name: fmt.Sprintf("%d a second, %s, parallelism %d", rate, name, parallelism), engine: gale, guarantee: topology.AtLeastOnce,
				shape: shape{workers: 3, spouts: parallelism}, rate: rate, steps: steps,
			})
		}
		add("sequence to file", 1, []string{})
		add("sequence to file", 3, []string{})
		add("with a filter and a map", 3, steps)
	}
	all, err := b.interleave(ctx, jobs...)
	for _, j := range jobs {
		b.Record(j.name+": CPU, in cores", "%.3f", all.of(j, cores), rig.Target{AtMost: map[int]float64{1000: 0.11, 10_000: 0.18}[j.rate]})
		b.Record("  emit to ack, p50", "%.2f ms", all.of(j, func(r result) float64 { return r.p50 }), rig.Target{})
		b.Record("  p99", "%.2f ms", all.of(j, func(r result) float64 { return r.p99 }), rig.Target{AtMost: 5})
	}
	return err
}

// numbersSpec gives every component the parallelism of the spout.
func numbersSpec(j job, dir string) []byte {
	spec := fmt.Appendf(nil, "name: numbers\nworkers: %d\nspouts:\n- {id: s0, type: sequence, parallelism: %d, with: {rate: %d}}\nbolts:\n", j.workers, j.spouts, j.rate)
	sink := fmt.Sprintf("type: file, with: {dir: %q}", filepath.Join(dir, "out"))
	for i, step := range slices.Concat(j.steps, []string{sink}) {
		spec = fmt.Appendf(spec, "- {id: s%d, parallelism: %d, inputs: [{from: s%d}], %s}\n", i+1, j.spouts, i, step)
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
