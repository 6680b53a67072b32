package endpoints

import (
	"fmt"
	"net/http"

	"github.com/galestream/gale/api/internal/rest"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cluster"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/cluster/workercall"
	"github.com/galestream/gale/internal/ingest"
)

var errLargeIngest = rest.Errorf(http.StatusRequestEntityTooLarge, "the body is over the limit of %d bytes; send the records in several calls", types.MaxIngest)

// Ingest passes posted records on to http spouts. Unless an endpoint is public, the caller needs a token that
// authorize accepts for the endpoint's topology.
func Ingest(node *cluster.Node, gate *ingest.Gate, authorize func(auth.Identity, *fsm.Topology) error) http.HandlerFunc {
	// This is not a 503, because the records would then be given to another task without the caller's knowing.
	lost := rest.Errorf(http.StatusGatewayTimeout, "the worker that had the records was lost, and may have processed some; send them again")
	f := forwarder{node, gate, types.IngestEndpoint, "ingest endpoint", lost}
	return func(w http.ResponseWriter, r *http.Request) {
		result, err := f.ingest(&rest.Call{Request: r, Writer: w, Node: node}, authorize)
		if err == nil {
			ingest.Reply(w, http.StatusOK, result)
			return
		}
		status := rest.StatusOf(err)
		if status != http.StatusUnauthorized && r.Header.Get("Expect") == "" {
			ingest.Discard(w, r, rest.MaxDiscarded)
		}
		ingest.Reply(w, status, []byte(err.Error()))
	}
}

func (f forwarder) ingest(c *rest.Call, authorize func(auth.Identity, *fsm.Topology) error) ([]byte, error) {
	name := c.PathValue("name")
	t, endpoint, err := f.find(c, name)
	switch {
	case err != nil:
		return nil, err
	case c.Method != http.MethodPost:
		return nil, rest.NotAllowed(c.Writer, c.Request, http.MethodPost)
	case t == nil && f.node.Group.Waiting() != "": // After a 404 a sender would drop its records.
		return nil, rest.WithStatus(http.StatusServiceUnavailable, f.unknown(name))
	case t == nil:
		return nil, f.unknown(name)
	}
	if err := authorize(c.User, t); err != nil && !endpoint.Public {
		return nil, fmt.Errorf("%w; to let others post records, give its spout a token of its own", err)
	}
	if c.ContentLength > types.MaxIngest {
		return nil, errLargeIngest
	}
	header, refusal := ingest.Header(c.Request)
	if refusal != nil {
		return nil, rest.WithStatus(refusal.Status, refusal)
	}
	body, leave, refusal := f.gate.Admit(c.Writer, c.Request, ingest.Body{Limit: types.MaxIngest, Records: true})
	if refusal != nil {
		return nil, rest.WithStatus(refusal.Status, refusal)
	}
	defer leave()
	if len(body) > types.MaxIngest {
		return nil, errLargeIngest
	}
	return f.forward(c, t.ID, name, workercall.Request{Header: header, Body: body})
}
