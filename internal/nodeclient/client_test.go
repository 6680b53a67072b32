package nodeclient

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/network"
)

func TestAFetchLeavesANodeThatAnotherCallFoundGone(t *testing.T) {
	keys, err := auth.NewKeys(auth.NewSecret())
	if err != nil {
		t.Fatal(err)
	}
	node := func(handle http.HandlerFunc) string {
		server := httptest.NewUnstartedServer(handle)
		server.TLS = keys.PeerServerTLS()
		server.StartTLS()
		t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	}
	fetching := make(chan struct{})
	gone := node(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.URL.Path == control.FetchPath {
			close(fetching)
			<-r.Context().Done()
		}
		panic(http.ErrAbortHandler)
	})
	well := node(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") })
	client, err := New(control.Boot{CA: keys.CAPEM(), Key: keys.TopologyKey("t"), Nodes: []string{gone, well}}, network.FromEnvironment(), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), control.FetchWait)
	defer cancel()
	go func() {
		<-fetching
		_, _ = client.Commit(ctx, control.Request{})
	}()
	if data, err := client.Fetch(ctx, "blob"); string(data) != "{}" {
		t.Errorf("fetched %q, %v", data, err)
	}
}
