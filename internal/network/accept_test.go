package network

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"time"
)

func TestAcceptBoundsAndClosesConnections(t *testing.T) {
	layer := new(Layer)
	listener, err := layer.Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	accepted := make(chan net.Conn, 3)
	go Accept(ctx, listener, 1, func(conn net.Conn) { accepted <- conn })
	dial := func() net.Conn {
		conn, err := layer.Dial(t.Context(), listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	wantClosed := func(which string, conn net.Conn) {
		_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Fatalf("%s: read gave %v, want EOF", which, err)
		}
	}

	dial()
	first := <-accepted
	wantClosed("over the limit", dial())
	first.Close()
	last := dial()
	<-accepted
	stop()
	wantClosed("after the stop", last)
}
