package clustertest_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/components/drpc"
	"github.com/galestream/gale/components/web"
	"github.com/galestream/gale/internal/ingest"
	"github.com/galestream/gale/job/clustertest"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

func served() *topology.Builder {
	b := topology.New("served")
	b.UseSpout("posts", web.Ingest{Name: "posts", Public: true})
	b.UseSpout("calls", drpc.Spout{Function: "echo", Public: true})
	b.UseBolt("reply", drpc.Return{}).Shuffle("calls")
	return b
}

// stall starts some uploads, each of which stops a byte short of its size.
func stall(t *testing.T, server, path string, uploads, size int) (first net.Conn) {
	body := strings.Repeat(" ", size-1)
	for range uploads {
		conn := must(net.Dial("tcp", strings.TrimPrefix(server, "http://")))(t)
		t.Cleanup(func() { conn.Close() })
		must(0, conn.SetDeadline(time.Now().Add(time.Minute)))(t)
		must(fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: gale\r\nContent-Length: %d\r\n\r\n%s", path, size, body))(t)
		if first == nil {
			first = conn
		}
	}
	return first
}

// wantServed allows half of the time after which a server would give the uploads up anyway.
func wantServed(t *testing.T, url, body string) {
	t.Helper()
	start := time.Now()
	awaitThat(t, "a 200", func() bool { return postTo(url, "", body) == http.StatusOK })
	if took := time.Since(start); took > 30*time.Second {
		t.Errorf("%s was shut out for %v", url, took)
	}
}

func testStalledPosts(t *testing.T, server string) {
	const posts = types.IngestPath + "posts"
	wantServed(t, server+posts, "{}")
	t.Run("calls", func(t *testing.T) {
		first := stall(t, server, posts, 1, 2)
		stall(t, server, posts, 2*ingest.MaxCalls, 2)
		wantServed(t, server+posts, "{}")
		resp, err := http.ReadResponse(bufio.NewReader(first), nil)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusTooManyRequests || resp.Header.Get("Retry-After") == "" {
			t.Errorf("the upload that made way got %+v", resp)
		}
	})
	t.Run("bytes", func(t *testing.T) {
		stall(t, server, posts, ingest.MaxBytes/types.MaxIngest, types.MaxIngest)
		wantServed(t, server+posts, "{}"+strings.Repeat(" ", 1<<20))
	})
}

func TestStalledUploadsShutNobodyOutOfANode(t *testing.T) {
	c := clustertest.New(t, clustertest.Config{Nodes: 1})
	must(c.Submit(t.Context(), served()))(t)
	node := c.URLs[0]
	testStalledPosts(t, node)
	for name, path := range map[string]string{"arguments": "/drpc/echo", "refused": types.IngestPath + "unknown"} {
		t.Run(name, func(t *testing.T) {
			stall(t, node, path, 2*ingest.MaxCalls+1, 2)
			wantServed(t, node+"/drpc/echo", "hello")
		})
	}
}

func TestStalledUploadsShutNobodyOutOfALocalRun(t *testing.T) {
	run := local.Start(context.Background(), must(served().Build())(t), local.Options{})
	server := httptest.NewServer(run.Ingest(""))
	defer server.Close()
	testStalledPosts(t, server.URL)
	must(run.Stop())(t)
}

func TestStalledHeadersShutNobodyOutOfANode(t *testing.T) {
	c := clustertest.New(t, clustertest.Config{Nodes: 1})
	must(c.Submit(t.Context(), served()))(t)
	node := c.URLs[0]
	wantServed(t, node+"/drpc/echo", "hello")
	// Each of these is answered, and then sends only part of its next call. A server would wait a minute for the rest.
	for range 2*ingest.MaxCalls + 1 {
		conn := must(net.Dial("tcp", strings.TrimPrefix(node, "http://")))(t)
		t.Cleanup(func() { conn.Close() })
		must(0, conn.SetDeadline(time.Now().Add(30*time.Second)))(t)
		must(fmt.Fprint(conn, "GET /healthz HTTP/1.1\r\nHost: gale\r\n\r\nPO"))(t)
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
	}
}
