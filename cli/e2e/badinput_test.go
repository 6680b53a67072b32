package e2e

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/network"
)

func TestBadSpecsAreRefusedWithCauseAndPlace(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	api := c.api(c.Nodes[0])
	good := `name: job
workers: 1
spouts:
  - {id: lines, type: file, parallelism: 5, with: {path: ` + c.path("book.txt") + `}}
bolts:
  - {id: split, type: split, inputs: [{from: lines, grouping: shuffle}]}
  - {id: count, type: count, inputs: [{from: split, grouping: fields, fields: [word]}]}
`
	edit := func(old, with string) string { return strings.Replace(good, old, with, 1) }
	for _, tc := range []struct {
		spec string
		want []string
	}{
		{"", []string{"empty"}},
		{"just words", []string{"line 1"}},
		{"\x00\xff\xfe", []string{"UTF-8"}},
		{edit("workers: 1", "workers: 1: 2"), []string{"line 2", "malformed YAML"}},
		{"{\"name\": \"job\",\n\"spouts\": [}", []string{"line 2", "malformed"}},
		{edit("workers: 1", "workers: many"), []string{"line 2", "workers", "many"}},
		{edit("workers", "wrokers"), []string{"line 2", "unknown key", "wrokers"}},
		{edit("parallelism", "paralelism"), []string{"line 4", "spouts[0]", "unknown key", "paralelism"}},
		{edit("path", "paht"), []string{"line 4", "spouts[0].with", "unknown key", "paht"}},
		{edit("type: split", "type: splat"), []string{"line 6", "bolts[0].type", `unknown type "splat"`}},
		{edit("from: lines", "from: lions"), []string{"line 6", "bolts[0].inputs[0].from", `unknown component "lions"`}},
		{edit("[word]", "[ward]"), []string{"line 7", "bolts[1].inputs[0].fields[0]", `unknown field "ward"`}},
		{edit("type: split", "type: split, with: {field: lion}"), []string{"line 6", "bolts[0].with.field", `"lion"`}},
		{edit("shuffle", "scuffle"), []string{"line 6", "bolts[0].inputs[0].grouping", `unknown grouping "scuffle"`}},
		{edit("name: job", "name: ../job"), []string{"line 1", "name", `"../job" is not a valid name`}},
		{edit("name: job", "name: "+strings.Repeat("j", 64)), []string{"line 1", "name", "1 to 63"}},
		{edit("name: job\n", ""), []string{"name", "1 to 63"}},
		{edit("id: count", "id: split"), []string{"line 7", "bolts[1].id", `duplicate id "split"`}},
		{edit("from: lines", "from: count"), []string{"line 7", "bolts[1].inputs[0].from", "cycle: split -> count -> split"}},
		{edit("parallelism: 5", "parallelism: 0"), []string{"line 4", "spouts[0].parallelism", "0 is out of range"}},
		{edit("parallelism: 5", "parallelism: -1"), []string{"line 4", "spouts[0].parallelism", "-1 is out of range"}},
		{edit("parallelism: 5", "parallelism: 1025"), []string{"line 4", "spouts[0].parallelism", "1 to 1024"}},
		{edit("workers: 1", "workers: 257"), []string{"line 2", "workers", "1 to 256"}},
		{edit(c.path("book.txt"), "book.txt"), []string{"line 4", "spouts[0].with.path", "relative path"}},
		{strings.Repeat("[", 500_000), []string{"line 1", "depth"}},
		{strings.Repeat(`{"a":`, 100) + "1" + strings.Repeat("}", 100), []string{"levels deep"}},
	} {
		reply := api.call(400, post, tc.spec)
		wantText(t, reply["error"].(string), tc.want...)
		if strings.HasPrefix(tc.want[0], "line ") && tc.want[0] != fmt.Sprint("line ", reply["line"]) {
			t.Errorf("the field line should give %s: %v", tc.want[0], reply)
		}
	}
	for _, size := range []int{1<<20 + 1, 20 << 20} {
		wantText(t, api.refused(413, post, good+strings.Repeat(" ", size-len(good))), "too large", "1048576 bytes")
	}
	if listed := api.call(200, "GET "+topologies, "")["topologies"].([]any); len(listed) > 0 {
		t.Errorf("%v was committed", listed)
	}
	api.call(201, post, good+strings.Repeat(" ", 1<<20-len(good)))
}

