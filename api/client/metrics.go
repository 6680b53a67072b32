package client

import (
	"context"
	"strconv"

	"github.com/galestream/gale/api/types"
)

// Metrics returns how fast a topology goes and how its tasks spend their time, with or without the last minutes of that.
func (c *Client) Metrics(ctx context.Context, name string, history bool) (types.Metrics, error) {
	return do[types.Metrics](ctx, c, get(topologyPath(name)+"/metrics?history="+strconv.FormatBool(history)))
}
