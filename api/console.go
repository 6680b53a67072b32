package api

import (
	"embed"
	"io/fs"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/galestream/gale/api/internal/rest"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/network"
)

//go:embed ui/*.html ui/*.svg ui/*.css ui/*.js
var consoleFiles embed.FS

// consolePolicy is the Content-Security-Policy. The page may load only its own files, and may never parse text as
// markup. The origins of the cluster's nodes are appended to it.
const consolePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; " +
	"frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'; connect-src 'self'"

// console serves the web UI, whose files need no token, and decides which web pages may call the API.
type console struct {
	api http.Handler
	// origins are those of the cluster's nodes. A page from one may call the others, so it keeps working if its node stops.
	origins func() []string
}

func (c console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if name, ok := consoleFile(r); ok {
		c.serveFile(w, r, name)
		return
	}
	header, origin := w.Header(), r.Header.Get("Origin")
	header.Add("Vary", "Origin")
	if origin != "" && slices.Contains(c.origins(), origin) {
		header.Set("Access-Control-Allow-Origin", origin)
		if r.Method == http.MethodOptions {
			header.Set("Access-Control-Allow-Methods", "GET, POST, PUT, DELETE")
			header.Set("Access-Control-Allow-Headers", "Authorization, Idempotency-Key")
			header.Set("Access-Control-Max-Age", "600")
			w.WriteHeader(http.StatusNoContent)
			return
		}
	} else if new(http.CrossOriginProtection).Check(r) != nil {
		// A foreign page has no token, but a public ingest endpoint asks for none.
		header.Set("Connection", "close")
		rest.WriteJSON(w, http.StatusForbidden, types.Error{Error: "a web page from another origin cannot change anything"})
		return
	}
	c.api.ServeHTTP(w, r)
}

// consoleFile returns the name of the file that a request is for, if any.
func consoleFile(r *http.Request) (string, bool) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return "", false
	}
	if r.URL.Path == "/" {
		return "ui/index.html", true
	}
	name := strings.TrimPrefix(r.URL.Path, "/")
	info, err := fs.Stat(consoleFiles, name)
	return name, err == nil && !info.IsDir() && name != "ui/index.html"
}

func (c console) serveFile(w http.ResponseWriter, r *http.Request, name string) {
	header := w.Header()
	// A policy has no way to name an IPv6 address.
	reachable := slices.DeleteFunc(c.origins(), func(origin string) bool { return strings.Contains(origin, "[") })
	header.Set("Content-Security-Policy", strings.Join(append([]string{consolePolicy}, reachable...), " "))
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cache-Control", "no-cache")
	http.ServeFileFS(w, r, consoleFiles, name)
}

// originsOf spells the origins of the members' APIs as a browser does.
func originsOf(members []consensus.Member) (origins []string) {
	for _, m := range members {
		addr, err := netip.ParseAddrPort(m.API)
		if err != nil || !m.Joined {
			continue
		}
		origin := network.APIURL(addr.String())
		if addr.Addr().IsLoopback() {
			origin = strings.TrimSuffix(origin, ":80")
		} else {
			origin = strings.TrimSuffix(origin, ":443")
		}
		origins = append(origins, origin)
		if addr.Addr() == netip.AddrFrom4([4]byte{127, 0, 0, 1}) {
			origins = append(origins, strings.Replace(origin, "127.0.0.1", "localhost", 1))
		}
	}
	return origins
}
