package client

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"

	"github.com/galestream/gale/api/types"
)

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
	body, err := json.Marshal(types.LogLevel{Level: level})
	if err != nil {
		return types.LogLevel{}, err
	}
	return do[types.LogLevel](ctx, c, change(http.MethodPut, topologyPath(name)+"/log-level").with(body))
}
