package api

import (
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/cluster/workercall"
	"github.com/galestream/gale/internal/ingest"
)

const (
	functionsPath = "/drpc/"
	maxArgument   = 1 << 20
)

// functions serves Storm's distributed RPC.
type functions struct{ endpoints }

// withFunctions comes before the mux, which would tidy the slashes and dots of an argument.
func (s *server) withFunctions(rest http.Handler) http.Handler {
	f := functions{endpoints{s, types.FunctionEndpoint, "function", failf(http.StatusBadRequest, "the worker that had the request was lost")}}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, functionsPath) {
			rest.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		result, err := f.serve(w, r)
		if err != nil {
			refusal := types.NewCallError(statusOf(err), err.Error())
			reply(w, refusal.Status, refusal)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Content-Security-Policy", "sandbox")
		_, _ = w.Write(result) // it fails only if the client has gone
	})
}

func (f functions) serve(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	// A function may change something whatever the method, and a public one asks for no token.
	if new(http.CrossOriginProtection).Check(&http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}) != nil {
		w.Header().Set("Connection", "close")
		return nil, failf(http.StatusForbidden, "a web page from another origin cannot call a function")
	}
	name, argument, inPath := strings.Cut(strings.TrimPrefix(r.URL.Path, functionsPath), "/")
	_, err := f.authenticate(w, r)
	t, endpoint := f.find(r.Context(), name, err == nil)
	if err != nil && !endpoint.Public {
		return nil, err
	}
	w.Header().Del("WWW-Authenticate")
	switch {
	case r.Method != http.MethodGet && inPath && argument != "":
		return nil, notAllowed(w, r, http.MethodGet)
	case r.Method != http.MethodGet && r.Method != http.MethodPost:
		return nil, notAllowed(w, r, http.MethodGet, http.MethodPost)
	case t == nil:
		return nil, f.unknown(name)
	}
	body, leave, refusal := f.calling.Admit(w, r, ingest.Body{Limit: maxArgument})
	switch {
	case refusal != nil && refusal.Status == http.StatusRequestTimeout: // Storm has no such error.
		return nil, failure{http.StatusBadRequest, refusal}
	case refusal != nil:
		return nil, failure{refusal.Status, refusal}
	}
	defer leave()
	if r.Method == http.MethodGet {
		body = []byte(argument)
	}
	switch {
	case len(body) > maxArgument:
		return nil, failf(http.StatusRequestEntityTooLarge, "the argument is over the limit of %d bytes", maxArgument)
	case !utf8.Valid(body):
		return nil, failf(http.StatusBadRequest, "the argument is not UTF-8 text; encode binary data, as with base64")
	}
	return f.pass(w, r, t, name, workercall.Request{Body: body})
}
