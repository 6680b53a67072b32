package client

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/resources"
)

// Submit starts the topology of a spec in YAML or JSON.
func (c *Client) Submit(ctx context.Context, spec []byte) (types.Summary, error) {
	return c.SubmitWith(ctx, spec, SubmitOptions{})
}

// SubmitOptions adjust a submit. The zero value is fine.
type SubmitOptions struct {
	// Fresh discards the state and the undelivered records of a killed or failed topology that has the name.
	Fresh bool
	// From is a file that Savepoint wrote, to start from. The components in DropState start empty all the same.
	From      *os.File
	DropState []string
}

// SubmitWith is Submit with options.
func (c *Client) SubmitWith(ctx context.Context, spec []byte, o SubmitOptions) (types.Summary, error) {
	r, query := slow(http.MethodPost, "/api/v1/topologies"), url.Values{"drop_state": o.DropState}
	if o.Fresh {
		query.Set("fresh", "true")
	}
	if o.From != nil {
		uploaded, err := upload[types.Blob](ctx, c, http.MethodPut, "/api/v1/savepoints", o.From, nil)
		if err != nil {
			return types.Summary{}, err
		}
		query.Set("from", uploaded.SHA256)
		r.limit = uploadTimeout
	}
	if encoded := query.Encode(); encoded != "" {
		r.path += "?" + encoded
	}
	return do[types.Summary](ctx, c, r.with(spec))
}

// SubmitFrom is like Submit, and starts from a file that Savepoint wrote. The components in dropState start empty.
func (c *Client) SubmitFrom(ctx context.Context, spec []byte, savepoint *os.File, dropState ...string) (types.Summary, error) {
	return c.SubmitWith(ctx, spec, SubmitOptions{From: savepoint, DropState: dropState})
}

// Plan says where the topology of a spec would run, and submits nothing. Upload gives a program's spec.
func (c *Client) Plan(ctx context.Context, spec []byte) (types.Plan, error) {
	return do[types.Plan](ctx, c, slow(http.MethodPost, "/api/v1/plans").with(spec))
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
	program, err := upload[types.Blob](ctx, c, http.MethodPut, "/api/v1/blobs", f, p.Progress)
	if err != nil {
		return nil, err
	}
	return json.Marshal(struct {
		Name      string   `json:"name,omitempty"`
		Program   string   `json:"program"`
		Args      []string `json:"args,omitempty"`
		Resources string   `json:"resources,omitempty"`
	}{p.Name, program.SHA256, p.Args, folder})
}

// UploadResources stores a folder in the cluster, and returns what a spec gives as its resources. If dir
// is "" or the SHA-256 of an earlier upload, it is returned unchanged.
func (c *Client) UploadResources(ctx context.Context, dir string) (sha256 string, err error) {
	if dir == "" || resources.IsBlob(dir) {
		return dir, nil
	}
	f, err := os.CreateTemp("", "gale-resources-")
	if err != nil {
		return "", err
	}
	defer f.Close()
	if err := os.Remove(f.Name()); err != nil {
		return "", err
	}
	w := bufio.NewWriter(f)
	if err := resources.Pack(w, dir); err != nil {
		return "", fmt.Errorf("resources: %w", err)
	}
	if err := w.Flush(); err != nil {
		return "", err
	}
	blob, err := upload[types.Blob](ctx, c, http.MethodPut, "/api/v1/blobs", f, nil)
	return blob.SHA256, err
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
