package gossip

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/galestream/gale/internal/network"
)

const (
	maxStreams    = 256
	maxPacketSize = 64 << 10
)

// transport is a memberlist.Transport on the node's network layer.
type transport struct {
	layer     *network.Layer
	advertise netip.AddrPort
	udp       net.PacketConn
	packets   chan *memberlist.Packet
	streams   chan net.Conn

	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup
}

func listen(layer *network.Layer, bind, advertise netip.AddrPort) (*transport, error) {
	tcp, err := layer.Listen(bind.String())
	if err != nil {
		return nil, err
	}
	udp, err := layer.ListenPacket(bind.String())
	if err != nil {
		tcp.Close()
		return nil, err
	}
	t := &transport{
		layer:     layer,
		advertise: advertise,
		udp:       udp,
		packets:   make(chan *memberlist.Packet),
		streams:   make(chan net.Conn),
	}
	t.ctx, t.stop = context.WithCancel(context.Background())
	t.tasks.Go(t.readPackets)
	t.tasks.Go(func() { network.Accept(t.ctx, tcp, maxStreams, t.deliver) })
	return t, nil
}

func (t *transport) readPackets() {
	buffer := make([]byte, maxPacketSize)
	for {
		n, from, err := t.udp.ReadFrom(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil || n == 0 {
			continue
		}
		select {
		case t.packets <- &memberlist.Packet{Buf: bytes.Clone(buffer[:n]), From: from, Timestamp: time.Now()}:
		case <-t.ctx.Done():
			return
		}
	}
}

func (t *transport) deliver(conn net.Conn) {
	select {
	case t.streams <- conn:
	case <-t.ctx.Done():
		conn.Close()
	}
}

func (t *transport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return t.advertise.Addr().AsSlice(), int(t.advertise.Port()), nil
}

func (t *transport) WriteTo(packet []byte, addr string) (time.Time, error) {
	to, err := netip.ParseAddrPort(addr)
	if err != nil {
		return time.Time{}, err
	}
	_, err = t.udp.WriteTo(packet, net.UDPAddrFromAddrPort(to))
	if errors.Is(err, net.ErrClosed) {
		err = nil // Memberlist stops its timers only after its transport.
	}
	return time.Now(), err
}

func (t *transport) DialTimeout(addr string, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(t.ctx, timeout)
	defer cancel()
	conn, err := t.layer.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	return network.CloseWith(t.ctx, conn), nil
}

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }

func (t *transport) StreamCh() <-chan net.Conn { return t.streams }

func (t *transport) Shutdown() error {
	t.stop()
	err := t.udp.Close()
	t.tasks.Wait()
	return err
}
