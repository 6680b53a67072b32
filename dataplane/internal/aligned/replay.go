package aligned

import (
	"time"

	"github.com/galestream/gale/dataplane/internal/deadletter"
	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
)

// replayTurn is how long an executor emits letters before it sees to its other work, barriers included.
const replayTurn = 10 * time.Millisecond

// replayLetters takes a turn at emitting the component's dead letters again. A letter is settled as soon as it is
// sent, since the checkpoint that has its effects also removes it from the store.
func (p *participant) replayLetters(orders *control.Orders) {
	e, r := p.executor, p.replayer
	r.Follow(orders)
	if r.HasNext() && orders.Mode == control.Run && !e.Out.Overdrawn() {
		start := time.Now()
		for now := start; r.HasNext() && e.Ctx.Err() == nil; now = time.Now() {
			if r.MayStop() && (now.Sub(start) >= replayTurn || e.Out.Overdrawn()) {
				break
			}
			r.SendNext(now, p.sendLetter)
		}
		e.In.Bell.Ring()
	}
	// Only a checkpoint makes room for the next batch.
	if !r.HasNext() && r.Full() && r.HasProgress() {
		p.requestCheckpoint()
	}
}

// replaying takes some orders, which may be newer than those of the last turn, and reports whether they leave letters to be sent.
func (p *participant) replaying(orders *control.Orders) bool {
	p.replayer.Follow(orders)
	return orders.Mode == control.Run && p.replayer.Unsent()
}

func (p *participant) sendLetter(l deadletter.Tuple) error {
	out, from := p.executor.Out, p.executor.Layout.FirstTask
	var route exchange.Route
	if l.To != "" {
		route = out.RouteTo(from, l.Stream, l.To, l.Index, l.Values)
	} else if err := out.Route(&route, from, host.Route{Stream: int16(l.Stream)}, l.Values); err != nil {
		return err
	}
	out.SendLetter(&route, max(l.Round, 1), l.Values)
	out.AwaitRoom()
	l.Done()
	return nil
}
