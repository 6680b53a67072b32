// Package client calls Gale's HTTP API. It tries each of a cluster's nodes in turn. A change that it retries takes
// effect only once.
package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/network"
)

// How long one node has to answer.
const (
	readTimeout   = 5 * time.Second
	changeTimeout = 7 * time.Second
	submitTimeout = 2 * time.Minute
	uploadTimeout = 30 * time.Minute

	maxReply = 128 << 20
)

// Client is safe for concurrent use.
type Client struct {
	urls  []string
	token string
	// authAdvice says what to do if a node refuses the token.
	authAdvice string
	http       *http.Client
	// working is the index in urls of the node that last answered.
	working atomic.Int32
}

// New returns a client.
func New(config Config) (*Client, error) {
	authAdvice := "the token is not this cluster's; set GALE_TOKEN to one from `gale token`"
	if config.Token == "" {
		authAdvice = "the secret is not this cluster's; check GALE_SECRET and GALE_ADDR"
	}
	if err := config.credentials(); err != nil {
		return nil, err
	}
	if len(config.URLs) == 0 {
		return nil, errors.New("a client needs the URL of at least one node")
	}
	dial := func(ctx context.Context, _, addr string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		return new(network.Layer).Dial(ctx, addr)
	}
	transport := &http.Transport{DialContext: dial, TLSHandshakeTimeout: readTimeout, IdleConnTimeout: 30 * time.Second, MaxIdleConnsPerHost: 32}
	if config.CA != nil {
		var err error
		transport.TLSClientConfig, err = auth.TrustCA(config.CA)
		if err != nil {
			return nil, err
		}
	}
	return &Client{urls: config.URLs, token: config.Token, authAdvice: authAdvice, http: &http.Client{Transport: transport}}, nil
}

// FromEnvironment returns a client for the cluster that Environment finds.
func FromEnvironment() (*Client, error) {
	config, err := Environment()
	if err != nil {
		return nil, err
	}
	return New(config)
}

// URL returns that of the node that last answered.
func (c *Client) URL() string { return c.urls[c.working.Load()] }

// Close drops idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Error is an error that a node has answered with. Status is its HTTP status.
type Error struct {
	Status  int
	Message string
}

func (e *Error) Error() string { return e.Message }

// Unavailable reports whether a call may succeed if it is retried later: no node answered, or there was no quorum.
func Unavailable(err error) bool {
	refusal := new(Error)
	return err != nil && !errors.As(err, new(*fs.PathError)) && (!errors.As(err, &refusal) || refusal.Status == http.StatusServiceUnavailable)
}

type request struct {
	method, path string
	// body returns a new reader for each attempt.
	body  func() io.Reader
	size  int64
	limit time.Duration
	// save, if set, takes the body of a success, which is then not decoded as JSON. It is called again for each attempt.
	save func(io.Reader) error
}

func (r request) with(body []byte) request {
	r.body, r.size = func() io.Reader { return bytes.NewReader(body) }, int64(len(body))
	return r
}

// upload is do with a file as the request's body. report, if it is not nil, is told how much has been sent.
func upload[Reply any](ctx context.Context, c *Client, method, path string, f *os.File, report func(sent, total int64)) (reply Reply, err error) {
	info, err := f.Stat()
	if err != nil {
		return reply, err
	}
	return do[Reply](ctx, c, request{method: method, path: path, limit: uploadTimeout, size: info.Size(), body: func() io.Reader {
		return &progress{Reader: io.NewSectionReader(f, 0, info.Size()), total: info.Size(), report: report}
	}})
}

// doJSON is do with a value as the request's body.
func doJSON[Reply any](ctx context.Context, c *Client, r request, value any) (reply Reply, err error) {
	body, err := json.Marshal(value)
	if err != nil {
		return reply, err
	}
	return do[Reply](ctx, c, r.with(body))
}

// slow is a request that a node may need long for, because it runs a program or fetches blobs.
func slow(method, path string) request {
	return request{method: method, path: path, limit: submitTimeout}
}

func get(path string) request { return request{method: http.MethodGet, path: path, limit: readTimeout} }

func change(method, path string) request {
	return request{method: method, path: path, limit: changeTimeout}
}

func topologyPath(name string) string { return "/api/v1/topologies/" + url.PathEscape(name) }

// do asks each node in turn, and returns the first answer that is not a 503. If there is none, it returns a 503 if any
// node gave one.
func do[Reply any](ctx context.Context, c *Client, r request) (reply Reply, err error) {
	// A node would redirect such a path to another call. For example, the logs of "" would become the status of "logs".
	if route, _, _ := strings.Cut(r.path, "?"); route != path.Clean(route) {
		return reply, &Error{http.StatusNotFound, `a name cannot be empty, "." or ".."`}
	}
	key, first := rand.Text(), int(c.working.Load())
	var refusal error
	for i := range c.urls {
		node := (first + i) % len(c.urls)
		var data []byte
		data, err = c.try(ctx, c.urls[node], key, r)
		if !Unavailable(err) {
			c.working.Store(int32(node))
			if err != nil || r.save != nil {
				return reply, err
			}
			dec := json.NewDecoder(bytes.NewReader(data))
			dec.UseNumber()
			if err := dec.Decode(&reply); err != nil {
				return reply, fmt.Errorf("%s does not answer as a Gale node does: %w", c.urls[node], err)
			}
			return reply, nil
		}
		if errors.As(err, new(*Error)) {
			refusal = err
		}
		if ctx.Err() != nil {
			c.working.Store(int32(node+1) % int32(len(c.urls)))
			return reply, ctx.Err()
		}
	}
	if refusal != nil {
		return reply, refusal
	}
	return reply, c.noNode(err)
}

func (c *Client) noNode(last error) error {
	return fmt.Errorf("no node answers at %s (%w); start one with `gale dev`, or set GALE_ADDR", strings.Join(c.urls, ", "), errors.Unwrap(last))
}

func (c *Client) try(ctx context.Context, base, key string, r request) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, r.limit)
	defer cancel()
	var body io.Reader
	if r.size > 0 {
		body = r.body()
	}
	req, err := http.NewRequestWithContext(ctx, r.method, base+r.path, body)
	if err != nil {
		return nil, fmt.Errorf("make the request: %w", err)
	}
	req.ContentLength = r.size
	req.Header.Set("Authorization", "Bearer "+c.token)
	req.Header.Set("Idempotency-Key", key)
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if r.save != nil && resp.StatusCode == http.StatusOK {
		if err := r.save(resp.Body); err != nil {
			return nil, fmt.Errorf("save the reply: %w", err)
		}
		return nil, nil
	}
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	if err != nil {
		return nil, fmt.Errorf("read the reply: %w", err)
	}
	if resp.StatusCode/100 == 2 {
		return data, nil
	}
	var refusal types.Error
	if json.Unmarshal(data, &refusal) != nil || refusal.Error == "" {
		refusal.Error = fmt.Sprintf("%s answered %s", base, resp.Status)
	} else if resp.StatusCode == http.StatusUnauthorized {
		refusal.Error = fmt.Sprintf("%s refused the call: %s", base, c.authAdvice)
	}
	return nil, &Error{resp.StatusCode, refusal.Error}
}
