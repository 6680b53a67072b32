package client

import (
	"context"
	"net/url"
	"strconv"
	"time"

	"github.com/galestream/gale/api/types"
)

// Tap waits for a time, and returns up to count of the tuples that a component emitted meanwhile or, if it has no
// streams, that it was given.
func (c *Client) Tap(ctx context.Context, name, component string, count int, wait time.Duration) (types.Tap, error) {
	query := url.Values{"count": {strconv.Itoa(count)}, "wait": {wait.String()}}
	r := get(topologyPath(name) + "/tap/" + url.PathEscape(component) + "?" + query.Encode())
	r.limit += max(wait, 0)
	return do[types.Tap](ctx, c, r)
}
