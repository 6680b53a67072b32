package client

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/backoff"
)

// Cluster describes the nodes.
func (c *Client) Cluster(ctx context.Context) (types.Cluster, error) {
	return do[types.Cluster](ctx, c, get("/api/v1/cluster"))
}

// List lists the topologies, ended ones included.
func (c *Client) List(ctx context.Context) (types.List, error) {
	return do[types.List](ctx, c, get("/api/v1/topologies"))
}

// Status describes a topology.
func (c *Client) Status(ctx context.Context, name string) (types.Topology, error) {
	return do[types.Topology](ctx, c, get(topologyPath(name)))
}

// Submit starts the topology of a spec in YAML or JSON.
func (c *Client) Submit(ctx context.Context, spec []byte) (types.Summary, error) {
	return c.SubmitWith(ctx, spec, SubmitOptions{})
}

// SubmitOptions adjust a submit. The zero value is fine.
type SubmitOptions struct {
	// Fresh discards the state and the undelivered records of a killed or failed topology that has the name.
	Fresh bool
	// From is a file that Savepoint wrote, to start from. The components in DropState start afresh even so.
	From      *os.File
	DropState []string
}

// SubmitWith is Submit with options.
func (c *Client) SubmitWith(ctx context.Context, spec []byte, o SubmitOptions) (types.Summary, error) {
	r, query := request{method: http.MethodPost, path: "/api/v1/topologies", limit: submitLimit}, url.Values{"drop_state": o.DropState}
	if o.Fresh {
		query.Set("fresh", "true")
	}
	if o.From != nil {
		uploaded, err := send[types.Blob](ctx, c, http.MethodPut, "/api/v1/savepoints", o.From)
		if err != nil {
			return types.Summary{}, err
		}
		query.Set("from", uploaded.SHA256)
		r.limit = uploadLimit
	}
	if encoded := query.Encode(); encoded != "" {
		r.path += "?" + encoded
	}
	return do[types.Summary](ctx, c, r.with(spec))
}

// Program is a built Go job.
type Program struct {
	Path string
	Args []string
	// Name replaces the name that the program gives its topology.
	Name string
	// Resources is the folder to ship with it, if its builder names one.
	Resources string
	// Fresh is as in SubmitOptions, for SubmitProgram.
	Fresh bool
	// Progress, if set, is told how many bytes have been uploaded.
	Progress func(sent, total int64)
}

// SubmitProgram uploads a program and starts its topology.
func (c *Client) SubmitProgram(ctx context.Context, p Program) (types.Summary, error) {
	spec, err := c.Upload(ctx, p)
	if err != nil {
		return types.Summary{}, err
	}
	return c.SubmitWith(ctx, spec, SubmitOptions{Fresh: p.Fresh})
}

// Upload stores a program in the cluster, and returns the spec that runs it.
func (c *Client) Upload(ctx context.Context, p Program) (spec []byte, err error) {
	f, err := os.Open(p.Path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	folder, err := c.UploadResources(ctx, p.Resources)
	if err != nil {
		return nil, err
	}
	program, err := c.putBlob(ctx, f, p.Progress)
	if err != nil {
		return nil, err
	}
	return json.Marshal(struct {
		Name      string   `json:"name,omitempty"`
		Program   string   `json:"program"`
		Args      []string `json:"args,omitempty"`
		Resources string   `json:"resources,omitempty"`
	}{p.Name, program, p.Args, folder})
}

type progress struct {
	io.Reader
	sent, total int64
	report      func(sent, total int64)
}

func (p *progress) Read(b []byte) (int, error) {
	n, err := p.Reader.Read(b)
	p.sent += int64(n)
	if n > 0 && p.report != nil {
		p.report(p.sent, p.total)
	}
	return n, err
}

// Activate lets a topology's spouts emit again.
func (c *Client) Activate(ctx context.Context, name string) (types.Summary, error) {
	return do[types.Summary](ctx, c, change(http.MethodPost, topologyPath(name)+"/activate"))
}

// Deactivate pauses a topology's spouts.
func (c *Client) Deactivate(ctx context.Context, name string) (types.Summary, error) {
	return do[types.Summary](ctx, c, change(http.MethodPost, topologyPath(name)+"/deactivate"))
}

// Kill ends a topology once its pending trees are done, or wait has passed. A nil wait is the message timeout.
func (c *Client) Kill(ctx context.Context, name string, wait *time.Duration) (types.Summary, error) {
	path := topologyPath(name)
	if wait != nil {
		path += fmt.Sprintf("?wait=%dms", wait.Milliseconds())
	}
	return do[types.Summary](ctx, c, change(http.MethodDelete, path))
}

// Rebalance changes a topology's shape.
func (c *Client) Rebalance(ctx context.Context, name string, r types.Rebalance) (types.Summary, error) {
	body, err := json.Marshal(r)
	if err != nil {
		return types.Summary{}, err
	}
	return do[types.Summary](ctx, c, change(http.MethodPost, topologyPath(name)+"/rebalance").with(body))
}

// DeadLetters returns up to limit of a topology's dead letters, after the first offset. Their numbers are json.Numbers.
func (c *Client) DeadLetters(ctx context.Context, name string, offset, limit int) (types.DeadLetters, error) {
	r := get(fmt.Sprintf("%s/dead-letters?offset=%d&limit=%d", topologyPath(name), offset, limit))
	r.limit = submitLimit
	return do[types.DeadLetters](ctx, c, r)
}

// ReplayDeadLetters has a topology's spouts emit its dead letters again. A finished topology runs again for that.
func (c *Client) ReplayDeadLetters(ctx context.Context, name string) (types.Summary, error) {
	return do[types.Summary](ctx, c, change(http.MethodPost, topologyPath(name)+"/dead-letters/replay"))
}

// DiscardDeadLetters deletes a topology's dead letters.
func (c *Client) DiscardDeadLetters(ctx context.Context, name string) (types.Summary, error) {
	return do[types.Summary](ctx, c, change(http.MethodDelete, topologyPath(name)+"/dead-letters"))
}

// outageLimit is how long Await bears with a cluster that does not answer.
const outageLimit = time.Minute

// Await polls a topology until done returns true, and returns its status then.
func (c *Client) Await(ctx context.Context, name string, done func(types.Topology) bool) (types.Topology, error) {
	var last types.Topology
	for polls, heard := 0, time.Now(); ; polls++ {
		t, err := c.Status(ctx, name)
		switch {
		case err == nil && t.Stale:
			last = t
			if time.Since(heard) > outageLimit {
				return t, &Error{http.StatusServiceUnavailable, fmt.Sprintf("the cluster has had no quorum for %v", outageLimit)}
			}
		case err == nil:
			last, heard = t, time.Now()
			if done(t) {
				return t, nil
			}
		case !Unavailable(err) || time.Since(heard) > outageLimit:
			return last, err
		}
		if !backoff.Sleep(ctx, backoff.Delay(polls/16, 20*time.Millisecond, 250*time.Millisecond)) {
			return last, ctx.Err()
		}
	}
}
