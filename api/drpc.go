package api

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cluster/workercall"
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
	return f.pass(w, r, t, name, func() (workercall.Request, error) {
		body, err := readArgument(w, r, argument)
		return workercall.Request{Body: body}, err
	})
}

func readArgument(w http.ResponseWriter, r *http.Request, inPath string) (argument []byte, err error) {
	if argument = []byte(inPath); r.Method == http.MethodPost {
		argument, err = io.ReadAll(http.MaxBytesReader(w, r.Body, maxArgument))
	}
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return nil, failf(http.StatusRequestEntityTooLarge, "the argument is over the limit of %d bytes", maxArgument)
	case err != nil:
		return nil, failf(http.StatusBadRequest, "cannot read the argument: %w", err)
	case !utf8.Valid(argument):
		return nil, failf(http.StatusBadRequest, "the argument is not UTF-8 text; encode binary data, as with base64")
	}
	return argument, nil
}
