package blob

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/internal/cluster/consensus"
)

// node is a store with a stand-in for its group.
type node struct {
	*Service
	name, dir string
	all       *[]*node
	server    *httptest.Server
	routes    atomic.Pointer[http.ServeMux]
	// intercept, if set, gets each request first, and reports whether it has answered.
	intercept        atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
	down, leaderless atomic.Bool
}

func startNodes(t *testing.T, count int) []*node {
	nodes := make([]*node, count)
	for i := range nodes {
		n := &node{name: fmt.Sprint("node-", i), dir: t.TempDir(), all: &nodes}
		n.server = httptest.NewUnstartedServer(n)
		n.server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
		n.server.StartTLS()
		n.open()
		nodes[i] = n
		t.Cleanup(n.server.Close)
	}
	t.Cleanup(func() {
		for _, n := range nodes {
			n.Close()
		}
	})
	return nodes
}

func (n *node) open() {
	n.routes.Store(http.NewServeMux())
	n.Service = New(n.dir, n, slog.New(slog.DiscardHandler))
}

func (n *node) restart() {
	n.Close()
	n.open()
}

func (n *node) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if intercept := n.intercept.Load(); intercept == nil || !(*intercept)(w, r) {
		n.routes.Load().ServeHTTP(w, r)
	}
}

func (n *node) answerWith(f func(http.ResponseWriter, *http.Request) bool) { n.intercept.Store(&f) }

// holdBack keeps requests of a method waiting until release is called. arrived is closed at the first.
func (n *node) holdBack(t *testing.T, method string) (arrived <-chan struct{}, release func()) {
	first, released := make(chan struct{}), make(chan struct{})
	arrive := sync.OnceFunc(func() { close(first) })
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	n.answerWith(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == method {
			arrive()
			<-released
		}
		return false
	})
	return first, release
}

func (n *node) Self() consensus.Member {
	return consensus.Member{ID: n.name, Name: n.name, Peer: n.server.Listener.Addr().String(), Alive: !n.down.Load(), Joined: true, Voter: true}
}

func (n *node) Members() (members []consensus.Member) {
	for _, other := range *n.all {
		members = append(members, other.Self())
	}
	return members
}

func (n *node) Sync(context.Context) error {
	if n.leaderless.Load() {
		return consensus.ErrNoQuorum
	}
	return nil
}

func (n *node) HandleNodes(pattern string, h http.Handler) { n.routes.Load().Handle(pattern, h) }

func (n *node) PeerClient() *http.Client { return n.server.Client() }

func (n *node) Call(ctx context.Context, peer, path string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+peer+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	resp, err := n.PeerClient().Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("status %d", resp.StatusCode)
	}
	return io.ReadAll(resp.Body)
}

// alone stores a blob on one node.
func (n *node) alone(t *testing.T, content string) string {
	t.Helper()
	name, err := n.Hold(strings.NewReader(content))
	if err != nil {
		t.Fatal(err)
	}
	return name
}

// collectAfter collects as if some time had passed.
func (n *node) collectAfter(t *testing.T, passed time.Duration, referenced ...string) {
	t.Helper()
	keep := map[string]bool{}
	for _, name := range referenced {
		keep[name] = true
	}
	if err := n.collect(t.Context(), func() map[string]bool { return keep }, time.Now().Add(passed)); err != nil {
		t.Fatal(err)
	}
}

// everywhere waits until every node has a blob that was just stored.
func everywhere(t *testing.T, nodes []*node, name string, err error) string {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	for _, n := range nodes {
		for deadline := time.Now().Add(30 * time.Second); !n.store.has(name); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("%s has no copy", n.name)
			}
		}
	}
	return name
}
