// Package link keeps one authenticated connection between each pair of a topology's workers.
package link

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/network"
	"github.com/galestream/gale/internal/watch"
	"github.com/galestream/gale/topology"
)

const (
	// handshakeLimit covers a dial and its hello.
	handshakeLimit = 2 * time.Second
	// maxInbound leaves room for every peer, for nodes' calls, and for other connections until their handshakes fail.
	maxInbound = 4*topology.MaxWorkers + 8192
)

// Handler is told what happens on the links. For one peer, calls come in the order Up, Deliver, Down.
// None may block.
type Handler interface {
	Up(peer int, c Conn)
	// Deliver takes over a frame. An error closes the connection.
	Deliver(f *frame.Frame, c Conn) error
	Down(peer int, c Conn)
}

// Conn is what a Handler sees of a Session.
type Conn interface {
	Send(h frame.Header, body []byte)
	Close(reason error)
}

// View is the set of links to keep. Two workers link only while they agree on the epoch, on the
// placement and on each other's incarnation, which is what shuts out a superseded worker.
type View struct {
	Epoch     uint32
	Placement uint64
	// Peers may include this worker, and workers that have no address yet.
	Peers   []control.Peer
	Handler Handler
}

// hello is the dialler's first message, and so the identity of a link.
type hello struct {
	Protocol, Epoch                uint32
	Placement                      uint64
	From, To                       uint64
	FromIncarnation, ToIncarnation uint64
}

// Handshake proves the topology's key on a new connection, and returns the one to use.
type Handshake func(conn net.Conn, dialer bool) (net.Conn, error)

// Mesh is one worker's end of its links. The worker with the lower id dials.
type Mesh struct {
	self   control.Identity
	secure Handshake
	layer  *network.Layer
	log    *slog.Logger

	changed watch.Signal
	mu      sync.Mutex
	links   map[hello]*link
}

// NewMesh returns a mesh with no links.
func NewMesh(self control.Identity, secure Handshake, layer *network.Layer, log *slog.Logger) *Mesh {
	return &Mesh{self: self, secure: secure, layer: layer, log: log, links: map[hello]*link{}}
}

type link struct {
	hello   hello
	peer    control.Peer
	handler Handler
	// accepted hands over the peer's newest connection.
	accepted chan net.Conn
	stop     context.CancelFunc
	stopped  chan struct{}

	// session is nil while the link is down, and dialError is set while its dials fail.
	session   atomic.Pointer[Session]
	dialError atomic.Pointer[string]
	// health needs the mesh's lock.
	health health
}

// Update closes the links that are not in a view, waits for their Down, and starts the new ones. The
// zero View closes all. Calls must not overlap.
func (m *Mesh) Update(ctx context.Context, v View) {
	wanted := map[hello]control.Peer{}
	for _, p := range v.Peers {
		h := hello{control.Protocol, v.Epoch, v.Placement, uint64(m.self.Worker), uint64(p.ID), m.self.Incarnation, p.Incarnation}
		if h.From > h.To {
			h.From, h.To, h.FromIncarnation, h.ToIncarnation = h.To, h.From, h.ToIncarnation, h.FromIncarnation
		}
		if h.From != h.To && p.Addr != "" {
			wanted[h] = p
		}
	}
	links := map[hello]*link{}
	for h, l := range m.links {
		if _, keep := wanted[h]; keep {
			links[h] = l
		} else {
			l.stop()
			<-l.stopped
		}
	}
	for h, p := range wanted {
		if links[h] == nil {
			ctx, stop := context.WithCancel(ctx)
			links[h] = &link{hello: h, peer: p, handler: v.Handler, accepted: make(chan net.Conn), stop: stop, stopped: make(chan struct{})}
			go m.maintain(ctx, links[h])
		}
	}
	m.mu.Lock()
	m.links = links
	m.mu.Unlock()
	m.changed.Notify()
}

var errReplaced = errors.New("the peer dialled again")

// maintain runs one session after another.
func (m *Mesh) maintain(ctx context.Context, l *link) {
	defer close(l.stopped)
	for conn := m.connect(ctx, l); conn != nil; {
		s := newSession(conn, l.hello.Epoch)
		l.session.Store(s)
		l.handler.Up(l.peer.ID, s)
		ended := make(chan error, 1)
		go func() { ended <- s.run(l.handler.Deliver) }()
		conn = nil
		select {
		case <-s.done:
		case conn = <-l.accepted:
			s.Close(errReplaced)
		case <-ctx.Done():
			s.Close(ctx.Err())
		}
		err := <-ended
		l.session.Store(nil)
		l.handler.Down(l.peer.ID, s)
		if ctx.Err() == nil {
			m.log.Info("link closed", "peer", l.peer.ID, "addr", l.peer.Addr, "cause", err)
		}
		if conn == nil {
			conn = m.connect(ctx, l)
		}
	}
}

