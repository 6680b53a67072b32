package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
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

const warmUp = 2 * time.Second

// speed times the acked 5/8/12 word count on 3 workers, in turn with a plain loop.
func (b *bench) speed(ctx context.Context, c *loopback.Cluster) error {
	if err := b.checkCounts(ctx, c.Client); err != nil {
		return err
	}
	return b.compare(comparison{
		baseline:   side{"plain split-and-count loop on all cores, M words/s", "%.1f", func() (float64, error) { return b.plainLoop(ctx, b.Span/2) / 1e6, nil }},
		subject:    side{"acked 5/8/12 word count on 3 workers, M words/s", "%.1f", func() (float64, error) { return b.ackedWords(ctx, c.Client) }},
		shareTitle: "  as a share of the loop", shareUnit: "%.1f%%", minShare: 10,
	})
}

// plainLoop returns the words a second of one loop on each core, each with a map of its own.
func (b *bench) plainLoop(ctx context.Context, span time.Duration) float64 {
	var words atomic.Int64
	var wg sync.WaitGroup
	start := time.Now()
	for range runtime.NumCPU() {
		wg.Go(func() {
			for counts := map[string]int{}; time.Since(start) < span && ctx.Err() == nil; {
				words.Add(int64(corpus.Count(b.Lines, counts)))
			}
		})
	}
	wg.Wait()
	return float64(words.Load()) / time.Since(start).Seconds()
}

func kill(ctx context.Context, api *client.Client, name string) error {
	if _, err := api.Kill(ctx, name, nil); err != nil {
		return err
	}
	_, err := rig.Await(ctx, api, name, func(t types.Topology) bool { return t.Ended() && !t.Draining })
	return err
}

// checkCounts makes sure, on a finite run, that what is timed also counts right.
func (b *bench) checkCounts(ctx context.Context, api *client.Client, flags ...string) error {
	const passes = 20
	t, err := rig.Submit(ctx, api, client.Program{Path: b.wordcount, Args: append([]string{"-passes", strconv.Itoa(passes), b.Text}, flags...)}, rig.Finished)
	if err != nil {
		return err
	}
	return b.CheckCounts(t.Component("count").Gauges, passes)
}

// ackedWords returns millions of words a second. It counts only the lines that are acked, so a replay adds nothing.
func (b *bench) ackedWords(ctx context.Context, api *client.Client) (float64, error) {
	t, err := rig.Submit(ctx, api, client.Program{Path: b.wordcount, Args: []string{b.Text}}, rig.ActiveOn(3))
	if err != nil {
		return 0, err
	}
	seen, seconds, err := b.timeSpan(ctx, api, t.Name, warmUp)
	lines := seen[1].Component("lines").Acked - seen[0].Component("lines").Acked
	return float64(lines) * float64(b.Words) / float64(len(b.Lines)) / seconds / 1e6, err
}

// timeSpan reads a topology's status after a warm-up and again a span later, and then kills the topology. It also
// returns the seconds between the two readings.
func (b *bench) timeSpan(ctx context.Context, api *client.Client, name string, warmUp time.Duration) (seen [2]types.Topology, seconds float64, err error) {
	var at [2]time.Time
	for i, pause := range []time.Duration{warmUp, b.Span} {
		backoff.Sleep(ctx, pause)
		seen[i], err = api.Status(ctx, name)
		if err != nil {
			return seen, 0, err
		}
		at[i] = time.Now()
	}
	return seen, at[1].Sub(at[0]).Seconds(), kill(ctx, api, name)
}

var (
	withCheckpoints = []string{"-guarantee", "exactly-once"}
	stateAlone      = []string{"-guarantee", "at-most-once", "-state"}
)

// checkpoints times word count with checkpoints, in turn with the same managed state and no guarantee.
func (b *bench) checkpoints(ctx context.Context, c *loopback.Cluster) error {
	for _, mode := range [][]string{withCheckpoints, stateAlone} {
		if err := b.checkCounts(ctx, c.Client, mode...); err != nil {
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
		speedWith := func(mode []string) func() (float64, error) {
			return func() (float64, error) { return b.countedWords(ctx, c.Client, slices.Concat(shape.flags, mode)) }
		}
		err := b.compare(comparison{
			baseline:   side{shape.name + ", managed state alone, M words/s", "%.1f", speedWith(stateAlone)},
			subject:    side{"  with a checkpoint every second", "%.1f", speedWith(withCheckpoints)},
			shareTitle: "  as a share", shareUnit: "%.1f%%", minShare: 85, alternate: true,
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// startCounting submits a job, and waits until every task of its count bolt has executed a tuple.
func startCounting(ctx context.Context, api *client.Client, program string, args ...string) (types.Topology, error) {
	start := time.Now()
	return rig.Submit(ctx, api, client.Program{Path: program, Args: args, Fresh: true}, func(t types.Topology) bool {
		_, ok := resumed.Since(t.Component("count"), start)
		return ok && t.Status == types.Active
	})
}

// countedWords returns the millions of words a second that reach the count bolt.
func (b *bench) countedWords(ctx context.Context, api *client.Client, flags []string) (float64, error) {
	t, err := startCounting(ctx, api, b.wordcount, append(flags, b.Text)...)
	if err != nil {
		return 0, err
	}
	seen, seconds, err := b.timeSpan(ctx, api, t.Name, warmUp/2)
	// A run that skipped its checkpoints would be fast for the wrong reason.
	if first, last := seen[0].Checkpoint, seen[1].Checkpoint; last != nil {
		if taken := last.ID - first.ID; last.Rollbacks+last.Aborted > 0 || float64(taken+1) < 0.8*b.Span.Seconds() {
			return 0, fmt.Errorf("in %v there were %d checkpoints, %d aborted ones and %d rollbacks", b.Span, taken, last.Aborted, last.Rollbacks)
		}
	}
	words := seen[1].Component("count").Executed - seen[0].Component("count").Executed
	return float64(words) / seconds / 1e6, err
}

// resume times word count at full speed, from the death of each worker in turn until every task counts again.
func (b *bench) resume(ctx context.Context, c *loopback.Cluster) error {
	t, err := startCounting(ctx, c.Client, b.wordcount, append(slices.Clone(withCheckpoints), b.Text)...)
	if err != nil {
		return err
	}
	times, err := restoreTimes(ctx, c, t.Name, 2*b.Rounds)
	if err != nil {
		return err
	}
	b.Record("kill -9 of a worker of exactly-once word count: until every task counts again", "%.2f s", times, rig.Target{AtMost: 2, Worst: 2})
	return nil
}

// restoreTimes kills one worker in each round, and returns the seconds until every task of the count bolt ran again.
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

// awaitCheckpoints waits until a number of further checkpoints have been committed.
func awaitCheckpoints(ctx context.Context, api *client.Client, name string, more uint64) (types.Topology, error) {
	before, err := api.Status(ctx, name)
	if err != nil {
		return before, err
	}
	return rig.Await(ctx, api, name, func(t types.Topology) bool {
		return t.Status == types.Active && t.Checkpoint.ID >= before.Checkpoint.ID+more
	})
}
