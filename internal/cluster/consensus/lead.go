package consensus

import (
	"context"
	"time"

	"github.com/hashicorp/raft"
)

const handOverTimeout = time.Second

// Lead runs work once for each spell in which this node leads, until ctx ends
// or the Group closes. When work starts, the state machine has everything that
// earlier leaders committed. It must return when spell ends, and the next
// spell waits until it has.
func (g *Group) Lead(ctx context.Context, work func(spell context.Context)) {
	for ctx.Err() == nil && g.ctx.Err() == nil {
		_, leaderTerm := g.view.current()
		spell, cancel := within(ctx, leaderTerm.ctx)
		if leaderTerm.leader == g.self.ID && g.catchUp(spell, leaderTerm.term) {
			work(spell)
		}
		<-spell.Done()
		cancel()
	}
}

// catchUp passes a barrier in the given term, or reports false.
func (g *Group) catchUp(spell context.Context, term uint64) bool {
	for g.barriers.pass(spell) != nil {
		if !pause(spell, firstRetry, nil) {
			return false
		}
	}
	return g.raft.CurrentTerm() == term
}

// handOver spares the cluster the wait for an election. It picks the heir
// itself, because Raft may pick a dead one.
func (g *Group) handOver() {
	ctx, cancel := context.WithTimeout(g.ctx, handOverTimeout)
	defer cancel()
	for _, seat := range seats(g.raft) {
		if g.raft.State() != raft.Leader || ctx.Err() != nil {
			return
		}
		if !seat.Voter || !g.transport.healthy(seat.ID) {
			continue
		}
		heir := server(seat.Node)
		if err := await(ctx, g.raft.LeadershipTransferToServer(heir.ID, heir.Address)); err != nil {
			g.config.Log.Info("could not hand over leadership", "to", seat.Name, "error", err)
		} else {
			g.config.Log.Info("handed over leadership", "to", seat.Name)
		}
	}
}
