package client

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/backoff"
)

// List lists the topologies, ended ones included.
func (c *Client) List(ctx context.Context) (types.List, error) {
	return do[types.List](ctx, c, get("/api/v1/topologies"))
}

// Status describes a topology.
func (c *Client) Status(ctx context.Context, name string) (types.Topology, error) {
	return do[types.Topology](ctx, c, get(topologyPath(name)))
}

// Activate lets a topology's spouts emit again.
func (c *Client) Activate(ctx context.Context, name string) (types.Summary, error) {
	return do[types.Summary](ctx, c, change(http.MethodPost, topologyPath(name)+"/activate"))
}

// Deactivate pauses a topology's spouts.
func (c *Client) Deactivate(ctx context.Context, name string) (types.Summary, error) {
	return do[types.Summary](ctx, c, change(http.MethodPost, topologyPath(name)+"/deactivate"))
}

// Kill ends a topology once its pending records are done, or wait has passed. A nil wait is the message timeout.
func (c *Client) Kill(ctx context.Context, name string, wait *time.Duration) (types.Summary, error) {
	path := topologyPath(name)
	if wait != nil {
		path += fmt.Sprintf("?wait=%dms", wait.Milliseconds())
	}
	return do[types.Summary](ctx, c, change(http.MethodDelete, path))
}

// Rebalance changes a topology's workers, executors or tasks.
func (c *Client) Rebalance(ctx context.Context, name string, r types.Rebalance) (types.Summary, error) {
	return doJSON[types.Summary](ctx, c, change(http.MethodPost, topologyPath(name)+"/rebalance"), r)
}

// DeadLetters returns up to limit of a topology's dead letters, after the first offset. Their numbers are json.Numbers.
func (c *Client) DeadLetters(ctx context.Context, name string, offset, limit int) (types.DeadLetters, error) {
	return do[types.DeadLetters](ctx, c, slow(http.MethodGet, fmt.Sprintf("%s/dead-letters?offset=%d&limit=%d", topologyPath(name), offset, limit)))
}

// ReplayDeadLetters has a topology's spouts emit its dead letters again. A finished topology runs again for that.
func (c *Client) ReplayDeadLetters(ctx context.Context, name string) (types.Summary, error) {
	return do[types.Summary](ctx, c, change(http.MethodPost, topologyPath(name)+"/dead-letters/replay"))
}

// DiscardDeadLetters deletes a topology's dead letters.
func (c *Client) DiscardDeadLetters(ctx context.Context, name string) (types.Summary, error) {
	return do[types.Summary](ctx, c, change(http.MethodDelete, topologyPath(name)+"/dead-letters"))
}

// outageTimeout is how long Await keeps retrying with a cluster that does not answer.
const outageTimeout = time.Minute

// Await polls a topology until done returns true, and returns its status then.
func (c *Client) Await(ctx context.Context, name string, done func(types.Topology) bool) (types.Topology, error) {
	var last types.Topology
	for polls, heard := 0, time.Now(); ; polls++ {
		t, err := c.Status(ctx, name)
		switch {
		case err == nil && t.Stale:
			last = t
			if time.Since(heard) > outageTimeout {
				return t, &Error{http.StatusServiceUnavailable, fmt.Sprintf("the cluster has had no quorum for %v", outageTimeout)}
			}
		case err == nil:
			last = t
			heard = time.Now()
			if done(t) {
				return t, nil
			}
		case !Unavailable(err) || time.Since(heard) > outageTimeout:
			return last, err
		}
		if !backoff.Sleep(ctx, backoff.Delay(polls/16, 20*time.Millisecond, 250*time.Millisecond)) {
			return last, ctx.Err()
		}
	}
}

// Savepoint replaces the contents of a file with a topology's state and positions.
func (c *Client) Savepoint(ctx context.Context, name string, to *os.File) error {
	return c.download(ctx, topologyPath(name)+"/savepoint", to)
}
