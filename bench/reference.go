package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/cli/loopback"
)

const (
	referenceNodes, referenceWorkers = 12, 48
	referenceRecords, referenceRate  = 60_000, 2000
)

// reference runs a cluster of a realistic size on this one machine, and kills two of its nodes.
func (b *bench) reference(ctx context.Context) error {
	dir, err := os.MkdirTemp(b.Dir, "reference-")
	if err != nil {
		return err
	}
	var input []byte
	for n := range referenceRecords {
		input = fmt.Appendf(input, "%06d\n", n)
	}
	if err := os.WriteFile(filepath.Join(dir, "input"), input, 0o600); err != nil {
		return err
	}
	c, err := b.cluster(ctx, referenceNodes)
	if err != nil {
		return err
	}
	defer c.Stop()
	rig.Logf("%d nodes are ready", referenceNodes)
	start := time.Now()
	_, err = c.Client.Submit(ctx, fmt.Appendf(nil, `
name: reference
workers: %d
config: {ackers: 12}
spouts: [{id: source, type: file, parallelism: 16, with: {path: %q, rate: %d}}]
bolts:
  - {id: first, type: split, parallelism: 40, inputs: [{from: source}]}
  - {id: second, type: split, parallelism: 16, inputs: [{from: first, grouping: fields, fields: [word]}]}
  - {id: third, type: split, parallelism: 16, inputs: [{from: second}]}
  - {id: sink, type: file, with: {dir: %q}, inputs: [{from: third, grouping: global}]}
`, referenceWorkers, filepath.Join(dir, "input"), referenceRate, dir))
	if err != nil {
		return err
	}
	active := rig.ActiveOn(referenceWorkers)
	if _, err := rig.Await(ctx, c.Client, "reference", active); err != nil {
		return err
	}
	const title = "12 nodes, 48 workers, 101 executors: "
	b.Record(title+"submit to active", "%.1f s", []float64{time.Since(start).Seconds()}, rig.Target{})
	if _, err := rig.Await(ctx, c.Client, "reference", func(t types.Topology) bool { return t.Component("source").Acked > referenceRecords/4 }); err != nil {
		return err
	}
	var nodes, workers []int
	for _, n := range c.Nodes {
		nodes = append(nodes, n.PID())
		workers = slices.AppendSeq(workers, maps.Keys(n.Workers()))
	}
	for i, pids := range [][]int{nodes, workers} {
		mebibytes, err := residentMemory(pids)
		if err != nil {
			return err
		}
		b.Record(title+"summed resident memory of the "+[]string{"nodes", "workers"}[i], "%.0f MiB", []float64{mebibytes}, rig.Target{})
	}
	took, err := killTwoNodes(ctx, c, active)
	if err != nil {
		return err
	}
	b.Record(title+"active again after losing the leader and another voter", "%.1f s", []float64{took.Seconds()}, rig.Target{})
	if _, err := rig.Await(ctx, c.Client, "reference", rig.Finished); err != nil {
		return err
	}
	lost, err := missingRecords(dir)
	b.Record(title+"records lost", "%.0f", []float64{float64(lost)}, rig.Target{None: true})
	return err
}

// killTwoNodes kills the leader and another voter with their workers, and times the recovery.
func killTwoNodes(ctx context.Context, c *loopback.Cluster, active func(types.Topology) bool) (time.Duration, error) {
	view, err := c.Client.Cluster(ctx)
	if err != nil {
		return 0, err
	}
	other := slices.IndexFunc(view.Nodes, func(n types.Node) bool { return n.Voter && n.Name != view.Leader })
	victims := []string{view.Leader, view.Nodes[other].Name}
	rig.Logf("killing %v with their workers", victims)
	start := time.Now()
	for _, name := range victims {
		c.Named(name).Kill()
		for pid := range c.Named(name).Workers() {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it fails only if the process has gone
		}
	}
	_, err = rig.Await(ctx, c.Client, "reference", func(t types.Topology) bool {
		return active(t) && !slices.ContainsFunc(t.Workers, func(w types.Worker) bool { return slices.Contains(victims, w.Node) })
	})
	return time.Since(start), err
}

func missingRecords(dir string) (int, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.jsonl"))
	if err != nil {
		return 0, err
	}
	seen := map[int]bool{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return 0, err
		}
		for line := range strings.Lines(string(data)) {
			var record struct{ Word string }
			if err := json.Unmarshal([]byte(line), &record); err != nil {
				return 0, fmt.Errorf("%s: %w", path, err)
			}
			if n, err := strconv.Atoi(record.Word); err == nil && n < referenceRecords {
				seen[n] = true
			}
		}
	}
	return referenceRecords - len(seen), nil
}
