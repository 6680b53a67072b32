package consensus

import (
	"context"
	"time"
)

// pause waits for d or for wake, which may be nil, and reports whether ctx is
// still live.
func pause(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// within returns a child of ctx that also ends when bound does.
func within(ctx, bound context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(bound, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// signal wakes the one reader of a channel with room for one token.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
