package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/galestream/gale/api/types"
)

// rollbackTimeout is how long AwaitUpdate waits for an old version to run again.
const rollbackTimeout = 30 * time.Second

// UpdateOptions adjust an update. The zero value is fine.
type UpdateOptions struct {
	// DropState lists the components whose state and positions are discarded.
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
	return do[types.Updating](ctx, c, slow(http.MethodPut, topologyPath(name)+"?"+o.query().Encode()).with(spec))
}

// AwaitUpdate returns nil once the new version runs, or the cause once the update has been rolled back. If seen is
// not nil, it is called with each status until then.
func (c *Client) AwaitUpdate(ctx context.Context, u types.Updating, seen func(types.Topology)) error {
	ours := func(t types.Topology) bool { return t.ID == u.ID && t.Update != nil && t.Update.ID == u.Update }
	underWay := time.Now()
	t, err := c.Await(ctx, u.Name, func(t types.Topology) bool {
		switch {
		case !ours(t) || t.Update.State == types.UpdateDone || t.Ended() && !t.Draining:
			return true
		case t.Update.State == types.UpdateUndone:
			return t.Status != types.Rebalancing || time.Since(underWay) > rollbackTimeout
		}
		underWay = time.Now()
		if seen != nil {
			seen(t)
		}
		return false
	})
	switch {
	case err != nil:
		return fmt.Errorf("the update is committed, but checking on its progress failed: %w", err)
	case !ours(t):
		return fmt.Errorf("%s was changed again, so the result of this update is unknown; see `gale status %[1]s`", u.Name)
	case t.Update.State == types.UpdateDone:
		return nil
	case t.Ended():
		return fmt.Errorf("%s was not updated, and has ended as %s: %s", u.Name, t.Status, t.Update.Reason)
	}
	return fmt.Errorf("%s was rolled back to its old version: %s", u.Name, t.Update.Reason)
}

// Resume starts a killed or failed topology from its last checkpoint or positions. A spec that is not nil
// replaces its code, by the rules of an update. The option Wait has no use here.
func (c *Client) Resume(ctx context.Context, name string, spec []byte, o UpdateOptions) (types.Updating, error) {
	return do[types.Updating](ctx, c, slow(http.MethodPost, topologyPath(name)+"/resume?"+o.query().Encode()).with(spec))
}

// AwaitResume returns nil once a resumed topology runs or has finished, or the cause if it fails or is killed first.
// If seen is not nil, it is called with each status until then, and an error from it ends the wait.
func (c *Client) AwaitResume(ctx context.Context, r types.Updating, seen func(types.Topology) error) error {
	var giveUp error
	t, err := c.Await(ctx, r.Name, func(t types.Topology) bool {
		starting := t.Update != nil && t.Update.ID == r.Update && t.Update.State == types.UpdateStarting
		if t.ID != r.ID || t.Status != types.Starting && !starting && !t.Draining {
			return true
		}
		if seen != nil {
			giveUp = seen(t)
		}
		return giveUp != nil
	})
	switch {
	case err != nil:
		return fmt.Errorf("the resume is committed, but checking on its progress failed: %w", err)
	case t.ID != r.ID:
		return fmt.Errorf("%s has ended again, and another topology has taken its name", r.Name)
	case t.Status == types.Failed:
		return fmt.Errorf("%s has failed again, and can still be resumed: %s", r.Name, t.Reason)
	case t.Status == types.Killed:
		return fmt.Errorf("%s was killed again", r.Name)
	}
	return giveUp
}
