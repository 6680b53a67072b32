package consensus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/galestream/gale/internal/cluster/wait"
)

// MaxCommandSize is the most that Propose takes, in bytes.
const MaxCommandSize = 8 << 20

const (
	proposePath = "/consensus/propose"
	syncPath    = "/consensus/sync"

	maxApplying    = 256
	enqueueTimeout = time.Second

	firstRetry = 10 * time.Millisecond
	lastRetry  = 250 * time.Millisecond
	// attemptTimeout ends a call whose connection has died unnoticed.
	attemptTimeout = 10 * time.Second
)

// leaderCall is work that only the leader can do.
type leaderCall func(ctx context.Context, request []byte) ([]byte, error)

// Propose commits a command and returns what the leader's state machine made
// of it. It waits out elections and retries until ctx ends, so a command may
// be applied more than once, and may still be applied after an error. The
// local state machine may lag behind the result; Sync waits for it. The
// command must not be modified afterwards.
func (g *Group) Propose(ctx context.Context, command []byte) ([]byte, error) {
	if len(command) > MaxCommandSize {
		return nil, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, len(command), MaxCommandSize)
	}
	return g.onLeader(ctx, proposePath, g.applyHere, command)
}

// Sync returns once the local state machine has applied everything that was
// committed before the call.
func (g *Group) Sync(ctx context.Context) error {
	answer, err := g.onLeader(ctx, syncPath, g.indexHere, nil)
	if err != nil {
		return err
	}
	index, err := strconv.ParseUint(string(answer), 10, 64)
	if err != nil {
		return fmt.Errorf("read the leader's index: %w", err)
	}
	waitCtx, cancel := within(ctx, g.ctx)
	defer cancel()
	if err := g.config.FSM.WaitIndex(waitCtx, index); err != nil {
		return g.noQuorumError(ctx, fmt.Errorf("this node has not caught up with entry %d: %w", index, err))
	}
	return nil
}

func (g *Group) applyHere(ctx context.Context, command []byte) ([]byte, error) {
	select {
	case g.applying <- struct{}{}:
		defer func() { <-g.applying }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	future := g.raft.Apply(command, enqueueTimeout)
	if err := await(ctx, future); err != nil {
		return nil, err
	}
	result, _ := future.Response().([]byte)
	return result, nil
}

func (g *Group) indexHere(ctx context.Context, _ []byte) ([]byte, error) {
	if err := g.barriers.pass(ctx); err != nil {
		return nil, err
	}
	return strconv.AppendUint(nil, g.config.FSM.Index(), 10), nil
}

// onLeader runs call here if this node leads, and otherwise through path on
// the node that does, until it succeeds or ctx ends.
func (g *Group) onLeader(ctx context.Context, path string, call leaderCall, request []byte) ([]byte, error) {
	bounded, cancel := within(ctx, g.ctx)
	defer cancel()
	err := errors.New("there is no leader")
	for retry := firstRetry; bounded.Err() == nil; retry = min(2*retry, lastRetry) {
		_, leaderTerm := g.view.current()
		if leader, lastLeader, led := g.view.currentLeader(); led {
			var answer []byte
			answer, err = g.attempt(bounded, lastLeader, leader, path, call, request)
			if err == nil {
				return answer, nil
			}
		}
		wait.Any(bounded, retry, leaderTerm.ctx.Done())
	}
	return nil, g.noQuorumError(ctx, err)
}

// attempt makes one call on the leader. It ends once that leader is replaced, since a frozen one never answers. It goes on
// if the leader is only late with a heartbeat, because sending the command again would add to the load that made it late.
func (g *Group) attempt(ctx context.Context, lastLeader leaderTerm, leader Member, path string, call leaderCall, request []byte) ([]byte, error) {
	if leader.ID == g.self.ID {
		return call(ctx, request) // Raft itself fails this when leadership is lost.
	}
	ctx, cancel := within(ctx, lastLeader.ctx)
	defer cancel()
	ctx, cancel = context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	return g.Call(ctx, leader.Peer, path, request)
}

// noQuorumError explains why ctx ended, or the Group closed, before the work was done.
func (g *Group) noQuorumError(ctx context.Context, last error) error {
	if g.ctx.Err() != nil {
		return fmt.Errorf("%w: %w", ErrNoQuorum, ErrClosed)
	}
	return fmt.Errorf("%w: %s (%w)", ErrNoQuorum, cmp.Or(g.Waiting(), last.Error()), ctx.Err())
}

// serveAsLeader takes a call from another node. It never forwards again: the
// caller retries, with its own idea of who leads.
func (g *Group) serveAsLeader(call leaderCall) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxCommandSize))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		answer, err := call(r.Context(), request)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = w.Write(answer) // The caller retries if this is lost.
	})
}
