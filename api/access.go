package api

import (
	"net/http"

	"github.com/galestream/gale/api/internal/rest"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/auth"
)

// rule says who may make a call. It is given a call with a valid token, and returns an error to refuse it.
type rule func(*rest.Call) error

func anyRole(*rest.Call) error { return nil }

func operatorOrAdmin(c *rest.Call) error {
	if c.User.Role == auth.RoleViewer {
		return rest.Errorf(http.StatusForbidden, "a viewer's token cannot change anything")
	}
	return nil
}

func adminOnly(c *rest.Call) error {
	if c.User.Role != auth.RoleAdmin {
		return rest.Errorf(http.StatusForbidden, "this needs an admin's token")
	}
	return nil
}

// checkOwner refuses everyone but an admin and the operator who owns a topology.
func checkOwner(user auth.Identity, t *fsm.Topology) error {
	if user.Role == auth.RoleAdmin || user.Role == auth.RoleOperator && user.User == t.Owner {
		return nil
	}
	return rest.Errorf(http.StatusForbidden, "%s belongs to %s, so this needs an admin's token, or an operator's token for %[2]s", t.Spec.Name, t.Owner)
}

// ownerOrAdmin applies checkOwner to the topology that find returns for a call.
//
// The name may pass to another owner before a change is committed, so the state machine checks the owner again at
// that point (see rest.Call.OnlyOwner). A change is left to that check alone when this node cannot tell: its state is
// stale, or the call is a retry of one that was allowed.
func ownerOrAdmin(find func(*rest.Call) (*fsm.Topology, error)) rule {
	return func(c *rest.Call) error {
		if c.User.Role == auth.RoleAdmin {
			return nil
		}
		if c.Method != http.MethodGet {
			if err := operatorOrAdmin(c); err != nil {
				return err
			}
			if _, stale := c.State(); stale || c.IsRetry() {
				return nil
			}
		}
		t, err := find(c)
		if err != nil {
			return nil // There is nothing to protect, and the handler says that the topology is unknown.
		}
		return checkOwner(c.User, t)
	}
}
