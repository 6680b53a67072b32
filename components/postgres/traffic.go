package postgres

import (
	"context"
	"crypto/tls"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/galestream/gale/components/internal/sink"
)

// withTraffic returns a context that ends once no byte has moved on a connection for patience. So a frozen server is
// noticed, and a slow link is not cut off.
func withTraffic(parent context.Context, conn *pgconn.PgConn, patience time.Duration) (_ context.Context, cancel func()) {
	ctx, progressed, cancel := sink.WithProgress(parent, patience)
	socket := conn.Conn()
	if secure, ok := socket.(*tls.Conn); ok {
		socket = secure.NetConn()
	}
	socket.(*meteredConn).progressed.Store(&progressed) // every config dials through metered
	return ctx, cancel
}

func metered(dial pgconn.DialFunc) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &meteredConn{Conn: conn}, nil
	}
}

// meteredConn tells of its traffic.
type meteredConn struct {
	net.Conn
	progressed atomic.Pointer[func()]
}

func (c *meteredConn) moved(bytes int) {
	if progressed := c.progressed.Load(); progressed != nil && bytes > 0 {
		(*progressed)()
	}
}

func (c *meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.moved(n)
	return n, err
}

// Write goes in parts, since one call returns only when all is sent.
func (c *meteredConn) Write(p []byte) (written int, err error) {
	for part := range slices.Chunk(p, 64<<10) {
		n, err := c.Conn.Write(part)
		written += n
		c.moved(n)
		if err != nil {
			return written, err
		}
	}
	return written, nil
}
