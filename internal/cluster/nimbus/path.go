package nimbus

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/consensus"
)

const (
	// listenPath has a node listen at an address and ask another to dial it, by dialPath.
	listenPath = "/nimbus/listen"
	dialPath   = "/nimbus/dial"
	// handshakePath has a node make a handshake with a worker.
	handshakePath = "/nimbus/greet"
	// echoSize is large enough to need full-size packets, since some faults drop only those.
	echoSize = 16 << 10
)

// testPath has one node dial the end of a cut on another. A firewall may block only the workers' ports, so the test uses the
// same port, even though its worker has gone.
func (n *nimbus) testPath(ctx context.Context, fromPeer string, to consensus.Member, end fsm.CutEnd) error {
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	// A node may have come back at another address.
	addr := to.Peer
	if end.Worker != 0 {
		addr = net.JoinHostPort(hostOf(to.Peer), portOf(end.Addr))
	}
	_, err := n.Group.Call(ctx, to.Peer, listenPath+"?"+url.Values{"addr": {addr}, "from": {fromPeer}}.Encode(), nil)
	return err
}

// testWorker has a node make a handshake with a topology's worker at an address.
func (n *nimbus) testWorker(ctx context.Context, fromPeer, topology, addr string) error {
	_, err := n.Group.Call(ctx, fromPeer, handshakePath+"?"+url.Values{"topology": {topology}, "addr": {addr}}.Encode(), nil)
	return err
}

// hostOf and portOf return "" for what is no address, which then cannot be dialled.
func hostOf(addr string) string {
	host, _, _ := net.SplitHostPort(addr)
	return host
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

// answerPathTests lets any leader test the paths to and from this node.
func (c Config) answerPathTests() {
	group, layer := c.Group, c.Network
	handle(group, handshakePath, func(ctx context.Context, query url.Values) error {
		return c.handshake(ctx, query.Get("topology"), query.Get("addr"))
	})
	handle(group, listenPath, func(ctx context.Context, query url.Values) error {
		// The address at which this call came in is one that the node has bound, as the advertised one need not be.
		local := ctx.Value(http.LocalAddrContextKey).(net.Addr)
		// If the port is in use, its owner accepts the connection, and there is no echo.
		listener, err := layer.Listen(net.JoinHostPort(hostOf(local.String()), portOf(query.Get("addr"))))
		if err == nil {
			defer listener.Close()
			go echoOnce(ctx, listener)
		}
		dial := url.Values{"addr": {query.Get("addr")}, "echo": {strconv.FormatBool(err == nil)}}
		_, err = group.Call(ctx, query.Get("from"), dialPath+"?"+dial.Encode(), nil)
		return err
	})
	handle(group, dialPath, func(ctx context.Context, query url.Values) error {
		conn, err := layer.Dial(ctx, query.Get("addr"))
		if err != nil {
			return err
		}
		context.AfterFunc(ctx, func() { conn.Close() })
		if query.Get("echo") != "true" {
			return nil
		}
		data := make([]byte, echoSize)
		if _, err := conn.Write(data); err != nil {
			return err
		}
		_, err = io.ReadFull(conn, data)
		return err
	})
}

// echoOnce returns once ctx has ended and the listener is closed, if not before. A failure is the dialler's to notice.
func echoOnce(ctx context.Context, listener net.Listener) {
	conn, err := listener.Accept()
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	_, _ = io.CopyN(conn, conn, echoSize)
}

// handle serves a probe, whose context ends with it.
func handle(group *consensus.Group, path string, probe func(context.Context, url.Values) error) {
	group.HandleNodes("POST "+path, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), probeLimit)
		defer cancel()
		if err := probe(ctx, r.URL.Query()); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
	}))
}
