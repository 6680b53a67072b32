package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// profileSlack is the time that a node has to answer, besides that of the profile.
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
