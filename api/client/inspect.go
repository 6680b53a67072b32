package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/galestream/gale/api/types"
)

// Metrics returns a topology's rates and latencies, and how its tasks spend their time. history adds the last few minutes.
func (c *Client) Metrics(ctx context.Context, name string, history bool) (types.Metrics, error) {
	return do[types.Metrics](ctx, c, get(topologyPath(name)+"/metrics?history="+strconv.FormatBool(history)))
}

// LogQuery picks at most Limit lines: the latest, or those that follow the cursor After.
type LogQuery struct {
	Component, After string
	Limit            int
}

// Logs returns lines of a topology's workers.
func (c *Client) Logs(ctx context.Context, name string, q LogQuery) (types.Logs, error) {
	query := url.Values{"component": {q.Component}, "after": {q.After}, "limit": {strconv.Itoa(q.Limit)}}
	return do[types.Logs](ctx, c, get(topologyPath(name)+"/logs?"+query.Encode()))
}

// LogLevel returns the level of a topology's workers. Settings has that of the nodes.
func (c *Client) LogLevel(ctx context.Context, name string) (types.LogLevel, error) {
	return do[types.LogLevel](ctx, c, get(topologyPath(name)+"/log-level"))
}

// SetLogLevel changes the level of a topology's workers, as they run.
func (c *Client) SetLogLevel(ctx context.Context, name, level string) (types.LogLevel, error) {
	return doJSON[types.LogLevel](ctx, c, change(http.MethodPut, topologyPath(name)+"/log-level"), types.LogLevel{Level: level})
}

// Tap waits for a time, and returns up to count of the tuples that a component emitted meanwhile or, if it has no
// streams, that it was given.
func (c *Client) Tap(ctx context.Context, name, component string, count int, wait time.Duration) (types.Tap, error) {
	query := url.Values{"count": {strconv.Itoa(count)}, "wait": {wait.String()}}
	r := get(topologyPath(name) + "/tap/" + url.PathEscape(component) + "?" + query.Encode())
	r.limit += max(wait, 0)
	return do[types.Tap](ctx, c, r)
}

// profileSlack is the time that a node has to answer, on top of the profile's own.
const profileSlack = 15 * time.Second

// Profile returns a pprof profile, of a kind such as "cpu" or "heap". Workers count from 1, in the order of the status.
func (c *Client) Profile(ctx context.Context, name string, worker int, kind string, span time.Duration) (profile []byte, err error) {
	query := url.Values{"worker": {strconv.Itoa(worker)}, "kind": {kind}, "for": {span.String()}}
	_, err = do[struct{}](ctx, c, request{
		method: http.MethodGet, path: topologyPath(name) + "/profile?" + query.Encode(), limit: max(span, 0) + profileSlack,
		save: func(body io.Reader) (err error) {
			profile, err = io.ReadAll(io.LimitReader(body, maxReply))
			return err
		},
	})
	return profile, err
}

// State returns what a bolt keeps for a key, whose fields are each JSON or plain text. Its numbers are
// json.Numbers. A key that has nothing gives an *Error with the status 404.
func (c *Client) State(ctx context.Context, name, bolt string, key ...string) (types.State, error) {
	return do[types.State](ctx, c, slow(http.MethodGet, topologyPath(name)+"/state/"+url.PathEscape(bolt)+"?"+url.Values{"key": key}.Encode()))
}
