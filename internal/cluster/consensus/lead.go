package consensus

import (
	"context"
	"time"

	"github.com/galestream/gale/internal/backoff"
	"github.com/hashicorp/raft"
)

const handOverTimeout = time.Second

// Lead runs work once for each term in which this node leads, until ctx ends or the Group closes. When work starts, the
// state machine has everything that earlier leaders committed. It must return when its context ends, and the next term's
// work waits until it has.
func (g *Group) Lead(ctx context.Context, work func(termCtx context.Context)) {
	for ctx.Err() == nil && g.ctx.Err() == nil {
		_, leaderTerm := g.view.current()
		termCtx, cancel := within(ctx, leaderTerm.ctx)
		if leaderTerm.leader == g.self.ID && g.catchUp(termCtx, leaderTerm.term) {
			work(termCtx)
		}
		<-termCtx.Done()
		cancel()
	}
}

// catchUp passes a barrier in the given term, or reports false.
func (g *Group) catchUp(termCtx context.Context, term uint64) bool {
	for g.barriers.pass(termCtx) != nil {
		if !backoff.Sleep(termCtx, firstRetry) {
			return false
		}
	}
	return g.raft.CurrentTerm() == term
}

// handOver transfers leadership, so that the cluster need not wait for an election. It picks the successor itself, because
// Raft may pick a dead node.
func (g *Group) handOver() {
	ctx, cancel := context.WithTimeout(g.ctx, handOverTimeout)
	defer cancel()
	for _, srv := range servers(g.raft) {
		if g.raft.State() != raft.Leader || ctx.Err() != nil {
			return
		}
		if !srv.Voter || !g.transport.healthy(srv.ID) {
			continue
		}
		successor := server(srv.Node)
		if err := await(ctx, g.raft.LeadershipTransferToServer(successor.ID, successor.Address)); err != nil {
			g.config.Log.Info("could not hand over leadership", "to", srv.Name, "error", err)
		} else {
			g.config.Log.Info("handed over leadership", "to", srv.Name)
		}
	}
}

// within returns a child of ctx that also ends when bound does.
func within(ctx, bound context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(bound, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
