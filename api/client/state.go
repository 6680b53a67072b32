package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/galestream/gale/api/types"
)

// comebackLimit is how long AwaitUpdate waits for an old version to run again.
const comebackLimit = 30 * time.Second

// UpdateOptions adjust an update. The zero value is fine.
type UpdateOptions struct {
	// DropState lists the components whose state and positions are given up.
	DropState []string
	// Wait is as for Kill. StartTimeout is how long the new version has to start: a minute if it is nil.
	Wait, StartTimeout *time.Duration
}

func (o UpdateOptions) query() url.Values {
	query := url.Values{"drop_state": o.DropState}
	for key, d := range map[string]*time.Duration{"wait": o.Wait, "start_timeout": o.StartTimeout} {
		if d != nil {
			query.Set(key, d.String())
		}
	}
	return query
}

// Update begins to replace a running topology with that of a spec, such as one from Upload. It keeps the
// name, the state and the positions.
func (c *Client) Update(ctx context.Context, name string, spec []byte, o UpdateOptions) (types.Updating, error) {
	return do[types.Updating](ctx, c, request{method: http.MethodPut, path: topologyPath(name) + "?" + o.query().Encode(), limit: submitLimit}.with(spec))
}

// AwaitUpdate returns nil once the new version runs, and the cause once the old one has come back. seen, if
// it is not nil, is given each status meanwhile.
func (c *Client) AwaitUpdate(ctx context.Context, u types.Updating, seen func(types.Topology)) error {
	ours := func(t types.Topology) bool { return t.ID == u.ID && t.Update != nil && t.Update.ID == u.Update }
	underWay := time.Now()
	t, err := c.Await(ctx, u.Name, func(t types.Topology) bool {
		switch {
		case !ours(t) || t.Update.State == types.UpdateDone || t.Ended() && !t.Draining:
			return true
		case t.Update.State == types.UpdateUndone:
			return t.Status != types.Rebalancing || time.Since(underWay) > comebackLimit
		}
		underWay = time.Now()
		if seen != nil {
			seen(t)
		}
		return false
	})
	switch {
	case err != nil:
		return fmt.Errorf("the update is committed, but its end cannot be seen: %w", err)
	case !ours(t):
		return fmt.Errorf("%s was changed again before the end of this update was seen", u.Name)
	case t.Update.State == types.UpdateDone:
		return nil
	case t.Ended():
		return fmt.Errorf("%s was not updated, and has ended as %s: %s", u.Name, t.Status, t.Update.Reason)
	}
	return fmt.Errorf("%s has gone back to its old version: %s", u.Name, t.Update.Reason)
}

// Savepoint replaces the contents of a file with a topology's state and positions.
func (c *Client) Savepoint(ctx context.Context, name string, to *os.File) error {
	return c.download(ctx, topologyPath(name)+"/savepoint", to)
}

// SubmitFrom is like Submit, and starts from a file that Savepoint wrote. The components in dropState start afresh.
func (c *Client) SubmitFrom(ctx context.Context, spec []byte, savepoint *os.File, dropState ...string) (types.Summary, error) {
	return c.SubmitWith(ctx, spec, SubmitOptions{From: savepoint, DropState: dropState})
}

// State returns what a bolt keeps for a key, whose fields are each JSON or plain text. Its numbers are
// json.Numbers. A key that has nothing gives an *Error with the status 404.
func (c *Client) State(ctx context.Context, name, bolt string, key ...string) (types.State, error) {
	r := get(topologyPath(name) + "/state/" + url.PathEscape(bolt) + "?" + url.Values{"key": key}.Encode())
	r.limit = submitLimit
	return do[types.State](ctx, c, r)
}
