package exchange

import (
	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/frame"
	"golang.org/x/sys/cpu"
)

// lane batches acks for one executor. They need no credit, and overtake tuples.
type lane struct {
	_    cpu.CacheLinePad
	body []byte
	// listed says that the lane is in Outbox.unflushedLanes.
	listed bool
	header frame.Header
	_      cpu.CacheLinePad
}

// Ack sends edges to the ackers of their trees.
func (o *Outbox) Ack(acks ...frame.Ack) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, a := range acks {
		l := o.lane(frame.Acks, o.router.epoch.FirstAcker+a.Root.Acker())
		l.body = frame.AppendPair(l.body, a.Root, a.XOR)
		o.addedToLane(l)
	}
}

// Complete tells spouts that their trees are.
func (o *Outbox) Complete(roots []ack.Root) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, root := range roots {
		l := o.lane(frame.Acked, root.Spout())
		l.body = frame.AppendRoot(l.body, root)
		o.addedToLane(l)
	}
}

// The rest needs the lock.

func (o *Outbox) lane(kind frame.Kind, to int) *lane {
	if o.laneTo == nil {
		o.laneTo = make([]*lane, len(o.paths))
	}
	if o.laneTo[to] == nil {
		o.laneTo[to] = &lane{header: o.header(kind, uint16(to), 0)}
	}
	return o.laneTo[to]
}

func (o *Outbox) addedToLane(l *lane) {
	switch {
	case len(l.body) >= batchSize:
		o.sendLane(l)
	case !l.listed:
		l.listed = true
		o.unflushedLanes = append(o.unflushedLanes, l)
		o.markDirty()
	}
}

// sendLane drops the acks if the link is down: its return makes every spout replay what is pending.
func (o *Outbox) sendLane(l *lane) {
	if path := o.paths[l.header.To]; path != nil && len(l.body) > 0 {
		path.Send(l.header, l.body)
	}
	l.body = l.body[:0]
}