// connect returns nil once ctx has ended.
func (m *Mesh) connect(ctx context.Context, l *link) net.Conn {
	if l.peer.ID < m.self.Worker {
		select {
		case conn := <-l.accepted:
			return conn
		case <-ctx.Done():
			return nil
		}
	}
	for failures := 0; ctx.Err() == nil; failures++ {
		conn, err := m.dial(ctx, l)
		if err == nil {
			l.dialError.Store(nil)
			return conn
		}
		l.dialError.Store(new(err.Error()))
		if failures == 10 {
			m.log.Warn("cannot reach a peer; still trying", "peer", l.peer.ID, "addr", l.peer.Addr, "error", err)
		}
		backoff.Sleep(ctx, backoff.Delay(failures, 5*time.Millisecond, 250*time.Millisecond))
	}
	return nil
}

func (m *Mesh) dial(ctx context.Context, l *link) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeLimit)
	defer cancel()
	raw, err := m.layer.Dial(ctx, l.peer.Addr)
	if err != nil {
		return nil, err
	}
	detach := context.AfterFunc(ctx, func() { raw.Close() })
	conn, err := m.secure(raw, true)
	if err == nil {
		greeting, _ := binary.Append([]byte{control.ForLink}, binary.BigEndian, l.hello) // its size is fixed
		_, err = conn.Write(greeting)
	}
	if err == nil {
		_, err = io.ReadFull(conn, make([]byte, 1))
	}
	if !detach() || err != nil {
		raw.Close()
		return nil, fmt.Errorf("handshake: %w", errors.Join(err, ctx.Err()))
	}
	return bareClose{conn, raw}, nil
}

// bareClose closes the socket under a connection, since TLS would wait to send its close_notify to a dead peer.
type bareClose struct {
	net.Conn
	raw net.Conn
}

func (c bareClose) Close() error { return c.raw.Close() }

// Serve accepts peers, and watches the links, until ctx ends. It gives the connections that are for calls to calls.
func (m *Mesh) Serve(ctx context.Context, listener net.Listener, calls *network.Handoff) {
	var watcher sync.WaitGroup
	defer watcher.Wait()
	watcher.Go(func() { m.watch(ctx) })
	network.Accept(ctx, listener, maxInbound, func(raw net.Conn) {
		if !m.accept(ctx, raw, calls) {
			raw.Close()
		}
	})
}

func (m *Mesh) accept(ctx context.Context, raw net.Conn, calls *network.Handoff) bool {
	ctx, cancel := context.WithTimeout(ctx, handshakeLimit)
	defer cancel()
	detach := context.AfterFunc(ctx, func() { raw.Close() })
	conn, err := m.secure(raw, false)
	var purpose byte
	if err != nil || binary.Read(conn, binary.BigEndian, &purpose) != nil {
		return false
	}
	if purpose == control.ForCalls {
		return detach() && calls.Give(bareClose{conn, raw}) == nil
	}
	var h hello
	if purpose != control.ForLink || binary.Read(conn, binary.BigEndian, &h) != nil || h.To != uint64(m.self.Worker) {
		return false
	}
	l := m.await(ctx, h)
	if l == nil {
		return false
	}
	if _, err := conn.Write([]byte{1}); err != nil || !detach() {
		return false
	}
	select {
	case l.accepted <- bareClose{conn, raw}:
		return true
	case <-l.stopped:
	case <-ctx.Done():
	}
	return false
}

// await gives this worker's orders a moment to catch up with the dialler's.
func (m *Mesh) await(ctx context.Context, h hello) *link {
	for {
		changed := m.changed.Changed()
		m.mu.Lock()
		l := m.links[h]
		m.mu.Unlock()
		if l != nil {
			return l
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}

// watch checks and pings the links until ctx ends.
func (m *Mesh) watch(ctx context.Context) {
	last := time.Now()
	for backoff.SleepToBeat(ctx, checkEvery) {
		now := time.Now()
		// Rounding keeps the timer's jitter out of the sums.
		m.check(now.Sub(last).Round(checkEvery))
		last = now
	}
}

func (m *Mesh) check(elapsed time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, l := range m.links {
		s := l.session.Load()
		ping := l.health.check(elapsed, s != nil && s.takeReceived(), s != nil && s.peerCutOff.Load())
		if s != nil && ping {
			s.ping(l.health.cutOff())
		}
	}
}

// Outages lists the links that have not worked for a while, by peer.
func (m *Mesh) Outages() []control.LinkOutage {
	m.mu.Lock()
	defer m.mu.Unlock()
	var outages []control.LinkOutage
	for h, l := range m.links {
		if !l.health.inOutage() {
			continue
		}
		o := control.LinkOutage{
			Peer: l.peer.ID, Incarnation: l.peer.Incarnation, Epoch: h.Epoch, Placement: h.Placement,
			For: l.health.failing, Inbound: l.health.cutOff(),
		}
		if err := l.dialError.Load(); err != nil {
			o.Error = *err
		}
		outages = append(outages, o)
	}
	slices.SortFunc(outages, func(a, b control.LinkOutage) int { return a.Peer - b.Peer })
	return outages
}
