package network

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"
)

// acceptRetry is the pause after a failed accept, as when the process has run
// out of file descriptors.
const acceptRetry = 50 * time.Millisecond

// Accept runs handle in a goroutine for each connection, until ctx ends. It
// then closes the listener and every connection, and waits for the handlers.
// A handler owns its connection and may pass it on. While limit connections
// are open, new ones are closed at once.
func Accept(ctx context.Context, listener net.Listener, limit int, handle func(net.Conn)) {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { listener.Close() })()

	open := make(chan struct{}, limit)
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(acceptRetry)
			continue
		}
		select {
		case open <- struct{}{}:
			handlers.Go(func() { handle(CloseWith(ctx, OnClose(conn, func() { <-open }))) })
		default:
			conn.Close()
		}
	}
}

// CloseWith returns conn, made to close when ctx ends. That breaks a read or
// write in code that takes no context.
func CloseWith(ctx context.Context, conn net.Conn) net.Conn {
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	return OnClose(conn, func() { stop() })
}

// OnClose returns conn, made to call closed after its first Close.
func OnClose(conn net.Conn, closed func()) net.Conn {
	return &watchedConn{Conn: conn, closed: sync.OnceFunc(closed)}
}

type watchedConn struct {
	net.Conn
	closed func()
}

func (c *watchedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}
