// Package nodeclient is how a worker calls the nodes. It tries each in turn until one answers.
package nodeclient

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/network"
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/internal/wire"
)

// Client reaches the cluster through whichever node answers.
type Client struct {
	id              control.Identity
	cluster, bearer string
	// blobs is as in control.Boot.
	blobs string
	http  *http.Client
	log   *slog.Logger

	mu sync.Mutex
	// nodes starts with the worker's own node.
	nodes []string
	// working is the node that last answered.
	working string
	// attempts ends when that node is found silent, which cancels the longer calls that still wait for it.
	attempts       context.Context
	cancelAttempts context.CancelFunc
	// reporting holds the nodes that a report is on its way to, and failed those that missed the last.
	reporting, failed map[string]bool
}

// New returns the client of a worker.
func New(boot control.Boot, layer *network.Layer, log *slog.Logger) (*Client, error) {
	tlsConfig, err := auth.WorkerClientTLS(boot.CA)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{DialContext: layer.DialContext, TLSClientConfig: tlsConfig, MaxIdleConnsPerHost: 4,
		TLSHandshakeTimeout: 5 * time.Second, IdleConnTimeout: 30 * time.Second}
	c := &Client{
		id: boot.Identity, cluster: boot.Cluster, bearer: auth.TopologyKey(boot.Key).Bearer(), http: &http.Client{Transport: transport}, log: log,
		blobs: boot.Blobs, nodes: boot.Nodes, working: boot.Nodes[0], reporting: map[string]bool{}, failed: map[string]bool{},
	}
	c.attempts, c.cancelAttempts = context.WithCancel(context.Background())
	return c, nil
}

// Close drops the client's idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Orders implements control.Cluster.
func (c *Client) Orders(ctx context.Context, after uint64) (control.Orders, error) {
	for {
		var orders control.Orders
		if err := c.callAny(ctx, control.OrdersPath, control.OrdersWait, control.Call{After: after}, &orders); err != nil {
			return control.Orders{}, err
		}
		if orders.Index > after {
			c.setNodes(orders.Nodes)
			return orders, nil
		}
	}
}

func (c *Client) setNodes(nodes []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if own := c.nodes[0]; len(nodes) > 0 {
		c.nodes = append([]string{own}, slices.DeleteFunc(slices.Clone(nodes), func(n string) bool { return n == own })...)
	}
}

// Commit implements control.Cluster.
func (c *Client) Commit(ctx context.Context, request control.Request) (reply control.Reply, err error) {
	err = c.callAny(ctx, control.CommitPath, control.CommitWait, control.Call{Request: &request}, &reply)
	return reply, err
}

// Letters implements control.Cluster.
func (c *Client) Letters(ctx context.Context, batch control.LetterBatch) (letters []control.Letter, err error) {
	err = c.callAny(ctx, control.LettersPath, control.CommitWait, control.Call{Batch: &batch, Format: wire.Format}, &letters)
	return letters, err
}

// Store implements control.Cluster.
func (c *Client) Store(ctx context.Context, data []byte) (name string, err error) {
	err = c.callAny(ctx, control.StorePath, control.StoreWait(int64(len(data))), control.Call{Upload: data}, &name)
	return name, err
}

// Fetch implements control.Cluster.
func (c *Client) Fetch(ctx context.Context, name string) (data []byte, err error) {
	err = c.callAny(ctx, control.FetchPath, control.FetchWait, control.Call{Blob: name}, &data)
	return data, err
}

// OpenBlob implements control.LocalBlobs.
func (c *Client) OpenBlob(name string) (segment.Kept, error) {
	if c.blobs == "" {
		return segment.Kept{}, fs.ErrNotExist
	}
	return segment.OpenFile(filepath.Join(c.blobs, filepath.Base(name)), name)
}

