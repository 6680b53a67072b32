package auth

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"testing"
)

// distant makes a loopback connection look as if it came from another machine.
type distant struct{ net.Conn }

func (distant) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 1} }

// recorder keeps what is written to a connection.
type recorder struct {
	net.Conn
	written bytes.Buffer
}

func (r *recorder) Write(p []byte) (int, error) {
	r.written.Write(p)
	return r.Conn.Write(p)
}

// secureBoth returns the two secured ends, each nil if its handshake failed.
func secureBoth(dialerKey, listenerKey TopologyKey, dialed, accepted net.Conn) (out, in net.Conn) {
	secure := func(key TopologyKey, conn net.Conn, dialer bool) net.Conn {
		link, err := key.SecureLink(conn, dialer)
		if err != nil {
			conn.Close()
		}
		return link
	}
	result := make(chan net.Conn)
	go func() { result <- secure(dialerKey, dialed, true) }()
	in = secure(listenerKey, accepted, false)
	return <-result, in
}

func TestLoopbackLinkStaysPlain(t *testing.T) {
	key := ours.TopologyKey("a")
	dialed, accepted := connected(t)
	if out, in := secureBoth(key, key, dialed, accepted); out != dialed || in != accepted {
		t.Errorf("got %T and %T, want the connections themselves", out, in)
	}
}

func TestLinkIsEncryptedIfEitherEndIsDistant(t *testing.T) {
	key := ours.TopologyKey("a")
	dialed, accepted := connected(t)
	wire := &recorder{Conn: dialed}
	out, in := secureBoth(key, key, wire, distant{accepted})
	if _, ok := out.(*tls.Conn); !ok || in == nil {
		t.Fatalf("got %T and %T, want TLS", out, in)
	}
	sent := []byte("a private tuple")
	must(out.Write(sent))
	got := make([]byte, len(sent))
	must(io.ReadFull(in, got))
	if !bytes.Equal(got, sent) || bytes.Contains(wire.written.Bytes(), sent) {
		t.Errorf("read %q; it must arrive whole and not in clear", got)
	}
}

func TestLinkRefusesAnotherTopology(t *testing.T) {
	dialed, accepted := connected(t)
	if out, in := secureBoth(ours.TopologyKey("a"), ours.TopologyKey("b"), dialed, accepted); out != nil || in != nil {
		t.Errorf("got %T and %T, want two failures", out, in)
	}
}

func TestLinkRefusesGarbageAndReplay(t *testing.T) {
	key := ours.TopologyKey("a")
	dialed, accepted := connected(t)
	wire := &recorder{Conn: dialed}
	secureBoth(key, key, wire, accepted)

	for name, input := range map[string][]byte{"garbage": bytes.Repeat([]byte{0xff}, 200), "replay": wire.written.Bytes()} {
		dialed, accepted := connected(t)
		must(dialed.Write(input))
		if _, err := key.SecureLink(accepted, false); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

func TestLinkRefusesItsOwnEcho(t *testing.T) {
	dialed, accepted := connected(t)
	go func() { _, _ = io.Copy(accepted, accepted) }()
	if _, err := ours.TopologyKey("a").SecureLink(dialed, true); err == nil {
		t.Error("an echo passed for a worker")
	}
}
