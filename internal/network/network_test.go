package network

import "testing"

func TestIsLoopback(t *testing.T) {
	for addr, want := range map[string]bool{
		"127.0.0.1:7700": true, "127.8.0.1": true, "[::1]:1": true, "localhost:80": true,
		"0.0.0.0:7700": false, ":7700": false, "192.0.2.1:1": false, "localhost.example:1": false, "": false,
	} {
		if got := IsLoopback(addr); got != want {
			t.Errorf("IsLoopback(%q) = %v, want %v", addr, got, want)
		}
	}
}

func TestPortsFollowTheAPIPort(t *testing.T) {
	for _, c := range []struct{ api, peer, gossip string }{
		{"127.0.0.1:7700", "127.0.0.1:7701", "127.0.0.1:7702"},
		{"[::1]:80", "[::1]:81", "[::1]:82"},
		{"node:65534", "node:65535", ""},
		{"node:0", "", ""},
		{"node", "", ""},
	} {
		if peer, gossip := PeerAddr(c.api), GossipAddr(c.api); peer != c.peer || gossip != c.gossip {
			t.Errorf("%s: peer %q and gossip %q, want %q and %q", c.api, peer, gossip, c.peer, c.gossip)
		}
		if c.peer != "" && APIAddr(c.peer) != c.api {
			t.Errorf("APIAddr(%q) = %q, want %q", c.peer, APIAddr(c.peer), c.api)
		}
	}
}

func TestReservedBlockIsUsableAndExclusive(t *testing.T) {
	port, release, err := ReserveBlock()
	if err != nil {
		t.Fatal(err)
	}
	defer release()
	if again, err := reserve(port); err == nil {
		again()
		t.Fatal("the block was reserved twice")
	}

	layer := new(Layer)
	listener, err := layer.Listen(loopback(port))
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := layer.Dial(t.Context(), loopback(port))
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
	if probe(loopback(port)) == nil {
		t.Error("a bound port was taken for free")
	}
}
