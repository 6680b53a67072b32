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
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/corpus"
)

const warmUp = 2 * time.Second

// speed times the acked 5/8/12 word count on 3 workers, in turn with a plain loop.
func (b *bench) speed(ctx context.Context) error {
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
	words := corpus.Count(lines, counts)
	if err := b.checkCounts(ctx, c.Client, counts); err != nil {
		return err
	}
	var plain, acked, share []float64
	for round := range b.rounds {
		loop := plainLoop(lines, b.span/2)
		linesPerSecond, err := b.ackedLines(ctx, c.Client)
		if err != nil {
			return err
		}
		gale := linesPerSecond * float64(words) / float64(len(lines))
		rig.Logf("round %d: plain loop %.1f, Gale %.1f M words/s", round+1, loop/1e6, gale/1e6)
		plain, acked, share = append(plain, loop/1e6), append(acked, gale/1e6), append(share, 100*gale/loop)
	}
	b.Record("plain split-and-count loop on all cores, M words/s", "%.1f", plain, rig.Target{})
	b.Record("acked 5/8/12 word count on 3 workers, M words/s", "%.1f", acked, rig.Target{})
	b.Record("  as a share of the loop", "%.1f%%", share, rig.Target{AtLeast: 10})
	return nil
}

// plainLoop returns the words a second of one loop on each core, each with a map of its own.
func plainLoop(lines []string, span time.Duration) float64 {
	var words atomic.Int64
	var wg sync.WaitGroup
	start := time.Now()
	for range runtime.NumCPU() {
		wg.Go(func() {
			for counts := map[string]int{}; time.Since(start) < span; {
				words.Add(int64(corpus.Count(lines, counts)))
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
func (b *bench) checkCounts(ctx context.Context, api *client.Client, once map[string]int, flags ...string) error {
	const passes = 20
	submitted, err := api.SubmitProgram(ctx, client.Program{Path: b.wordcount, Args: append([]string{"-passes", strconv.Itoa(passes), b.text}, flags...)})
	if err != nil {
		return err
	}
	t, err := rig.Await(ctx, api, submitted.Name, func(t types.Topology) bool { return t.Status == types.Finished })
	if err != nil {
		return err
	}
	return rig.CheckCounts(t.Component("count").Gauges, once, passes)
}

// ackedLines returns the lines a second whose trees complete, so that a replay adds nothing.
func (b *bench) ackedLines(ctx context.Context, api *client.Client) (float64, error) {
	submitted, err := api.SubmitProgram(ctx, client.Program{Path: b.wordcount, Args: []string{b.text}})
	if err != nil {
		return 0, err
	}
	if _, err := rig.Await(ctx, api, submitted.Name, func(t types.Topology) bool { return t.Status == types.Active && len(t.Workers) == 3 }); err != nil {
		return 0, err
	}
	var acked [2]uint64
	var at [2]time.Time
	for i, pause := range []time.Duration{warmUp, b.span} {
		backoff.Sleep(ctx, pause)
		t, err := api.Status(ctx, submitted.Name)
		if err != nil {
			return 0, err
		}
		acked[i], at[i] = t.Component("lines").Acked, time.Now()
	}
	return float64(acked[1]-acked[0]) / at[1].Sub(at[0]).Seconds(), kill(ctx, api, submitted.Name)
}
