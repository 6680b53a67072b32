// Package network is the one place where Gale dials and listens. Every
// transport goes through a Layer, gossip's UDP included, so a rule about which
// links may carry traffic is applied in one place.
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
type Layer struct {
	// partition is nil except in a cluster that is being tested.
	partition *partition
}

// Listen accepts TCP connections on addr.
func (*Layer) Listen(addr string) (net.Listener, error) {
	return net.Listen("tcp", addr)
}

// ListenPacket sends and receives UDP packets on addr.
func (l *Layer) ListenPacket(addr string) (net.PacketConn, error) {
	conn, err := net.ListenPacket("udp", addr)
	if err != nil || l.partition == nil {
		return conn, err
	}
	return cutPackets{conn, l.partition}, nil
}

// Dial opens a TCP connection to addr. The context covers only the dial.
func (l *Layer) Dial(ctx context.Context, addr string) (net.Conn, error) {
	return l.DialContext(ctx, "tcp", addr)
}

// DialContext is Dial in the form that http.Transport takes.
func (l *Layer) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if l.partition != nil {
		return l.partition.dial(ctx, network, addr)
	}
	return new(net.Dialer).DialContext(ctx, network, addr)
}
