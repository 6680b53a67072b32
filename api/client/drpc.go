package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/api/types"
)

// callTimeout bounds a Call whose context has no deadline, in case its node hangs.
const callTimeout = 10 * time.Minute

// Call calls a DRPC function. If a node refuses the call, or the request fails or times out, the error is a *types.CallError.
// The function runs at most once: another node is tried only if it is certain that the call has not started.
func (c *Client) Call(ctx context.Context, function, argument string) (result string, err error) {
	if _, has := ctx.Deadline(); !has {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, callTimeout)
		defer cancel()
	}
	if strings.Contains(function, "/") {
		return "", types.NewCallError(http.StatusNotFound, fmt.Sprintf("there is no function %.80q: a name has no slash", function))
	}
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { connected.Store(false) }, GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	var unavailable error
	first := int(c.working.Load())
	for i := range c.urls {
		node := (first + i) % len(c.urls)
		result, err = c.call(ctx, c.urls[node], function, argument)
		var refusal *types.CallError
		switch answered := err == nil || errors.As(err, &refusal); {
		case refusal != nil && refusal.Status == http.StatusServiceUnavailable:
			unavailable = err
		case answered:
			c.working.Store(int32(node))
			return result, err
		case connected.Load() || ctx.Err() != nil:
			c.working.Store(int32(node+1) % int32(len(c.urls)))
			return "", fmt.Errorf("%s gave no answer, and the function may have run: %w", c.urls[node], cmp.Or(ctx.Err(), err))
		}
	}
	return "", cmp.Or(unavailable, c.noNode(err))
}

func (c *Client) call(ctx context.Context, base, function, argument string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, base+"/drpc/"+url.PathEscape(function), strings.NewReader(argument))
	if err != nil {
		return "", fmt.Errorf("make the request: %w", err)
	}
	req.Header.Set("Authorization", "Bearer "+c.token)
	resp, err := c.http.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	if err != nil {
		return "", err
	} else if resp.StatusCode == http.StatusOK {
		return string(data), nil
	}
	refusal := &types.CallError{Status: resp.StatusCode}
	if json.Unmarshal(data, refusal) != nil || refusal.Message == "" {
		refusal.Type, refusal.Message = types.InternalError, fmt.Sprintf("%s answered %s", base, resp.Status)
	} else if resp.StatusCode == http.StatusUnauthorized {
		refusal.Message = fmt.Sprintf("%s refused the call: %s", base, c.authAdvice)
	}
	return "", refusal
}
