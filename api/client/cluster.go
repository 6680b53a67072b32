package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"

	"github.com/galestream/gale/api/types"
)

// Cluster describes the nodes.
func (c *Client) Cluster(ctx context.Context) (types.Cluster, error) {
	return do[types.Cluster](ctx, c, get("/api/v1/cluster"))
}

func nodePath(name string) string { return "/api/v1/nodes/" + url.PathEscape(name) }

// Node describes one node. It fails without a quorum, and so is never out of date.
func (c *Client) Node(ctx context.Context, name string) (types.Node, error) {
	return do[types.Node](ctx, c, get(nodePath(name)))
}

// Drain starts to move a node's workers away, and keeps new ones off it.
func (c *Client) Drain(ctx context.Context, name string) (types.NodeChange, error) {
	return do[types.NodeChange](ctx, c, change(http.MethodPost, nodePath(name)+"/drain"))
}

// Undrain lets a node take work again. It also cancels a removal that is still waiting.
func (c *Client) Undrain(ctx context.Context, name string) (types.NodeChange, error) {
	return do[types.NodeChange](ctx, c, change(http.MethodDelete, nodePath(name)+"/drain"))
}

// Remove starts to drain a node and take it out of the cluster permanently.
func (c *Client) Remove(ctx context.Context, name string) (types.NodeChange, error) {
	return do[types.NodeChange](ctx, c, change(http.MethodDelete, nodePath(name)))
}

// Reaching returns a client that also tries a cluster's other nodes, when its own do not answer.
func (c *Client) Reaching(cluster types.Cluster) *Client {
	wider := &Client{urls: slices.Clone(c.urls), token: c.token, authAdvice: c.authAdvice, http: c.http}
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
	_, err := do[struct{}](ctx, c, request{method: http.MethodGet, path: path, limit: uploadTimeout, save: func(archive io.Reader) error {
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
	return upload[types.Restored](ctx, c, http.MethodPost, "/api/v1/restore", from, nil)
}

// RestoreFresh is like Restore, and discards the undelivered records of killed or failed topologies of the same names.
func (c *Client) RestoreFresh(ctx context.Context, from *os.File) (types.Restored, error) {
	return upload[types.Restored](ctx, c, http.MethodPost, "/api/v1/restore?fresh=true", from, nil)
}

// Settings returns the cluster's settings.
func (c *Client) Settings(ctx context.Context) (types.Settings, error) {
	return do[types.Settings](ctx, c, get("/api/v1/settings"))
}

// Configure changes some of the cluster's settings, and returns them all.
func (c *Client) Configure(ctx context.Context, settings types.SettingsChange) (types.Settings, error) {
	return doJSON[types.Settings](ctx, c, slow(http.MethodPatch, "/api/v1/settings"), settings)
}

// Events returns the latest events of a topology or, if name is "", of the whole cluster.
func (c *Client) Events(ctx context.Context, name string, limit int) (types.Events, error) {
	query := url.Values{"topology": {name}, "limit": {strconv.Itoa(limit)}}
	return do[types.Events](ctx, c, get("/api/v1/events?"+query.Encode()))
}