// send writes bytes that the other end is free to hang up on, and keeps the connection open.
func send(t *testing.T, conn net.Conn, data []byte) net.Conn {
	t.Helper()
	t.Cleanup(func() { conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(waitLimit)))
	_, _ = conn.Write(data)
	return conn
}

func dial(t *testing.T, protocol, addr string) net.Conn {
	t.Helper()
	conn, err := net.Dial(protocol, addr)
	check(t, err)
	return conn
}

// wantHangUp returns what was sent before the other end closed the connection.
func wantHangUp(t *testing.T, conn net.Conn) string {
	t.Helper()
	got, err := io.ReadAll(conn)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("%s left a connection open", conn.RemoteAddr())
	}
	return string(got)
}

func TestBadBytesOnAnyPortCloseOnlyTheirConnection(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	j := c.submit(endless(3))
	before := j.awaitProgress()
	keys, err := auth.NewKeys(secret)
	check(t, err)
	peerTLS, err := auth.WorkerClientTLS(keys.CAPEM())
	check(t, err)
	noise := make([]byte, 8<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it never fails
	const hugeBody = " HTTP/1.1\r\nHost: gale\r\nContent-Length: 999999999999\r\n"

	var conns []net.Conn
	for _, input := range [][]byte{
		noise,
		bytes.Repeat([]byte{0x91}, 8<<10), // msgpack arrays, each within the last
		bytes.Repeat([]byte{'['}, 8<<10),
		bytes.Repeat([]byte{0xff}, 64),
		{0xc6, 0xff, 0xff, 0xff, 0xff}, // msgpack data of the greatest length
		{0x16, 3, 1, 0xff, 0xff},       // a TLS record, likewise
		{10, 0xff, 0xff, 0xff, 0xff},   // an encrypted gossip stream, likewise
		[]byte(post + hugeBody + "\r\n"),
	} {
		for _, n := range c.Nodes {
			send(t, dial(t, "udp", network.GossipAddr(n.Addr())), input)
			for _, addr := range []string{n.Addr(), network.PeerAddr(n.Addr()), network.GossipAddr(n.Addr())} {
				conns = append(conns, send(t, dial(t, "tcp", addr), input))
			}
			inTLS, err := tls.Dial("tcp", network.PeerAddr(n.Addr()), peerTLS)
			check(t, err)
			conns = append(conns, send(t, inTLS, input))
		}
		for _, w := range before.Workers {
			conns = append(conns, send(t, dial(t, "tcp", w.Addr), input))
			// This one gets past the check of the key.
			link, err := keys.TopologyKey(before.ID).SecureLink(dial(t, "tcp", w.Addr), true)
			check(t, err)
			conns = append(conns, send(t, link, input))
		}
	}
	for _, request := range []string{post, "PUT /api/v1/blobs"} {
		conn := send(t, dial(t, "tcp", c.Nodes[0].Addr()), fmt.Appendf(nil, "%s%sAuthorization: Bearer %s\r\n\r\n", request, hugeBody, c.Token))
		wantText(t, wantHangUp(t, conn), "413", `"error"`)
	}
	j.awaitProgress()
	for _, conn := range conns {
		wantHangUp(t, conn)
	}

	c.ready()
	after := j.awaitProgress()
	if !slices.Equal(pids(after), pids(before)) || after.Components[0].Failed > 0 || len(after.Errors) > 0 {
		t.Errorf("the topology was disturbed: %+v", after)
	}
	if logs := c.logs(func(string) bool { return false }); strings.Contains(logs, "link closed") || strings.Contains(logs, "panic") {
		t.Error("a link between two workers was closed, or something panicked")
	}
}
