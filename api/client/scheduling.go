package client

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/galestream/gale/api/types"
)

// Settings returns the cluster's settings.
func (c *Client) Settings(ctx context.Context) (types.Settings, error) {
	return do[types.Settings](ctx, c, get("/api/v1/settings"))
}

// Configure changes some of the cluster's settings, and returns them all.
func (c *Client) Configure(ctx context.Context, settings types.SettingsChange) (types.Settings, error) {
	body, err := json.Marshal(settings)
	if err != nil {
		return types.Settings{}, err
	}
	return do[types.Settings](ctx, c, request{method: http.MethodPatch, path: "/api/v1/settings", limit: submitLimit}.with(body))
}

// Plan says where the topology of a spec would run, and submits nothing. Upload gives a program's spec.
func (c *Client) Plan(ctx context.Context, spec []byte) (types.Plan, error) {
	return do[types.Plan](ctx, c, request{method: http.MethodPost, path: "/api/v1/plans", limit: submitLimit}.with(spec))
}
