// Package wait has the waits that a node's loops share: for the first of several things, for all of them, and for one call.
package wait

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
)

// Any waits for one of up to three channels, or for the timeout. It reports false if ctx has ended.
func Any(ctx context.Context, timeout time.Duration, wake ...<-chan struct{}) bool {
	wake = append(wake, nil, nil, nil)
	select {
	case <-wake[0]:
	case <-wake[1]:
	case <-wake[2]:
	case <-time.After(timeout):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Within calls f with a context that ends after limit.
func Within(ctx context.Context, limit time.Duration, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return f(ctx)
}

// Unlimited is the limit that lets every call run at once.
const Unlimited = -1

// Each calls f for each item, up to limit at a time, and returns when every call has.
func Each[T any](limit int, items []T, f func(i int, item T)) {
	var calls errgroup.Group
	calls.SetLimit(limit)
	for i, item := range items {
		calls.Go(func() error {
			f(i, item)
			return nil
		})
	}
	_ = calls.Wait() // none fails
}

// All is like Each, and returns the results in the order of the items.
func All[T, R any](limit int, items []T, f func(T) R) []R {
	results := make([]R, len(items))
	Each(limit, items, func(i int, item T) { results[i] = f(item) })
	return results
}
