package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/cli/loopback"
)

const (
	callsPerSecond = 1000
	// The return bolt reads the spout itself, so the function gives back its argument. They are in different workers.
	echoSpec = `{name: echo, workers: 2, config: {message_timeout: 5s},
		spouts: [{id: calls, type: drpc, with: {function: echo}}],
		bolts: [{id: return, type: return, inputs: [{from: calls}]}]}`
)

// drpc times a function of one bolt, from a client's HTTP call to its result, at a steady rate.
func (b *bench) drpc(ctx context.Context, c *loopback.Cluster) error {
	if _, err := c.Client.Submit(ctx, []byte(echoSpec)); err != nil {
		return err
	}
	t, err := rig.Await(ctx, c.Client, "echo", rig.ActiveOn(2))
	if err != nil {
		return err
	}
	if w := t.Workers[0].Executors; w["calls"] == w["return"] {
		return fmt.Errorf("the spout and the bolt share a worker: %+v", t.Workers)
	}
	if _, err := callSteadily(ctx, c.Client, warmUp); err != nil {
		return err
	}
	var p50, p99 []float64
	for round := range b.Rounds {
		took, err := callSteadily(ctx, c.Client, b.Span)
		if err != nil {
			return err
		}
		slices.Sort(took)
		p50, p99 = append(p50, took[len(took)/2]), append(p99, took[len(took)*99/100])
		rig.Logf("round %d: p50 %.2f ms, p99 %.2f ms, slowest %.2f ms", round+1, p50[round], p99[round], took[len(took)-1])
	}
	b.Record("DRPC call through one bolt at 1,000 a second, p50", "%.2f ms", p50, rig.Target{})
	b.Record("  p99", "%.2f ms", p99, rig.Target{AtMost: 5})
	return nil
}

// callSteadily returns the milliseconds of each call, from when it was due. No call waits for another, so a
// stall counts against every call that it delays.
func callSteadily(ctx context.Context, api *client.Client, span time.Duration) ([]float64, error) {
	const gap = time.Second / callsPerSecond
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	took := make([]float64, max(1, span/gap))
	var wg sync.WaitGroup
	for i, start := 0, time.Now(); i < len(took) && ctx.Err() == nil; i++ {
		due := start.Add(time.Duration(i) * gap)
		time.Sleep(time.Until(due))
		wg.Go(func() {
			argument := strconv.Itoa(i)
			result, err := api.Call(ctx, "echo", argument)
			took[i] = time.Since(due).Seconds() * 1000
			if err != nil {
				fail(err)
			} else if result != argument {
				fail(fmt.Errorf("call %d got the result %q", i, result))
			}
		})
	}
	wg.Wait()
	return took, context.Cause(ctx)
}
