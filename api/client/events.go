package client

import (
	"context"
	"net/url"
	"strconv"

	"github.com/galestream/gale/api/types"
)

// Events returns the latest events of the topology with a name, or with "" those of the whole cluster.
func (c *Client) Events(ctx context.Context, name string, limit int) (types.Events, error) {
	query := url.Values{"topology": {name}, "limit": {strconv.Itoa(limit)}}
	return do[types.Events](ctx, c, get("/api/v1/events?"+query.Encode()))
}
