package blob

import (
	"context"
	"errors"
	"io"
	"time"
)

var errStalled = errors.New("the transfer has stalled")

// stallGuard ends a transfer whose other end has gone silent, however long a healthy one may take.
type stallGuard struct {
	limit   time.Duration
	timer   *time.Timer
	cancel  context.CancelCauseFunc
	content io.Reader
}

// unlessStalled returns a context that ends if the content does not begin within limit, or a read of it takes longer.
func unlessStalled(ctx context.Context, limit time.Duration) (context.Context, *stallGuard) {
	ctx, cancel := context.WithCancelCause(ctx)
	return ctx, &stallGuard{limit: limit, cancel: cancel, timer: time.AfterFunc(limit, func() { cancel(errStalled) })}
}

func (g *stallGuard) watch(content io.Reader) io.Reader {
	g.content = content
	return g
}

func (g *stallGuard) Read(p []byte) (int, error) {
	g.timer.Reset(g.limit)
	defer g.timer.Stop()
	return g.content.Read(p)
}

func (g *stallGuard) stop() {
	g.timer.Stop()
	g.cancel(nil)
}
