package main

import (
	"context"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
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
