package api

import (
	"net/http"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/cluster/workercall"
	"github.com/galestream/gale/internal/ingest"
)

var errLargeIngest = failf(http.StatusRequestEntityTooLarge, "the body is over the limit of %d bytes; send the records in several calls", types.MaxIngest)

// intake passes posted records on to http spouts.
type intake struct{ endpoints }

func newIngest(s *server) intake {
	// Not a 503, which would have the records given to another task behind the caller's back.
	lost := failf(http.StatusGatewayTimeout, "the worker that had the records was lost, and may have processed some; send them again")
	return intake{endpoints{s, types.IngestEndpoint, "ingest endpoint", lost}}
}

func (in intake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	result, err := in.serve(w, r)
	if err == nil {
		ingest.Reply(w, http.StatusOK, result)
		return
	}
	status := statusOf(err)
	if status != http.StatusUnauthorized && r.Header.Get("Expect") == "" {
		ingest.Discard(w, r, maxDiscarded)
	}
	ingest.Reply(w, status, []byte(err.Error()))
}

func (in intake) serve(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	name := r.PathValue("name")
	user, err := in.authenticate(w, r)
	t, endpoint := in.find(r.Context(), name, err == nil)
	if err != nil && !endpoint.Public {
		return nil, err
	}
	w.Header().Del("WWW-Authenticate")
	switch {
	case r.Method != http.MethodPost:
		return nil, notAllowed(w, r, http.MethodPost)
	case t == nil && in.Node.Group.Waiting() != "": // A sender gives its records up after a 404.
		return nil, failure{http.StatusServiceUnavailable, in.unknown(name)}
	case t == nil:
		return nil, in.unknown(name)
	case !endpoint.Public && user.Role != auth.RoleAdmin && (user.Role != auth.RoleOperator || user.User != t.Owner):
		return nil, failf(http.StatusForbidden, "only an admin, or the operator who owns %s, can post records to it; to let others, give its spout a token of its own", t.Spec.Name)
	case r.ContentLength > types.MaxIngest:
		return nil, errLargeIngest
	}
	header, refusal := ingest.Header(r)
	if refusal != nil {
		return nil, failure{refusal.Status, refusal}
	}
	body, leave, refusal := in.calling.Admit(w, r, ingest.Body{Limit: types.MaxIngest, Records: true})
	if refusal != nil {
		return nil, failure{refusal.Status, refusal}
	}
	defer leave()
	if len(body) > types.MaxIngest {
		return nil, errLargeIngest
	}
	return in.pass(w, r, t, name, workercall.Request{Header: header, Body: body})
}
