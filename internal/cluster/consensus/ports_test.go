package consensus

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/cluster/consensus/datadir"
	"github.com/galestream/gale/internal/cluster/consensus/peerport"
	"github.com/galestream/gale/internal/network"
)

// wantHangUp reads until the node closes conn, and returns what it had sent.
func wantHangUp(t *testing.T, conn net.Conn) []byte {
	t.Helper()
	defer conn.Close()
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	got, err := io.ReadAll(conn)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("%s left the connection open", conn.RemoteAddr())
	}
	return got
}

func TestBadInputClosesOnlyItsConnection(t *testing.T) {
	t.Parallel()
	n := newNode(t, "node").start()
	peer, gossip := network.PeerAddr(n.api()), network.GossipAddr(n.api())
	udp := must(net.Dial("udp", gossip))
	defer udp.Close()
	var conns []net.Conn
	for _, input := range [][]byte{
		nil, // A client that stalls.
		bytes.Repeat([]byte{0x91}, 4096),
		{0x16, 3, 1, 0xff, 0xff},     // A TLS record of the greatest length.
		{10, 0xff, 0xff, 0xff, 0xff}, // An encrypted gossip stream, likewise.
	} {
		must(udp.Write(input))
		for _, addr := range []string{peer, gossip} {
			conns = append(conns, must(net.Dial("tcp", addr)))
			must(conns[len(conns)-1].Write(input))
		}
	}
	inTLS := must(tls.Dial("tcp", peer, must(auth.WorkerClientTLS(testKeys.CAPEM()))))
	must(inTLS.Write([]byte("\x00\xff not HTTP\r\n\r\n")))

	joiner := newNode(t, "joiner", n.api()).start()
	joiner.write("meanwhile")
	for _, conn := range append(conns, inTLS) {
		wantHangUp(t, conn)
	}
	joiner.write("afterwards")
}

func TestRaftStreamChecksCertificateClusterAndAddressee(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 2)
	target, foreign := nodes[0], newNode(t, "foreign").start()
	opens := func(from *node, addressee string) bool {
		conn, err := from.port.Stream().Dial(peerport.StreamAddress(raft.ServerID(addressee), target.self.Peer), patience)
		if err == nil {
			conn.Close()
		}
		return err == nil
	}
	if !opens(nodes[1], target.self.ID) {
		t.Error("a member was refused")
	}
	if opens(nodes[1], datadir.NewID()) || opens(foreign, target.self.ID) {
		t.Error("a stream for another node, or from another cluster, was accepted")
	}

	worker := must(auth.WorkerClientTLS(testKeys.CAPEM()))
	worker.NextProtos = []string{"gale-raft/1"}
	conn := must(tls.Dial("tcp", target.self.Peer, worker))
	_, _ = io.WriteString(conn, target.identity.Cluster()+target.self.ID) // The node may have hung up already.
	if answer := wantHangUp(t, conn); len(answer) > 0 {
		t.Errorf("a client with no certificate was answered %v", answer)
	}
}

func TestRoutesAdmitOnlyTheirCallers(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 2)
	target := nodes[0]
	ok := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	target.HandleNodes("POST /nodes", ok)
	target.HandleWorkers("POST /workers", ok)
	foreign := newNode(t, "foreign").start().PeerClient()
	worker := &http.Client{Transport: &http.Transport{TLSClientConfig: must(auth.WorkerClientTLS(testKeys.CAPEM()))}}

	for i, c := range []struct {
		client *http.Client
		path   string
		want   int
	}{
		{nodes[1].PeerClient(), "/nodes", http.StatusOK},
		{foreign, "/nodes", http.StatusMisdirectedRequest},
		{foreign, proposePath, http.StatusMisdirectedRequest},
		{worker, "/workers", http.StatusOK},
		{worker, "/nodes", http.StatusForbidden},
		{worker, proposePath, http.StatusForbidden},
		{worker, statusPath, http.StatusForbidden},
	} {
		response, err := c.client.Do(must(http.NewRequestWithContext(patient(t), http.MethodPost, "https://"+target.self.Peer+c.path, nil)))
		check(t, err)
		response.Body.Close()
		if response.StatusCode != c.want {
			t.Errorf("case %d, %s: status %d, want %d", i, c.path, response.StatusCode, c.want)
		}
	}
}
