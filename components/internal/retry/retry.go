// Package retry decides whether a connector tries again after an error, and how long it waits first.
package retry

import (
	"context"
	"time"

	"github.com/galestream/gale/topology"
)

// IfRestarted marks the error of a task that cannot reach what its settings name. For a restarted task the settings
// have worked before, so the error is transient. For any other they are probably wrong, so it is fatal.
func IfRestarted(task topology.Task, err error) error {
	if task.Restarted() {
		return topology.Transient(err)
	}
	return topology.Fatal(err)
}

// Delay is the wait after a failure: 50 ms if no failure came just before it, and doubling for each that did, up to 2 s.
func Delay(earlierFailures int) time.Duration {
	return min(50*time.Millisecond<<min(earlierFailures, 16), 2*time.Second)
}

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
