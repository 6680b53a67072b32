package dataplane

import (
	"context"
	"encoding/json"
	"hash/crc32"
	"slices"
	"time"

	"github.com/galestream/gale/dataplane/internal/checkpoint"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/link"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/watch"
)

// simMesh does in memory what link.Mesh does: two workers are linked only while their views agree, and the one with
// the lower id dials.
type simMesh struct {
	*simWorker
	links []*simLink
}

// linkID is what both ends of a link must agree on.
type linkID struct {
	epoch            uint32
	placement        uint64
	dialer, acceptor control.Identity
}

type simLink struct {
	*simWorker
	id      linkID
	peer    control.Peer
	handler link.Handler
	bell    watch.Bell
	stop    context.CancelFunc
	stopped <-chan struct{}
	// conn is nil while the link is down. accepted has the connections that the peer has dialled since.
	conn     *simConn
	accepted []*simConn
}

// simConn is one end of a connection.
type simConn struct {
	link  *simLink
	other *simConn
	// ordered and urgent are the frames on their way here. Each keeps its order, but may overtake the other.
	ordered, urgent []inFlight
	// broken says that what is sent from here is lost. closesAt is when this end finds out.
	broken   bool
	closesAt time.Time
}

type inFlight struct {
	*frame.Frame
	arrives time.Time
}

// Outages implements links.
func (*simMesh) Outages() []control.LinkOutage { return nil }

// Update implements links.
func (m *simMesh) Update(ctx context.Context, v link.View) {
	var wanted []*simLink
	for _, p := range v.Peers {
		id := linkID{v.Epoch, v.Placement, m.identity, control.Identity{Topology: simName, Worker: p.ID, Incarnation: p.Incarnation}}
		if p.ID < m.identity.Worker {
			id.dialer, id.acceptor = id.acceptor, id.dialer
		}
		if p.ID == m.identity.Worker || p.Addr == "" {
			continue
		}
		l := findLink(m.links, id)
		if l == nil {
			l = &simLink{simWorker: m.simWorker, id: id, peer: p, handler: v.Handler, bell: watch.NewBell()}
		}
		wanted = append(wanted, l)
	}
	for _, l := range m.links {
		if !slices.Contains(wanted, l) {
			l.stop()
			m.wait(context.Background(), l.stopped, system.Never)
		}
	}
	for _, l := range wanted {
		if l.stop == nil {
			ctx, stop := context.WithCancel(ctx)
			l.stop, l.stopped = stop, m.Go(func() { l.keep(ctx) })
		}
	}
	m.links = wanted
	m.viewChanged.Notify()
}

func findLink(among []*simLink, id linkID) *simLink {
	if i := slices.IndexFunc(among, func(l *simLink) bool { return l.id == id }); i >= 0 {
		return among[i]
	}
	return nil
}

// keep runs one connection after another.
func (l *simLink) keep(ctx context.Context) {
	for ctx.Err() == nil {
		switch {
		case len(l.accepted) > 0:
			l.conn, l.accepted = l.accepted[0], l.accepted[1:]
			l.handler.Up(l.peer.ID, l.conn)
			l.receive(ctx)
			l.conn.Close(nil)
			l.handler.Down(l.peer.ID, l.conn)
			l.conn = nil
		case l.id.dialer == l.identity:
			l.dial(ctx)
		default:
			l.wait(ctx, l.bell, system.Never)
		}
	}
	for _, c := range l.accepted {
		c.Close(nil)
	}
}

// dial connects to the peer, or waits until that is worth trying again.
func (l *simLink) dial(ctx context.Context) {
	if !l.sleep(ctx, l.latency()) {
		return
	}
	peer := l.byAddr[l.peer.Addr]
	far := findLink(peer.mesh.links, l.id)
	if far == nil || peer.dead || system.Closed(far.stopped) {
		l.wait(ctx, l.viewChanged.Changed(), system.Never)
		return
	}
	if until := latest(peer.frozenUntil, latest(l.cutUntil, peer.cutUntil)); until.After(l.now) {
		l.wait(ctx, nil, until)
		return
	}
	here, there := &simConn{link: l}, &simConn{link: far}
	here.other, there.other = there, here
	l.accepted, far.accepted = append(l.accepted, here), append(far.accepted, there)
	far.bell.Ring()
}

