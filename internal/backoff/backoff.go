// Package backoff spaces out retries.
package backoff

import (
	"context"
	"time"
)

// Delay doubles from first up to limit as failures, counted from 0, mount.
func Delay(failures int, first, limit time.Duration) time.Duration {
	return min(first<<min(failures, 20), limit)
}

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