// Report implements control.Cluster. It goes to the worker's own node, which takes silence for a hang, and to
// one other that answers, so that a node's death leaves no gap in the metrics. It does not wait.
func (c *Client) Report(ctx context.Context, report control.Report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	healthy := 0
	for _, node := range c.nodes {
		if healthy == 2 {
			return
		}
		if c.reporting[node] {
			continue
		}
		if !c.failed[node] {
			healthy++
		}
		c.reporting[node] = true
		go func() {
			err := c.call(ctx, node, control.ReportPath, 0, control.Call{Report: &report}, nil)
			c.mu.Lock()
			defer c.mu.Unlock()
			c.reporting[node], c.failed[node] = false, err != nil
		}()
	}
}

// disownRounds is how many times each node is tried before control.ErrDisowned.
const disownRounds = 3

func (c *Client) callAny(ctx context.Context, path string, wait time.Duration, call control.Call, answer any) error {
	// foreign has the nodes that are in another cluster, and absent those that do not answer.
	foreign, absent := map[string]bool{}, map[string]bool{}
	for failures := 0; ; failures++ {
		c.mu.Lock()
		node, count, attempts := c.working, len(c.nodes), c.attempts
		c.mu.Unlock()
		attempt, cancel := context.WithCancel(ctx)
		detach := context.AfterFunc(attempts, cancel)
		err := c.call(attempt, node, path, wait, call, answer)
		detach()
		cancel()
		if err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		if errors.Is(err, control.ErrLost) || errors.Is(err, control.ErrUnavailable) {
			return err
		}
		if attempts.Err() != nil {
			continue
		}
		delete(foreign, node)
		delete(absent, node)
		if errors.Is(err, control.ErrDisowned) {
			foreign[node] = true
		} else if errors.As(err, new(*url.Error)) {
			absent[node] = true
		}
		// One wiped node says nothing of the rest, so it takes a few rounds in which no other is heard from.
		if len(foreign) > 0 && len(foreign)+len(absent) >= count && failures >= disownRounds*count {
			return control.ErrDisowned
		}
		if failures == 0 {
			c.log.Warn("a node did not answer; trying the others", "node", node, "error", err)
		}
		c.mu.Lock()
		if c.working == node {
			c.working = c.nodes[(slices.Index(c.nodes, node)+1)%len(c.nodes)]
		}
		if absent[node] && c.attempts == attempts && c.working != node {
			c.cancelAttempts()
			c.attempts, c.cancelAttempts = context.WithCancel(context.Background())
		}
		c.mu.Unlock()
		if !backoff.Sleep(ctx, backoff.Delay(failures/count, 10*time.Millisecond, 250*time.Millisecond)) {
			return ctx.Err()
		}
	}
}

// answerMargin is how long past its own wait a node may take before it counts as silent.
const answerMargin = 2 * time.Second

func (c *Client) call(ctx context.Context, node, path string, wait time.Duration, call control.Call, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, wait+answerMargin)
	defer cancel()
	call.Identity, call.Cluster = c.id, c.cluster
	body, err := json.Marshal(call)
	if err != nil {
		return err
	}
	header := http.Header{"Authorization": {"Bearer " + c.bearer}, control.TopologyHeader: {c.id.Topology}}
	if call.Upload != nil {
		header.Set(control.CallHeader, string(body))
		body = call.Upload
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+node+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header = header
	resp, err := c.http.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if blob, wanted := answer.(*[]byte); wanted && resp.StatusCode == http.StatusOK && resp.ContentLength >= 0 && resp.ContentLength <= segment.MaxSize {
		*blob = make([]byte, resp.ContentLength)
		_, err := io.ReadFull(resp.Body, *blob)
		return err
	}
	data, err := io.ReadAll(io.LimitReader(resp.Body, control.MaxCallSize))
	switch {
	case err != nil || resp.StatusCode == http.StatusNoContent:
		return err
	case resp.StatusCode == http.StatusMisdirectedRequest:
		return control.ErrDisowned
	case resp.StatusCode == http.StatusGone:
		return control.ErrLost
	case resp.StatusCode == http.StatusFailedDependency:
		return control.ErrUnavailable
	case resp.StatusCode != http.StatusOK:
		return fmt.Errorf("%s: %.200s", resp.Status, bytes.TrimSpace(data))
	}
	return json.Unmarshal(data, answer)
}
