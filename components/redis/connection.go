package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/topology"
)

// closingTime is how long a task that is closing waits for the server.
const closingTime = 2 * time.Second

var errClosed = errors.New("the server closed the connection")

// connection is a task's link to the server. A task hangs up after an error, since after a failover the old primary
// still answers, and only a new connection reaches the new one. It belongs to one goroutine.
type connection struct {
	// Client is nil after hangUp.
	*goredis.Client
	server server
	// pinned makes a call fail with errClosed where the client would connect again unnoticed.
	pinned bool
	// patience is how long a call may go without a byte sent or received.
	patience time.Duration
	// progressed belongs to the call that is under way.
	progressed atomic.Pointer[func()]
	// life outlasts the task's context by closingTime, so that a last write or ack can finish.
	life context.Context
	end  func()

	// worked says that a command has succeeded with these settings.
	worked bool
	// restarted says that one probably did in an earlier task.
	restarted bool
}

func (s server) open(task topology.Task, pinned bool) (*connection, error) {
	c := &connection{server: s, pinned: pinned, restarted: task.Restarted()}
	if err := c.connect(); err != nil {
		return nil, err
	}
	c.life, c.end = context.WithCancel(context.Background())
	return c, nil
}

// connect makes a client if there is none. It reads the secrets again, since they may have been changed.
func (c *connection) connect() error {
	if c.Client != nil {
		return nil
	}
	o, err := c.server.options()
	if err != nil {
		return err
	}
	// The client's own timeouts cover a whole reply or batch, however steadily it moves.
	const noTimeout = -2
	c.patience = max(o.ReadTimeout, o.WriteTimeout)
	o.ReadTimeout, o.WriteTimeout = noTimeout, noTimeout
	dial := goredis.NewDialer(o)
	var dialed atomic.Bool
	o.Dialer = func(ctx context.Context, network, address string) (net.Conn, error) {
		if dialed.Swap(true) && c.pinned {
			return nil, errClosed
		}
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return newSocket(conn, &c.progressed), nil
	}
	c.Client = goredis.NewClient(o)
	return nil
}

func (c *connection) hangUp() {
	if c.Client != nil {
		c.Close()
		c.Client = nil
	}
}

// watch returns a context that ends once the connection has been silent for so long.
func (c *connection) watch(patience time.Duration) (context.Context, func()) {
	ctx, progressed, cancel := sink.WithProgress(c.life, patience)
	c.progressed.Store(&progressed)
	return ctx, cancel
}

// call runs some commands, and interrupts them if the connection falls silent.
func (c *connection) call(commands func(context.Context) error) error {
	if err := c.connect(); err != nil {
		return err
	}
	ctx, cancel := c.watch(c.patience)
	defer cancel()
	client := c.Client
	stop := context.AfterFunc(ctx, func() { client.Close() })
	err := commands(ctx)
	if !stop() {
		return context.Cause(ctx)
	}
	return err
}

// closeAfter hangs up after stop, which waits for the goroutine that uses the connection.
func (c *connection) closeAfter(stop func()) {
	interrupt := time.AfterFunc(closingTime, c.end)
	stop()
	interrupt.Stop()
	c.end()
	c.hangUp()
}

// socket tells of each read and write that moves some bytes.
type socket struct {
	net.Conn
	progressed *atomic.Pointer[func()]
}

// plainSocket lets the client see that the server has closed an idle connection.
type plainSocket struct {
	socket
	syscall.Conn
}

func newSocket(conn net.Conn, progressed *atomic.Pointer[func()]) net.Conn {
	transport := conn
	if secure, ok := conn.(*tls.Conn); ok {
		transport = secure.NetConn()
	}
	// A write that was given up must not arrive later, on top of newer ones.
	if tcp, ok := transport.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // it fails only if the connection has ended
	}
	if plain, ok := conn.(syscall.Conn); ok {
		return plainSocket{socket{conn, progressed}, plain}
	}
	return socket{conn, progressed}
}

func (s socket) note(n int, err error) (int, error) {
	if progressed := s.progressed.Load(); n > 0 && progressed != nil {
		(*progressed)()
	}
	return n, err
}

func (s socket) Read(p []byte) (int, error) { return s.note(s.Conn.Read(p)) }

func (s socket) Write(p []byte) (written int, err error) {
	const piece = 64 << 10
	for written < len(p) && err == nil {
		var n int
		n, err = s.note(s.Conn.Write(p[written:min(written+piece, len(p))]))
		written += n
	}
	return written, err
}
