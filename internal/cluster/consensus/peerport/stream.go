package peerport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/cluster/consensus/datadir"
	"github.com/galestream/gale/internal/network"
)

// Raft's messages name neither a cluster nor an addressee. So a stream opens
// with the two ids from the dialer, and one of these from the listener.
const (
	accepted byte = iota
	wrongNode
	wrongCluster
)

// streamDialTimeout is short so that a healed link is soon tried afresh.
const streamDialTimeout = 2 * time.Second

// StreamAddress returns the address by which Stream dials one node.
func StreamAddress(id raft.ServerID, peer string) raft.ServerAddress {
	return raft.ServerAddress(string(id) + "@" + peer)
}

// Stream returns Raft's side of the port.
func (p *Port) Stream() raft.StreamLayer { return stream{p.raftConns, p} }

type stream struct {
	net.Listener
	port *Port
}

func (s stream) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	p := s.port
	id, peer, _ := strings.Cut(string(address), "@")
	deadline := time.Now().Add(min(timeout, streamDialTimeout))
	ctx, cancel := context.WithDeadline(p.ctx, deadline)
	defer cancel()
	raw, err := p.dial(ctx, "tcp", peer)
	if err != nil {
		return nil, err
	}
	conn := tls.Client(raw, p.raftTLS)
	if err := sendHello(conn, p.config.Membership.Cluster(), id, deadline); err != nil {
		conn.Close()
		return nil, fmt.Errorf("open a Raft stream to %s: %w", peer, err)
	}
	return conn, nil
}

func sendHello(conn net.Conn, cluster, addressee string, deadline time.Time) error {
	if err := conn.SetDeadline(deadline); err != nil {
		return err
	}
	if _, err := io.WriteString(conn, cluster+addressee); err != nil {
		return err
	}
	var answer [1]byte
	if _, err := io.ReadFull(conn, answer[:]); err != nil {
		return err
	}
	switch answer[0] {
	case accepted:
		return conn.SetDeadline(time.Time{})
	case wrongNode:
		return errors.New("another node has that address now")
	default:
		return errors.New("the node there is not in this cluster")
	}
}

func (p *Port) acceptRaft(conn *tls.Conn) error {
	if state := conn.ConnectionState(); !auth.IsNode(&state) {
		return errors.New("a Raft stream needs a node's certificate")
	}
	var hello [2 * datadir.IDLength]byte
	if _, err := io.ReadFull(conn, hello[:]); err != nil {
		return err
	}
	answer, refusal := p.checkHello(string(hello[:datadir.IDLength]), string(hello[datadir.IDLength:]))
	_, err := conn.Write([]byte{answer})
	if err := errors.Join(refusal, err, conn.SetDeadline(time.Time{})); err != nil {
		return err
	}

	// Raft answers heartbeats on the stream's own goroutine, and may write its
	// log store there. Waiting for it lets Close promise that the store is idle.
	released := make(chan struct{})
	if err := p.raftConns.Give(network.OnClose(conn, func() { close(released) })); err != nil {
		return err
	}
	<-released
	return nil
}

func (p *Port) checkHello(cluster, addressee string) (answer byte, refusal error) {
	if addressee != p.config.NodeID {
		return wrongNode, fmt.Errorf("the stream is for node %q", addressee)
	}
	if err := p.config.Membership.Enter(cluster); err != nil {
		return wrongCluster, err
	}
	return accepted, nil
}
