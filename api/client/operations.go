package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"

	"github.com/galestream/gale/api/types"
)

func nodePath(name string) string { return "/api/v1/nodes/" + url.PathEscape(name) }

// Node describes one node. It fails without a quorum, and so is never out of date.
func (c *Client) Node(ctx context.Context, name string) (types.Node, error) {
	return do[types.Node](ctx, c, get(nodePath(name)))
}

// Drain starts to move a node's workers away, and keeps new ones off it.
func (c *Client) Drain(ctx context.Context, name string) (types.NodeChange, error) {
	return do[types.NodeChange](ctx, c, change(http.MethodPost, nodePath(name)+"/drain"))
}

// Undrain lets a node take work again. It also calls off a removal that is still waiting.
func (c *Client) Undrain(ctx context.Context, name string) (types.NodeChange, error) {
	return do[types.NodeChange](ctx, c, change(http.MethodDelete, nodePath(name)+"/drain"))
}

// Remove starts to drain a node and take it out of the cluster for good.
func (c *Client) Remove(ctx context.Context, name string) (types.NodeChange, error) {
	return do[types.NodeChange](ctx, c, change(http.MethodDelete, nodePath(name)))
}

// Reaching returns a client that also tries a cluster's other nodes, when its own do not answer.
func (c *Client) Reaching(cluster types.Cluster) *Client {
	wider := &Client{urls: slices.Clone(c.urls), token: c.token, unwelcome: c.unwelcome, http: c.http}
	for _, n := range cluster.Nodes {
		if base, err := baseURL(n.API); err == nil && !slices.Contains(wider.urls, base) {
			wider.urls = append(wider.urls, base)
		}
	}
	wider.working.Store(c.working.Load())
	return wider
}

// Backup replaces the contents of a file with an archive of the cluster's topologies.
func (c *Client) Backup(ctx context.Context, to *os.File) error {
	return c.download(ctx, "/api/v1/backup", to)
}

func (c *Client) download(ctx context.Context, path string, to *os.File) error {
	_, err := do[struct{}](ctx, c, request{method: http.MethodGet, path: path, limit: uploadLimit, save: func(archive io.Reader) error {
		err := to.Truncate(0)
		if err == nil {
			_, err = io.Copy(io.NewOffsetWriter(to, 0), archive)
		}
		return err
	}})
	return err
}

// Restore brings back the topologies in an archive from Backup.
func (c *Client) Restore(ctx context.Context, from *os.File) (types.Restored, error) {
	return send[types.Restored](ctx, c, http.MethodPost, "/api/v1/restore", from)
}

// RestoreFresh is like Restore, and discards the undelivered records of killed or failed topologies of the same names.
func (c *Client) RestoreFresh(ctx context.Context, from *os.File) (types.Restored, error) {
	return send[types.Restored](ctx, c, http.MethodPost, "/api/v1/restore?fresh=true", from)
}

func send[Reply any](ctx context.Context, c *Client, method, path string, from *os.File) (reply Reply, err error) {
	info, err := from.Stat()
	if err != nil {
		return reply, err
	}
	return do[Reply](ctx, c, request{
		method: method, path: path, limit: uploadLimit, size: info.Size(),
		body: func() io.Reader { return io.NewSectionReader(from, 0, info.Size()) },
	})
}
