package network

import (
	"context"
	"encoding/json"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/galestream/gale/internal/backoff"
	"github.com/google/renameio/v2"
)

// ChaosVariable is set in the nodes of a cluster that is being tested, and so in their workers. It names
// a file with a JSON list of Barriers: the loopback ports which they cannot reach.
const ChaosVariable = "GALE_CHAOS"

const (
	// rereadEvery is how soon a change to the file takes effect.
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

// Failure is the way in which a port cannot be reached. Under each of them, a dial fails.
type Failure string

// The failures. All but Refused are like a dead cable: nothing is refused or reset, and what was sent on a connection
// arrives once the link works again.
const (
	Silent Failure = ""
	// Refused also breaks the connections that are open, as a firewall that rejects does.
	Refused Failure = "refused"
	// Unsent blocks only what goes to the port, and Unanswered only what comes back from it.
	Unsent     Failure = "unsent"
	Unanswered Failure = "unanswered"
)

// Barrier is a port that cannot be reached.
type Barrier struct {
	Port    int     `json:"port"`
	Failure Failure `json:"failure"`
}

// Cut replaces the barriers in each file, and returns once every process obeys the new ones.
func Cut(barriersByFile map[string][]Barrier) error {
	for path, barriers := range barriersByFile {
		data, err := json.Marshal(barriers)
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

// partition applies the barriers in a file. The dialling end does it for both directions.
type partition struct {
	path string

	mu       sync.Mutex
	readAt   time.Time
	barriers []Barrier
}

// cuts reports whether addr has a barrier with one of the failures.
func (p *partition) cuts(addr string, failures ...Failure) bool {
	to, err := netip.ParseAddrPort(addr)
	if err != nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.readAt) >= rereadEvery {
		p.readAt = time.Now()
		p.barriers = nil
		data, _ := os.ReadFile(p.path) // no file is no cut
		_ = json.Unmarshal(data, &p.barriers)
	}
	return slices.ContainsFunc(p.barriers, func(b Barrier) bool { return b.Port == int(to.Port()) && slices.Contains(failures, b.Failure) })
}

// await waits until the link to addr has none of the failures. It reports false if ctx ends first, or after
// abandonAfter.
func (p *partition) await(ctx context.Context, addr string, failures ...Failure) bool {
	for deadline := time.Now().Add(abandonAfter); p.cuts(addr, failures...); {
		if !backoff.Sleep(ctx, rereadEvery) || time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (p *partition) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if !p.await(ctx, addr, Silent, Unsent, Unanswered) {
		return nil, &net.OpError{Op: "dial", Net: network, Err: os.ErrDeadlineExceeded}
	}
	if p.cuts(addr, Refused) {
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	}
	socket, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	toPeer, fromPeer := make(chan []byte, pipeChunks), make(chan []byte, pipeChunks)
	go fill(toPeer, far)
	go fill(fromPeer, socket)
	go p.drain(toPeer, socket, addr, Unsent)
	go p.drain(fromPeer, far, addr, Unanswered)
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

// drain forwards the data, and then the close, whenever the link works. oneWay is the failure that blocks only this
// direction. After the connection breaks it discards the rest, so that fill can end.
func (p *partition) drain(chunks <-chan []byte, to net.Conn, addr string, oneWay Failure) {
	broken := false
	for chunk := range chunks {
		broken = broken || !p.await(context.Background(), addr, Silent, oneWay) || p.cuts(addr, Refused)
		if !broken {
			_, err := to.Write(chunk)
			broken = err != nil
		}
		if broken {
			to.Close()
		}
	}
	p.await(context.Background(), addr, Silent, oneWay)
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
	if c.partition.cuts(to.String(), Silent, Refused, Unsent) {
		return len(packet), nil
	}
	return c.PacketConn.WriteTo(packet, to)
}
