package client

import (
	"context"
	"fmt"
	"net/http"

	"github.com/galestream/gale/api/types"
)

// Resume starts a killed or failed topology from its last checkpoint or positions. A spec that is not nil
// replaces its code, by the rules of an update. The option Wait has no use here.
func (c *Client) Resume(ctx context.Context, name string, spec []byte, o UpdateOptions) (types.Updating, error) {
	path := topologyPath(name) + "/resume?" + o.query().Encode()
	return do[types.Updating](ctx, c, request{method: http.MethodPost, path: path, limit: submitLimit}.with(spec))
}

// AwaitResume returns nil once a resumed topology runs or has finished, and the cause if it ends otherwise
// first. seen, if it is not nil, is given each status meanwhile, and may return an error to give up with.
func (c *Client) AwaitResume(ctx context.Context, r types.Updating, seen func(types.Topology) error) error {
	var giveUp error
	t, err := c.Await(ctx, r.Name, func(t types.Topology) bool {
		onTrial := t.Update != nil && t.Update.ID == r.Update && t.Update.State == types.UpdateStarting
		if t.ID != r.ID || t.Status != types.Starting && !onTrial && !t.Draining {
			return true
		}
		if seen != nil {
			giveUp = seen(t)
		}
		return giveUp != nil
	})
	switch {
	case err != nil:
		return fmt.Errorf("the resume is committed, but its end cannot be seen: %w", err)
	case t.ID != r.ID:
		return fmt.Errorf("%s has ended again, and another topology has taken its name", r.Name)
	case t.Status == types.Failed:
		return fmt.Errorf("%s has failed again, and can still be resumed: %s", r.Name, t.Reason)
	case t.Status == types.Killed:
		return fmt.Errorf("%s was killed again", r.Name)
	}
	return giveUp
}
