package sink

import (
	"context"
	"fmt"
	"time"
)

// WithProgress returns a context that ends once progressed has not been called for patience, so that a write which is
// only slow is never cut off. context.Cause then says so, and is a context.DeadlineExceeded. Any goroutine may call progressed.
func WithProgress(parent context.Context, patience time.Duration) (ctx context.Context, progressed, cancel func()) {
	ctx, end := context.WithCancelCause(parent)
	timer := time.AfterFunc(patience, func() { end(noProgress(patience)) })
	progressed = func() {
		if ctx.Err() == nil {
			timer.Reset(patience)
		}
	}
	cancel = func() {
		end(nil)
		timer.Stop()
	}
	return ctx, progressed, cancel
}

type noProgress time.Duration

func (d noProgress) Error() string { return fmt.Sprintf("no progress for %v", time.Duration(d)) }
func (noProgress) Unwrap() error   { return context.DeadlineExceeded }
