package web_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

const (
	patience = 30 * time.Second
	// hush is in every secret.
	hush = "hush-hush"
)

var quiet = local.Options{Log: slog.New(slog.DiscardHandler)}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, reached func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(patience); !reached(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func secretURL(server *httptest.Server) topology.Secret {
	return topology.Secret{Text: server.URL + "/" + hush + "?key=" + hush}
}

func wantNoSecret(t *testing.T, text string) {
	t.Helper()
	if strings.Contains(text, hush) || strings.Contains(text, "127.0.0.1") {
		t.Errorf("a secret is in %q", text)
	}
}

func build(t *testing.T, b *topology.Builder) *topology.Topology {
	t.Helper()
	top, err := b.Build()
	check(t, err)
	return top
}

func complete(t *testing.T, b *topology.Builder) local.Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	result, err := local.Run(ctx, build(t, b), quiet)
	check(t, err)
	return result
}

func underEachGuarantee(t *testing.T, test func(*testing.T, topology.Config)) {
	t.Parallel()
	for _, g := range []topology.Guarantee{topology.AtLeastOnce, topology.ExactlyOnce, topology.AtMostOnce} {
		t.Run(string(g), func(t *testing.T) {
			t.Parallel()
			test(t, topology.Config{Guarantee: g, CheckpointInterval: topology.Duration(20 * time.Millisecond)})
		})
	}
}

func bodyOf(r *http.Request) string {
	data, _ := io.ReadAll(r.Body) // a short body will not match
	return string(data)
}
