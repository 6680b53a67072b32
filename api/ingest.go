package api

import (
	"errors"
	"io"
	"net/http"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cluster/workercall"
	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/ingest"
	"golang.org/x/sync/semaphore"
)

// maxIngesting bounds the bytes of all the bodies that a node is passing on.
const maxIngesting = 128 << 20

var (
	errLargeIngest = failf(http.StatusRequestEntityTooLarge, "the body is over the limit of %d bytes; send the records in several calls", types.MaxIngest)
	errIngestFull  = failf(http.StatusTooManyRequests, "this node is passing on %d bytes of records, which is the limit; try another, or again later", maxIngesting)
)

// intake passes posted records on to http spouts.
type intake struct {
	endpoints
	room *semaphore.Weighted
}

func newIngest(s *server) intake {
	// Not a 503, which would have the records given to another task behind the caller's back.
	lost := failf(http.StatusGatewayTimeout, "the worker that had the records was lost, and may have processed some; send them again")
	return intake{endpoints{s, types.IngestEndpoint, "ingest endpoint", lost}, semaphore.NewWeighted(maxIngesting)}
}

func (in intake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	result, err := in.serve(w, r)
	if err == nil {
		ingest.Reply(w, http.StatusOK, result)
		return
	}
	status := statusOf(err)
	if status != http.StatusUnauthorized && r.Header.Get("Expect") == "" {
		call{Request: r}.discardBody()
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
	body := &meteredReader{source: io.LimitReader(r.Body, types.MaxIngest+1), room: in.room}
	defer func() { in.room.Release(body.taken) }()
	return in.pass(w, r, t, name, func() (workercall.Request, error) {
		data, err := io.ReadAll(body)
		if len(data) > types.MaxIngest {
			err = errLargeIngest
		} else if err != nil && !errors.Is(err, errIngestFull) {
			err = failf(http.StatusBadRequest, "cannot read the body: %w", err)
		}
		return workercall.Request{Header: ingest.Header(r), Body: data}, err
	})
}

// meteredReader takes room for bytes as they come, so that a slow sender has no more than it has sent.
type meteredReader struct {
	source io.Reader
	room   *semaphore.Weighted
	taken  int64
}

func (m *meteredReader) Read(p []byte) (int, error) {
	n, err := m.source.Read(p)
	if !m.room.TryAcquire(int64(n)) {
		return 0, errIngestFull
	}
	m.taken += int64(n)
	return n, err
}
