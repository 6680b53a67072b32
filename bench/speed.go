package main

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/bench/text"
	"github.com/galestream/gale/internal/backoff"
)

const (
	warmUp     = 2 * time.Second
	awaitLimit = 3 * time.Minute
)

// speed times the acked 5/8/12 word count on 3 workers, in turn with a plain loop.
func (b *bench) speed(ctx context.Context) error {
	lines, err := text.Lines(b.text)
	if err != nil {
		return err
	}
	c, err := b.cluster(ctx, 3)
	if err != nil {
		return err
	}
	defer c.Stop()
	counts := map[string]int{}
	words := countPlainly(lines, counts)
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
		logf("round %d: plain loop %.1f, Gale %.1f M words/s", round+1, loop/1e6, gale/1e6)
		plain, acked, share = append(plain, loop/1e6), append(acked, gale/1e6), append(share, 100*gale/loop)
	}
	b.record("plain split-and-count loop on all cores, M words/s", "%.1f", plain, target{})
	b.record("acked 5/8/12 word count on 3 workers, M words/s", "%.1f", acked, target{})
	b.record("  as a share of the loop", "%.1f%%", share, target{atLeast: 10})
	return nil
}

func countPlainly(lines []string, counts map[string]int) (words int) {
	for _, line := range lines {
		for word := range text.Words(line) {
			counts[word]++
			words++
		}
	}
	return words
}

// plainLoop returns the words a second of one loop on each core, each with a map of its own.
func plainLoop(lines []string, span time.Duration) float64 {
	var words atomic.Int64
	var wg sync.WaitGroup
	start := time.Now()
	for range runtime.NumCPU() {
		wg.Go(func() {
			for counts := map[string]int{}; time.Since(start) < span; {
				words.Add(int64(countPlainly(lines, counts)))
			}
		})
	}
	wg.Wait()
	return float64(words.Load()) / time.Since(start).Seconds()
}

// await is Client.Await with a deadline, and takes an unexpected end for an error.
func await(ctx context.Context, api *client.Client, name string, done func(types.Topology) bool) (types.Topology, error) {
	ctx, cancel := context.WithTimeout(ctx, awaitLimit)
	defer cancel()
	t, err := api.Await(ctx, name, func(t types.Topology) bool { return done(t) || t.Ended() && !t.Draining })
	if err == nil && !done(t) {
		err = fmt.Errorf("%s is %s: %s", name, t.Status, t.Reason)
	}
	return t, err
}

func kill(ctx context.Context, api *client.Client, name string) error {
	if _, err := api.Kill(ctx, name, nil); err != nil {
		return err
	}
	_, err := await(ctx, api, name, func(t types.Topology) bool { return t.Ended() && !t.Draining })
	return err
}

// checkCounts makes sure, on a finite run, that what is timed also counts right.
func (b *bench) checkCounts(ctx context.Context, api *client.Client, once map[string]int, flags ...string) error {
	const passes = 20
	submitted, err := api.SubmitProgram(ctx, client.Program{Path: b.wordcount, Args: append([]string{"-passes", strconv.Itoa(passes), b.text}, flags...)})
	if err != nil {
		return err
	}
	t, err := await(ctx, api, submitted.Name, func(t types.Topology) bool { return t.Status == types.Finished })
	if err != nil {
		return err
	}
	squares := 0
	for _, n := range once {
		squares += n * passes * n * passes
	}
	if got := t.Component("count").Gauges; got["distinct"] != float64(len(once)) || got["squares"] != float64(squares) {
		return fmt.Errorf("the counts are wrong: %v, but the plain loop has %d distinct words whose squared counts sum to %d", got, len(once), squares)
	}
	return nil
}

// ackedLines returns the lines a second whose trees complete, so that a replay adds nothing.
func (b *bench) ackedLines(ctx context.Context, api *client.Client) (float64, error) {
	submitted, err := api.SubmitProgram(ctx, client.Program{Path: b.wordcount, Args: []string{b.text}})
	if err != nil {
		return 0, err
	}
	if _, err := await(ctx, api, submitted.Name, func(t types.Topology) bool { return t.Status == types.Active && len(t.Workers) == 3 }); err != nil {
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
