package main

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/bench/internal/resumed"
	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/cli/loopback"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/corpus"
)

var (
	withCheckpoints = []string{"-guarantee", "exactly-once"}
	stateAlone      = []string{"-guarantee", "at-most-once", "-state"}
)

// checkpoints times word count with checkpoints, in turn with the same managed state and no guarantee.
func (b *bench) checkpoints(ctx context.Context) error {
	lines, err := corpus.Lines(b.text)
	if err != nil {
		return err
	}
	c, err := b.cluster(ctx, 3)
	if err != nil {
		return err
	}
	defer c.Stop()
	counts := map[string]int{}
	corpus.Count(lines, counts)
	for _, mode := range [][]string{withCheckpoints, stateAlone} {
		if err := b.checkCounts(ctx, c.Client, counts, mode...); err != nil {
			return err
		}
	}
	for _, shape := range []struct {
		name  string
		flags []string
	}{
		{"2/2/2 word count on 1 worker", []string{"-workers", "1", "-spouts", "2", "-splits", "2", "-counts", "2"}},
		{"5/8/12 word count on 3 workers", nil},
	} {
		var speeds [2][]float64
		var share []float64
		for round := range b.rounds {
			// They take turns to go first, so that a machine which drifts favours neither.
			for _, i := range []int{round % 2, 1 - round%2} {
				speed, err := b.countedWords(ctx, c.Client, slices.Concat(shape.flags, [][]string{stateAlone, withCheckpoints}[i]))
				if err != nil {
					return err
				}
				speeds[i] = append(speeds[i], speed/1e6)
			}
			rig.Logf("%s, round %d: %.1f without checkpoints, %.1f M words/s with", shape.name, round+1, speeds[0][round], speeds[1][round])
			share = append(share, 100*speeds[1][round]/speeds[0][round])
		}
		b.Record(shape.name+", managed state alone, M words/s", "%.1f", speeds[0], rig.Target{})
		b.Record("  with a checkpoint every second", "%.1f", speeds[1], rig.Target{})
		b.Record("  as a share", "%.1f%%", share, rig.Target{AtLeast: 85})
	}
	return nil
}

// startCounting submits a job, and waits until every task of its count bolt is at work.
func startCounting(ctx context.Context, api *client.Client, program string, args ...string) (types.Topology, error) {
	start := time.Now()
	submitted, err := api.SubmitProgram(ctx, client.Program{Path: program, Args: args, Fresh: true})
	if err != nil {
		return types.Topology{}, err
	}
	return rig.Await(ctx, api, submitted.Name, func(t types.Topology) bool {
		_, ok := resumed.Since(t.Component("count"), start)
		return ok && t.Status == types.Active
	})
}

// countedWords returns the words a second that reach the count bolt.
func (b *bench) countedWords(ctx context.Context, api *client.Client, flags []string) (float64, error) {
	t, err := startCounting(ctx, api, b.wordcount, append(flags, b.text)...)
	if err != nil {
		return 0, err
	}
	var seen [2]types.Topology
	var at [2]time.Time
	for i, pause := range []time.Duration{warmUp / 2, b.span} {
		backoff.Sleep(ctx, pause)
		seen[i], err = api.Status(ctx, t.Name)
		if err != nil {
			return 0, err
		}
		at[i] = time.Now()
	}
	// A run that skipped its checkpoints would be fast for the wrong reason.
	if first, last := seen[0].Checkpoint, seen[1].Checkpoint; last != nil {
		if taken := last.ID - first.ID; last.Rollbacks+last.Aborted > 0 || float64(taken+1) < 0.8*b.span.Seconds() {
			return 0, fmt.Errorf("in %v there were %d checkpoints, %d aborted ones and %d rollbacks", b.span, taken, last.Aborted, last.Rollbacks)
		}
	}
	words := seen[1].Component("count").Executed - seen[0].Component("count").Executed
	return float64(words) / at[1].Sub(at[0]).Seconds(), kill(ctx, api, t.Name)
}

// resume times word count, flat out, from the death of each worker in turn until every task counts again.
func (b *bench) resume(ctx context.Context) error {
	c, err := b.cluster(ctx, 3)
	if err != nil {
		return err
	}
	defer c.Stop()
	t, err := startCounting(ctx, c.Client, b.wordcount, append(slices.Clone(withCheckpoints), b.text)...)
	if err != nil {
		return err
	}
	times, err := restoreTimes(ctx, c, t.Name, 2*b.rounds)
	if err != nil {
		return err
	}
	b.Record("kill -9 of a worker of exactly-once word count: until every task counts again", "%.2f s", times, rig.Target{AtMost: 2, Worst: 2})
	return nil
}

// restoreTimes kills a worker so many times, and returns the seconds until all of the count bolt was at work again.
func restoreTimes(ctx context.Context, c *loopback.Cluster, name string, rounds int) (times []float64, err error) {
	for round := range rounds {
		t, err := awaitCheckpoints(ctx, c.Client, name, 3)
		if err != nil {
			return nil, err
		}
		victim := t.Workers[round%len(t.Workers)]
		if _, ok := c.Named(victim.Node).Workers()[victim.PID]; !ok {
			return nil, fmt.Errorf("the worker with pid %d died by itself", victim.PID)
		}
		killed := time.Now()
		if err := syscall.Kill(victim.PID, syscall.SIGKILL); err != nil {
			return nil, err
		}
		var took time.Duration
		if _, err := rig.Await(ctx, c.Client, name, func(t types.Topology) (ok bool) {
			took, ok = resumed.Since(t.Component("count"), killed)
			return ok
		}); err != nil {
			return nil, err
		}
		rig.Logf("%s counts again %.2f s after a kill", name, took.Seconds())
		times = append(times, took.Seconds())
	}
	return times, nil
}

// awaitCheckpoints waits for so many more.
func awaitCheckpoints(ctx context.Context, api *client.Client, name string, more uint64) (types.Topology, error) {
	before, err := api.Status(ctx, name)
	if err != nil {
		return before, err
	}
	return rig.Await(ctx, api, name, func(t types.Topology) bool {
		return t.Status == types.Active && t.Checkpoint.ID >= before.Checkpoint.ID+more
	})
}
