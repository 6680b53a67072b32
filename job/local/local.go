// Package local runs a topology in this process, with the same engine and state machine as a cluster.
package local

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/galestream/gale/dataplane"
	"github.com/galestream/gale/internal/resources"
	"github.com/galestream/gale/topology"
)

// Options adjust a run. The zero value is fine.
type Options struct {
	// Log is slog.Default() if nil.
	Log *slog.Logger
	// Drain, when it is closed, pauses the spouts and ends the run once nothing is pending, or the
	// message timeout has passed.
	Drain <-chan struct{}
	// StateDir is a folder that keeps the state and the positions, so that a later run carries on from them.
	// DropState lists the components that are to start afresh even so.
	StateDir  string
	DropState []string
	// DeadLetterDir is the folder in which the run makes a file for its dead letters, if it has any. With "" it makes none.
	DeadLetterDir string
}

// Result is the outcome of a run.
type Result struct {
	// Counts is by component.
	Counts map[string]Counts
	// DeadLetters holds the first MaxDeadLetters records that used up their attempts, and Dead counts all.
	// Each is also logged.
	DeadLetters []DeadLetter
	Dead        int
	// DeadLetterFile has them all, if Options.DeadLetterDir is set. It may start with those of an earlier run with the
	// same state folder that was interrupted, which Dead then includes.
	DeadLetterFile string
	// Errors holds the latest errors of each component.
	Errors []string
}

// MaxDeadLetters bounds Result.DeadLetters.
const MaxDeadLetters = 10_000

// Counts are one component's totals. A spout's Acked and Failed count tuple trees, and a bolt's count its input tuples.
type Counts struct {
	Emitted  uint64 `json:"emitted"`
	Executed uint64 `json:"executed"`
	Acked    uint64 `json:"acked"`
	// Failed includes a spout's TimedOut and Lost trees.
	Failed   uint64 `json:"failed"`
	TimedOut uint64 `json:"timed_out,omitempty"`
	Lost     uint64 `json:"lost,omitempty"`
	// Counters and Gauges are those that the component itself keeps, by name.
	Counters map[string]int64   `json:"counters,omitempty"`
	Gauges   map[string]float64 `json:"gauges,omitempty"`
}

// DeadLetter is a tuple that used up its attempts.
type DeadLetter struct {
	// Source emitted it: a spout or, in a topology with checkpoints, whatever Bolt reads from.
	Source string
	// Values is by field, as topology.Value.Any gives them. The file of dead letters has every digit of a decimal.
	Values map[string]any
	// Bolt failed the last attempt, with Error. It is empty after a timeout.
	Bolt, Error string
	// Rejected says that it is what a spout gave to Output.Reject, which is the value "raw".
	Rejected bool
}

// Run runs a topology until its input has ended and is acked. It returns an error if the topology
// fails, or if ctx ends first.
func Run(ctx context.Context, t *topology.Topology, options Options) (Result, error) {
	return run(ctx, t, options, nil)
}

func run(ctx context.Context, t *topology.Topology, options Options, serve func(http.Handler)) (Result, error) {
	if options.Log == nil {
		options.Log = slog.Default()
	}
	folder, err := resources.Folder(t.Spec.Resources)
	if err != nil {
		return Result{}, fmt.Errorf("resources: %w", err)
	}
	store, err := openStore(t.Spec, options)
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w", options.StateDir, err)
	}
	defer store.close()
	if err := store.renew(t); err != nil {
		return Result{}, err
	}
	letters := &deadLetters{store: store, log: options.Log, dir: options.DeadLetterDir}
	if err := letters.resume(); err != nil {
		return Result{}, err
	}
	c := newControlPlane(store, letters, options.Log)
	ctx, cancel := context.WithCancelCause(ctx)
	var wg sync.WaitGroup
	wg.Go(func() {
		select {
		case <-options.Drain:
			c.drain()
		case <-ctx.Done():
		}
		timeout := time.Duration(t.Spec.Config.MessageTimeout)
		select {
		case <-time.After(timeout):
			cancel(fmt.Errorf("gave up stopping after the message timeout of %v: records were still pending, or a task could not open", timeout))
		case <-ctx.Done():
		}
	})
	err = dataplane.Run(ctx, dataplane.Config{
		Identity: c.id, Cluster: c, Log: options.Log, Serve: serve, Resources: folder, ScratchIn: options.StateDir, Local: true,
		Load: func(*topology.Spec) (topology.Code, error) { return t.Code, nil },
	})
	result, failure := c.outcome(context.Cause(ctx))
	cancel(nil)
	wg.Wait()
	err = errors.Join(failure, err)
	if err == nil {
		err = letters.close()
	}
	return result, err
}
