package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/bench/internal/resumed"
	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/cli/loopback"
)

const (
	// turnover is the number of checkpoints over which every key changes once. So they include the largest compaction.
	turnover = 100
	// quickInterval gets through those checkpoints sooner than the default. Each still writes the same amount.
	quickInterval = 300 * time.Millisecond
	// targetMillions is the size that the targets for restores, rebalances and memory are for.
	targetMillions = 10
)

// state measures checkpoints, restores and rebalances of many keys, of which 1% change between checkpoints.
func (b *bench) state(ctx context.Context) error {
	var lastPerMillion float64
	for size := range strings.SplitSeq(b.millions, ",") {
		millions, err := strconv.Atoi(size)
		if err != nil || millions < 1 {
			return fmt.Errorf("-millions has %q, which is not a number above 0", size)
		}
		restore, err := b.stateOf(ctx, millions)
		if err != nil {
			return fmt.Errorf("%d million keys: %w", millions, err)
		}
		perMillion := restore / float64(millions)
		if lastPerMillion > 0 {
			b.Record("  time to restore a key, against the size before", "%.2f×", []float64{perMillion / lastPerMillion}, rig.Target{AtMost: 1})
		}
		lastPerMillion = perMillion
	}
	return nil
}

// stateOf returns the median time of a restore.
func (b *bench) stateOf(ctx context.Context, millions int) (float64, error) {
	c, err := b.cluster(ctx, 3)
	if err != nil {
		return 0, err
	}
	defer c.Stop()
	keys, began := millions*1_000_000, time.Now()
	t, err := b.fill(ctx, c, keys, quickInterval)
	if err != nil {
		return 0, err
	}
	filling := time.Since(began)
	rig.Logf("%d million keys are in after %.1f s", millions, filling.Seconds())
	steady, err := watchTurnover(ctx, c, t.Name, keys)
	if err != nil {
		return 0, err
	}
	restores, err := restoreTimes(ctx, c, t.Name, b.Rounds)
	if err != nil {
		return 0, err
	}
	rebalances, err := rebalanceTimes(ctx, c, t.Name)
	if err != nil {
		return 0, err
	}
	heap, err := finalHeap(ctx, c, t.Name, keys)
	if err != nil {
		return 0, err
	}
	whole, err := b.wholeCheckpoint(ctx, c, keys, filling+2*time.Second)
	if err != nil {
		return 0, err
	}
	dividedBy := func(values []float64, by float64) (scaled []float64) {
		for _, v := range values {
			scaled = append(scaled, v/by)
		}
		return scaled
	}
	atMost := func(limit float64) rig.Target {
		if millions != targetMillions {
			return rig.Target{}
		}
		return rig.Target{AtMost: limit}
	}
	percent := float64(whole.Written) / 100
	b.Record(fmt.Sprintf("%d million keys: a checkpoint of them all, MB", millions), "%.1f", []float64{float64(whole.Written) / 1e6}, rig.Target{})
	b.Record("  its time", "%.0f ms", []float64{whole.TookMillis}, rig.Target{})
	b.Record("  a checkpoint of the 1% that changed, as a share of those bytes", "%.2f%%", dividedBy(steady.written, percent), rig.Target{AtMost: 2})
	b.Record("  with what compaction writes, on average", "%.2f%%", []float64{steady.writtenWithCompaction / percent}, rig.Target{})
	b.Record("  its time", "%.0f ms", steady.took, rig.Target{})
	b.Record("  as a share of the time for all", "%.1f%%", dividedBy(steady.took, whole.TookMillis/100), rig.Target{})
	b.Record("  kill -9 of a worker: until all is restored and counts again", "%.2f s", restores, atMost(2))
	b.Record("  a rebalance, from 3 tasks and workers to 2 or back: the same", "%.2f s", rebalances, atMost(5))
	b.Record("  bytes a key, stored afresh", "%.1f", []float64{float64(whole.Written) / float64(keys)}, rig.Target{})
	b.Record("  bytes a key, stored in layers", "%.1f", dividedBy(steady.stored, float64(keys)), rig.Target{})
	b.Record("  bytes a key, live in memory", "%.0f", []float64{heap / float64(keys)}, rig.Target{})
	b.Record("  bytes a key, resident in the workers", "%.0f", []float64{steady.resident / float64(keys)}, atMost(80))
	return rig.Median(restores), nil
}

// rebalanceTimes moves the state to fewer tasks and back. It times each from the request until every task counts again.
func rebalanceTimes(ctx context.Context, c *loopback.Cluster, name string) (times []float64, err error) {
	for _, tasks := range []int{2, 3} {
		if _, err := awaitCheckpoints(ctx, c.Client, name, 3); err != nil {
			return nil, err
		}
		asked, counts := time.Now(), map[string]int{"count": tasks}
		if _, err := c.Client.Rebalance(ctx, name, types.Rebalance{Workers: &tasks, Executors: counts, Tasks: counts}); err != nil {
			return nil, err
		}
		var took time.Duration
		if _, err := rig.Await(ctx, c.Client, name, func(t types.Topology) (ok bool) {
			took, ok = resumed.Since(t.Component("count"), asked)
			return ok && t.Component("count").Tasks == tasks
		}); err != nil {
			return nil, err
		}
		rig.Logf("%s counts again on %d tasks %.2f s after a rebalance", name, tasks, took.Seconds())
		times = append(times, took.Seconds())
	}
	return times, nil
}

