// Package peerport serves and dials a node's peer port. The port speaks only
// TLS, and ALPN divides it in two: Raft's streams, and HTTP for everything
// else that nodes and workers ask of a node.
package peerport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/cluster/gossip/liblog"
	"github.com/galestream/gale/internal/network"
)

const (
	raftProtocol = "gale-raft/1"
	httpProtocol = "http/1.1"

	maxConnections   = 4096
	handshakeTimeout = 5 * time.Second
	maxHeaderBytes   = 64 << 10
	idleTimeout      = 2 * time.Minute
	// transferTimeout bounds a request and its reply. It leaves room for long
	// polls and large blobs.
	transferTimeout = 5 * time.Minute
)

// Membership tells the port which cluster its node is in.
type Membership interface {
	// Cluster returns the cluster's id, or "" while the node is in none.
	Cluster() string
	// Enter durably puts an empty node into the cluster. It fails if the node
	// is in another.
	Enter(cluster string) error
}

// Config describes a peer port.
type Config struct {
	NodeID     string
	Bind       string
	Advertise  net.Addr
	Membership Membership
	Keys       *auth.Keys
	Network    *network.Layer
	Log        *slog.Logger
}

// Port is a bound peer port.
type Port struct {
	config    Config
	listener  net.Listener
	serverTLS *tls.Config
	raftTLS   *tls.Config

	routes    *http.ServeMux
	server    *http.Server
	transport *http.Transport
	client    *http.Client

	httpConns *network.Handoff
	raftConns *network.Handoff

	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup
}

// Listen binds the port. Connections wait until Serve.
func Listen(config Config) (*Port, error) {
	listener, err := config.Network.Listen(config.Bind)
	if err != nil {
		return nil, fmt.Errorf("open the peer port: %w", err)
	}
	p := &Port{
		config:    config,
		listener:  listener,
		serverTLS: config.Keys.PeerServerTLS(),
		raftTLS:   config.Keys.PeerClientTLS(),
		routes:    http.NewServeMux(),
		httpConns: network.NewHandoff(config.Advertise),
		raftConns: network.NewHandoff(config.Advertise),
	}
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.serverTLS.NextProtos = []string{raftProtocol, httpProtocol}
	p.raftTLS.NextProtos = []string{raftProtocol}
	p.server = &http.Server{
		Handler:           p.routes,
		BaseContext:       func(net.Listener) context.Context { return p.ctx },
		ReadHeaderTimeout: handshakeTimeout,
		ReadTimeout:       transferTimeout,
		WriteTimeout:      transferTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          log.New(liblog.Writer(config.Log), "[ERROR] ", 0),
	}
	p.transport = &http.Transport{
		DialContext:         p.dial,
		TLSClientConfig:     config.Keys.PeerClientTLS(),
		TLSHandshakeTimeout: handshakeTimeout,
		IdleConnTimeout:     idleTimeout / 2, // So the client is the one to close.
		MaxIdleConnsPerHost: 8,
		DisableCompression:  true,
	}
	p.client = &http.Client{Transport: clusterStamp{p.transport, config.Membership}}
	return p, nil
}

// dial opens a connection that closes with the port.
func (p *Port) dial(ctx context.Context, kind, addr string) (net.Conn, error) {
	conn, err := p.config.Network.DialContext(ctx, kind, addr)
	if err != nil {
		return nil, err
	}
	return network.CloseWith(p.ctx, conn), nil
}

// Serve starts taking connections, in the background.
func (p *Port) Serve() {
	p.tasks.Go(func() { network.Accept(p.ctx, p.listener, maxConnections, p.serveConn) })
	p.tasks.Go(func() {
		if err := p.server.Serve(p.httpConns); !errors.Is(err, http.ErrServerClosed) {
			p.config.Log.Error("the peer port stopped serving HTTP", "error", err)
		}
	})
}

func (p *Port) serveConn(conn net.Conn) {
	if err := p.dispatch(tls.Server(conn, p.serverTLS)); err != nil {
		p.config.Log.Debug("the peer port refused a connection", "from", conn.RemoteAddr(), "error", err)
		conn.Close()
	}
}

// dispatch runs the handshakes and passes conn to the server that it is for.
func (p *Port) dispatch(conn *tls.Conn) error {
	if err := conn.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return err
	}
	if err := conn.Handshake(); err != nil {
		return err
	}
	if conn.ConnectionState().NegotiatedProtocol == raftProtocol {
		return p.acceptRaft(conn)
	}
	return p.httpConns.Give(conn) // The HTTP server sets its own deadlines.
}

// Close frees the port and breaks every connection, in or out. It returns once
// Raft has let go of the streams it accepted, so Raft's transport must be
// closed first or at the same time.
func (p *Port) Close() {
	p.stop()
	p.listener.Close()
	p.server.Close()
	p.httpConns.Close()
	p.raftConns.Close()
	p.transport.CloseIdleConnections()
	p.tasks.Wait()
}

const clusterHeader = "Gale-Cluster"

// HandleAnyone adds a route that needs no client certificate.
func (p *Port) HandleAnyone(pattern string, handler http.Handler) {
	p.routes.Handle(pattern, handler)
}

// HandleNodes adds a route for any node that holds the secret, in a cluster or not.
func (p *Port) HandleNodes(pattern string, handler http.Handler) {
	p.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if !auth.IsNode(r.TLS) {
			http.Error(w, "this route is for nodes only", http.StatusForbidden)
			return
		}
		handler.ServeHTTP(w, r)
	})
}

// HandleMembers adds a route for the nodes of this node's cluster.
func (p *Port) HandleMembers(pattern string, handler http.Handler) {
	p.HandleNodes(pattern, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if cluster := p.config.Membership.Cluster(); cluster == "" || r.Header.Get(clusterHeader) != cluster {
			http.Error(w, "the two nodes are not in the same cluster", http.StatusMisdirectedRequest)
			return
		}
		handler.ServeHTTP(w, r)
	}))
}

// Client returns the client for other nodes' peer ports. It has no overall
// timeout.
func (p *Port) Client() *http.Client { return p.client }

// clusterStamp names this node's cluster in each request.
type clusterStamp struct {
	next       http.RoundTripper
	membership Membership
}

func (s clusterStamp) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set(clusterHeader, s.membership.Cluster())
	return s.next.RoundTrip(r)
}
