package endpoints

import (
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/galestream/gale/api/internal/rest"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cluster"
	"github.com/galestream/gale/internal/cluster/workercall"
	"github.com/galestream/gale/internal/ingest"
)

const (
	// FunctionsPath is where functions are called, with a function's name after it.
	FunctionsPath = "/drpc/"
	maxArgument   = 1 << 20
)

// WithFunctions serves Storm's distributed RPC, and passes other paths to next. It must come before any
// http.ServeMux, which would clean the slashes and dots out of an argument.
func WithFunctions(node *cluster.Node, gate *ingest.Gate, next http.Handler) http.Handler {
	f := forwarder{node, gate, types.FunctionEndpoint, "function", rest.BadRequestf("the worker that had the request was lost")}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, FunctionsPath) {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		result, err := f.callFunction(&rest.Call{Request: r, Writer: w, Node: node})
		if err != nil {
			refusal := types.NewCallError(rest.StatusOf(err), err.Error())
			rest.WriteJSON(w, refusal.Status, refusal)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Content-Security-Policy", "sandbox")
		_, _ = w.Write(result) // it fails only if the client has gone
	})
}

func (f forwarder) callFunction(c *rest.Call) ([]byte, error) {
	w, r := c.Writer, c.Request
	// A function may change something whatever the method, and a public one asks for no token.
	if new(http.CrossOriginProtection).Check(&http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}) != nil {
		w.Header().Set("Connection", "close")
		return nil, rest.Errorf(http.StatusForbidden, "a web page from another origin cannot call a function")
	}
	name, argument, inPath := strings.Cut(strings.TrimPrefix(r.URL.Path, FunctionsPath), "/")
	t, _, err := f.find(c, name)
	switch {
	case err != nil:
		return nil, err
	case r.Method != http.MethodGet && inPath && argument != "":
		return nil, rest.NotAllowed(w, r, http.MethodGet)
	case r.Method != http.MethodGet && r.Method != http.MethodPost:
		return nil, rest.NotAllowed(w, r, http.MethodGet, http.MethodPost)
	case t == nil:
		return nil, f.unknown(name)
	}
	body, leave, refusal := f.gate.Admit(w, r, ingest.Body{Limit: maxArgument})
	switch {
	case refusal != nil && refusal.Status == http.StatusRequestTimeout: // Storm has no such error.
		return nil, rest.WithStatus(http.StatusBadRequest, refusal)
	case refusal != nil:
		return nil, rest.WithStatus(refusal.Status, refusal)
	}
	defer leave()
	if r.Method == http.MethodGet {
		body = []byte(argument)
	}
	switch {
	case len(body) > maxArgument:
		return nil, rest.Errorf(http.StatusRequestEntityTooLarge, "the argument is over the limit of %d bytes", maxArgument)
	case !utf8.Valid(body):
		return nil, rest.BadRequestf("the argument is not UTF-8 text; encode binary data, as with base64")
	}
	return f.forward(c, t.ID, name, workercall.Request{Body: body})
}
