package network

import (
	"context"
	"encoding/json"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/internal/backoff"
	"github.com/google/renameio/v2"
)

// ChaosVariable is set in the nodes of a cluster that is being tested, and so in their workers. It names
// a file that lists the loopback ports which they cannot reach.
const ChaosVariable = "GALE_CHAOS"

const (
	// rereadEvery is how soon a cut, or its healing, takes effect.
	rereadEvery = 10 * time.Millisecond
	// abandonAfter is how long data waits at a cut before the connection breaks, as TCP's would.
	abandonAfter = 2 * time.Minute
)

// FromEnvironment returns the Layer of a node or a worker, which obeys ChaosVariable.
func FromEnvironment() *Layer {
	if path := os.Getenv(ChaosVariable); path != "" {
		return &Layer{partition: &partition{path: path}}
	}
	return new(Layer)
}

// Cut replaces the list of unreachable ports in each file, and returns once no process goes by an older one.
func Cut(portsByFile map[string][]int) error {
	for path, ports := range portsByFile {
		data, err := json.Marshal(ports)
		if err != nil {
			return err
		}
		if err := renameio.WriteFile(path, data, 0o600); err != nil {
			return err
		}
	}
	time.Sleep(rereadEvery)
	return nil
}

// partition silences links as a dead cable does: nothing is refused or reset, and what was sent on a
// connection arrives after the healing. The dialling end does it for both directions.
type partition struct {
	path string

	mu    sync.Mutex
	read  time.Time
	ports []int
}

func (p *partition) cuts(addr string) bool {
	to, err := netip.ParseAddrPort(addr)
	if err != nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.read) >= rereadEvery {
		p.read, p.ports = time.Now(), nil
		data, _ := os.ReadFile(p.path) // no file is no cut
		_ = json.Unmarshal(data, &p.ports)
	}
	return slices.Contains(p.ports, int(to.Port()))
}

// await reports whether the link to addr works, or heals before ctx ends.
func (p *partition) await(ctx context.Context, addr string) bool {
	for giveUp := time.Now().Add(abandonAfter); p.cuts(addr); {
		if !backoff.Sleep(ctx, rereadEvery) || time.Now().After(giveUp) {
			return false
		}
	}
	return true
}

func (p *partition) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if !p.await(ctx, addr) {
		return nil, &net.OpError{Op: "dial", Net: network, Err: os.ErrDeadlineExceeded}
	}
	socket, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	toPeer, fromPeer := make(chan []byte, pipeChunks), make(chan []byte, pipeChunks)
	go fill(toPeer, far)
	go fill(fromPeer, socket)
	go p.drain(toPeer, socket, addr)
	go p.drain(fromPeer, far, addr)
	return pipedConn{near, socket}, nil
}

// pipeChunks stands for a socket's buffer.
const pipeChunks = 64

func fill(chunks chan<- []byte, from net.Conn) {
	defer close(chunks)
	for buf := make([]byte, 32<<10); ; {
		n, err := from.Read(buf)
		if n > 0 {
			chunks <- slices.Clone(buf[:n])
		}
		if err != nil {
			return
		}
	}
}

// drain passes on the data, and then the close, whenever the link works.
func (p *partition) drain(chunks <-chan []byte, to net.Conn, addr string) {
	broken := false
	for chunk := range chunks {
		if !broken && p.await(context.Background(), addr) {
			_, err := to.Write(chunk)
			if broken = err != nil; !broken {
				continue
			}
		}
		broken = true
		to.Close()
	}
	p.await(context.Background(), addr)
	to.Close()
}

// pipedConn has the addresses of the socket behind it.
type pipedConn struct {
	net.Conn
	socket net.Conn
}

func (c pipedConn) LocalAddr() net.Addr  { return c.socket.LocalAddr() }
func (c pipedConn) RemoteAddr() net.Addr { return c.socket.RemoteAddr() }

type cutPackets struct {
	net.PacketConn
	partition *partition
}

func (c cutPackets) WriteTo(packet []byte, to net.Addr) (int, error) {
	if c.partition.cuts(to.String()) {
		return len(packet), nil
	}
	return c.PacketConn.WriteTo(packet, to)
}