// receive delivers frames until the connection closes, or the peer dials again.
func (l *simLink) receive(ctx context.Context) {
	c := l.conn
	for ctx.Err() == nil && len(l.accepted) == 0 && (c.closesAt.IsZero() || l.now.Before(c.closesAt)) {
		lane := &c.ordered
		if len(c.ordered) == 0 || len(c.urgent) > 0 && c.urgent[0].arrives.Before(c.ordered[0].arrives) {
			lane = &c.urgent
		}
		if len(*lane) == 0 {
			l.wait(ctx, l.bell, c.closesAt)
			continue
		}
		next := (*lane)[0]
		if next.arrives.After(l.now) {
			l.wait(ctx, l.bell, system.Earliest(next.arrives, c.closesAt))
			continue
		}
		*lane = (*lane)[1:]
		if err := l.handler.Deliver(next.Frame, c); err != nil {
			c.Close(err)
		}
		if l.oneIn(4) {
			l.sleep(ctx, 0)
		}
	}
}

// Send implements link.Conn.
func (c *simConn) Send(h frame.Header, body []byte) {
	l := c.link
	if c.broken || l.dead {
		return
	}
	l.record(uint64(h.Kind), uint64(h.From), uint64(h.To), h.Arg, uint64(crc32.ChecksumIEEE(body)))
	if h.Epoch != l.id.epoch {
		l.failf("%s sent a frame of epoch %d on a link of epoch %d", l.name, h.Epoch, l.id.epoch)
	}
	l.noteEffects(h, body)
	lane := &c.other.urgent
	if h.Kind.Ordered() {
		lane = &c.other.ordered
	}
	*lane = append(*lane, inFlight{frame.New(h, body), l.now.Add(l.latency())})
	if len(*lane) == 1 {
		c.other.link.bell.Ring()
	}
}

// noteEffects counts the signs of faults that show only in what workers tell each other.
func (l *simLink) noteEffects(h frame.Header, body []byte) {
	if h.Kind == frame.Acks && frame.Root(body).Shared() {
		l.effects[sharedTrees]++
	}
	// A longer message carries a part of a checkpoint, and is slow to decode.
	if h.Kind != frame.Checkpoint || len(body) > 64 {
		return
	}
	var m checkpoint.Message
	_ = json.Unmarshal(body, &m) // the receiver checks it
	if abort := [2]uint64{uint64(h.Epoch), m.ID}; m.Kind == checkpoint.Aborted && abort != l.lastAbort {
		l.lastAbort = abort
		l.effects[abortedCheckpoints]++
	}
}

// Close implements link.Conn. The other end may still get some of what was on its way.
func (c *simConn) Close(reason error) {
	l := c.link
	if reason != nil {
		l.failf("%s closed its link to worker %d: %v", l.name, l.peer.ID, reason)
	}
	if !c.broken {
		c.other.closeIn(l.latency())
	}
	c.broken = true
	c.closeIn(0)
}

// cut loses what is on its way in both directions. Each end finds out in its own time.
func (c *simConn) cut() {
	for _, end := range []*simConn{c, c.other} {
		end.link.effects[lostFrames] += len(end.ordered) + len(end.urgent)
		end.broken, end.ordered, end.urgent = true, nil, nil
		end.closeIn(end.link.spread(300 * time.Millisecond))
	}
}

func (c *simConn) closeIn(d time.Duration) {
	c.closesAt = system.Earliest(c.closesAt, c.link.now.Add(d))
	c.link.bell.Ring()
}

// conns lists the connections that work.
func (m *simMesh) conns() (working []*simConn) {
	for _, l := range m.links {
		if l.conn != nil && !l.conn.broken && !l.conn.other.broken {
			working = append(working, l.conn)
		}
	}
	return working
}
