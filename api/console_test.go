package api

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/galestream/gale/internal/cluster/consensus"
)

// askConsole sends a request with headers as pairs. Whatever reaches the API behind the console is answered 418.
func askConsole(request string, headers ...string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(request, " ")
	r, w := httptest.NewRequest(method, "http://127.0.0.1:7700"+path, nil), httptest.NewRecorder()
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	api := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	console{api, func() []string { return []string{"http://127.0.0.1:7710", "http://[::1]:7720"} }}.ServeHTTP(w, r)
	return w
}

func TestConsoleServesItsOwnFilesAndNoOthers(t *testing.T) {
	for path, kind := range map[string]string{"/": "text/html", "/ui/main.js": "text/javascript", "/ui/base.css": "text/css", "/ui/icon.svg": "image/svg+xml"} {
		w := askConsole("GET " + path)
		if got := w.Header().Get("Content-Type"); w.Code != http.StatusOK || !strings.HasPrefix(got, kind) {
			t.Errorf("%s: %d, %s", path, w.Code, got)
		}
		if got := w.Header().Get("Content-Security-Policy"); got != consolePolicy+" http://127.0.0.1:7710" {
			t.Errorf("%s has the policy %s", path, got)
		}
	}
	for _, request := range []string{"GET /ui", "GET /ui/", "GET /ui/index.html", "GET /ui/../console.go", "GET /ui/types.d.ts", "POST /", "GET /api/v1/cluster"} {
		if w := askConsole(request); w.Code != http.StatusTeapot {
			t.Errorf("%s was answered %d", request, w.Code)
		}
	}
}

func TestOnlyTheClustersPagesMayCall(t *testing.T) {
	const own, foreign = "http://127.0.0.1:7710", "http://127.0.0.1:8000"
	for _, c := range []struct {
		request, origin, site string
		status                int
	}{
		{"OPTIONS /api/v1/topologies", own, "same-site", http.StatusNoContent},
		{"POST /api/v1/topologies", own, "same-site", http.StatusTeapot},
		{"POST /api/v1/topologies", "https://proxy.example", "same-origin", http.StatusTeapot},
		{"POST /api/v1/topologies", "", "", http.StatusTeapot},
		{"OPTIONS /api/v1/topologies", foreign, "same-site", http.StatusTeapot},
		{"GET /api/v1/cluster", own + "0", "same-site", http.StatusTeapot},
		{"POST /api/v1/ingest/clicks", foreign, "same-site", http.StatusForbidden},
		{"POST /api/v1/ingest/clicks", foreign, "", http.StatusForbidden},
		{"DELETE /api/v1/topologies/t", "null", "cross-site", http.StatusForbidden},
	} {
		w := askConsole(c.request, "Origin", c.origin, "Sec-Fetch-Site", c.site)
		if allowed := w.Header().Get("Access-Control-Allow-Origin"); w.Code != c.status || (allowed != "") != (c.origin == own) {
			t.Errorf("%+v: got %d, allowing %q", c, w.Code, allowed)
		}
	}
}

func TestOriginsAreSpeltAsBrowsersDo(t *testing.T) {
	members := []consensus.Member{{API: "192.0.2.9:7700"}}
	for _, addr := range []string{"127.0.0.1:7700", "192.0.2.1:443", "192.0.2.2:80", "[2001:db8::1]:7700", "x; script-src *:1", ""} {
		members = append(members, consensus.Member{API: addr, Joined: true})
	}
	want := []string{"http://127.0.0.1:7700", "http://localhost:7700", "https://192.0.2.1", "https://192.0.2.2:80", "https://[2001:db8::1]:7700"}
	if got := originsOf(members); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
