package cluster

import (
	"context"
	"time"

	"github.com/galestream/gale/fsm"
)

const (
	// maxMishaps bounds those that wait to be put on the timeline. The rest are only logged.
	maxMishaps  = 64
	mishapLimit = 10 * time.Second
	// farewellLimit is how long a node that is stopping tries to say so.
	farewellLimit = 300 * time.Millisecond
)

// noteMishap never blocks.
func (n *Node) noteMishap(m fsm.Mishap) {
	select {
	case n.mishaps <- m:
	default:
	}
}

func (n *Node) recordMishaps(ctx context.Context) {
	for {
		select {
		case m := <-n.mishaps:
			n.tell(ctx, mishapLimit, fsm.Command{Mishap: &m})
		case <-ctx.Done():
			return
		}
	}
}

// sayFarewell lets the timeline tell a stop from a crash.
func (n *Node) sayFarewell() {
	if _, led := n.Group.Leader(); led {
		n.tell(context.Background(), farewellLimit, fsm.Command{Farewell: &fsm.Farewell{Node: n.Group.Self().ID}})
	}
}

// tell commits a command that only the timeline needs, if it can.
func (n *Node) tell(ctx context.Context, limit time.Duration, cmd fsm.Command) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if _, err := n.Commit(ctx, cmd); err != nil {
		n.Config.Log.Debug("an event may be missing from the timeline", "error", err)
	}
}