// fill starts the job, and waits until it has every key.
func (b *bench) fill(ctx context.Context, c *loopback.Cluster, keys int, interval time.Duration) (types.Topology, error) {
	t, err := startCounting(ctx, c.Client, b.keys, "-keys", strconv.Itoa(keys), "-interval", interval.String())
	for goal := 1_000_000; goal <= keys && err == nil; goal += 1_000_000 {
		t, err = rig.Await(ctx, c.Client, t.Name, func(t types.Topology) bool { return t.Component("count").Executed >= uint64(goal) })
		if err == nil {
			rig.Logf("%d keys, checkpoint %d took %.0f ms %s", t.Component("count").Executed, t.Checkpoint.ID, t.Checkpoint.TookMillis, strings.Join(t.Notes, "; "))
		}
	}
	return t, err
}

// wholeCheckpoint runs the job with an interval in which all the keys come in, and returns its first checkpoint.
func (b *bench) wholeCheckpoint(ctx context.Context, c *loopback.Cluster, keys int, interval time.Duration) (*types.Checkpoint, error) {
	for ; ; interval *= 2 {
		t, err := b.fill(ctx, c, keys, interval)
		if err != nil {
			return nil, err
		}
		inTime := t.Checkpoint.ID == 0
		t, err = rig.Await(ctx, c.Client, t.Name, func(t types.Topology) bool { return t.Checkpoint.ID > 0 && t.Checkpoint.Written > 0 })
		if err != nil {
			return nil, err
		}
		if err := kill(ctx, c.Client, t.Name); err != nil || inTime && t.Checkpoint.Written == t.Checkpoint.Bytes && t.Component("count").StateRecords == keys {
			return t.Checkpoint, err
		}
		rig.Logf("the keys did not all come in %v, so it is tried again with twice that", interval)
	}
}

// steadyState has a sample of checkpoints. Sizes are in bytes.
type steadyState struct {
	written, took, stored []float64
	// writtenWithCompaction is the mean size of the blobs that one node gained for each 1% of the keys that changed.
	writtenWithCompaction, resident float64
}

func watchTurnover(ctx context.Context, c *loopback.Cluster, name string, keys int) (s steadyState, err error) {
	first, err := awaitCheckpoints(ctx, c.Client, name, 3)
	if err != nil {
		return s, err
	}
	blobs := map[string]int64{}
	before, t := addBlobSizes(c, blobs), first
	var after int64
	changed := func() float64 {
		return float64(t.Component("count").Executed-first.Component("count").Executed) / float64(keys/100)
	}
	for changed() < turnover {
		t, err = awaitCheckpoints(ctx, c.Client, name, 1)
		if err != nil {
			return s, err
		}
		if t.Checkpoint.Rollbacks > 0 {
			return s, fmt.Errorf("it was rolled back with no fault: %s", strings.Join(t.Notes, "; "))
		}
		s.written = append(s.written, float64(t.Checkpoint.Written))
		s.took = append(s.took, t.Checkpoint.TookMillis)
		s.stored = append(s.stored, float64(t.Checkpoint.Bytes))
		after = addBlobSizes(c, blobs)
	}
	if each := changed() / float64(t.Checkpoint.ID-first.Checkpoint.ID); each < 0.9 {
		return s, fmt.Errorf("only %.2f%% of the keys changed between checkpoints; the machine is too busy", each)
	}
	var pids []int
	for _, w := range t.Workers {
		pids = append(pids, w.PID)
	}
	mebibytes, err := residentMemory(pids)
	s.writtenWithCompaction = float64(after-before) / changed()
	s.resident = mebibytes * (1 << 20)
	return s, err
}

// addBlobSizes adds the nodes' blobs to those seen before, and returns the size of them all. A blob is kept for many
// checkpoints after its last use, so none is missed.
func addBlobSizes(c *loopback.Cluster, sizes map[string]int64) (all int64) {
	for _, n := range c.Nodes {
		paths, _ := filepath.Glob(filepath.Join(n.Dir, "blobs", "v1", strings.Repeat("[0-9a-f]", 64))) // the pattern is valid
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil {
				sizes[info.Name()] = info.Size()
			}
		}
	}
	for _, size := range sizes {
		all += size
	}
	return all
}

// finalHeap kills the job, checks that its state is still right, and returns the size of its live heap.
func finalHeap(ctx context.Context, c *loopback.Cluster, name string, keys int) (float64, error) {
	if _, err := awaitCheckpoints(ctx, c.Client, name, 3); err != nil {
		return 0, err
	}
	if err := kill(ctx, c.Client, name); err != nil {
		return 0, err
	}
	t, err := c.Client.Status(ctx, name)
	got, emitted := t.Component("count").Gauges, t.Component("keys").Emitted
	if err == nil && (got["distinct"] != float64(keys) || got["sum"] != float64(emitted)) {
		err = fmt.Errorf("the state has %.0f keys whose counts sum to %.0f, after %d tuples", got["distinct"], got["sum"], emitted)
	}
	return got["heap"], err
}
