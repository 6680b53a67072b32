// Package network is the one place where Gale dials and listens. Every
// transport goes through a Layer, gossip's UDP included, so a rule about which
// links may carry traffic has a single home.
package network

import (
	"context"
	"net"
	"time"
)

// dialTimeout bounds a dial whose context has no earlier deadline.
const dialTimeout = 10 * time.Second

// Layer opens the sockets of one process or node. The zero value is ready for
// concurrent use.
type Layer struct{}

// Listen accepts TCP connections on addr.
func (*Layer) Listen(addr string) (net.Listener, error) {
	return net.Listen("tcp", addr)
}

// ListenPacket sends and receives UDP packets on addr.
func (*Layer) ListenPacket(addr string) (net.PacketConn, error) {
	return net.ListenPacket("udp", addr)
}

// Dial opens a TCP connection to addr. The context covers only the dial.
func (l *Layer) Dial(ctx context.Context, addr string) (net.Conn, error) {
	return l.DialContext(ctx, "tcp", addr)
}

// DialContext is Dial in the form that http.Transport takes.
func (*Layer) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	return dialer.DialContext(ctx, network, addr)
}
