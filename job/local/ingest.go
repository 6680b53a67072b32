package local

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/ingest"
)

// IngestPortVariable gives the loopback port on which a Foreground run takes records for its http spouts. By
// default it picks a free one.
const IngestPortVariable = "GALE_INGEST_PORT"

// Ingest returns a handler that takes records for the http spouts, at the paths and with the replies that a
// node has. Where a node wants one of the cluster's tokens, it wants this one; "" stands for none.
func (r *Running) Ingest(token string) http.Handler {
	mux, gate := http.NewServeMux(), ingest.NewGate()
	mux.HandleFunc("POST "+types.IngestPath+"{name}", func(w http.ResponseWriter, req *http.Request) {
		status, text := r.ingest(w, req, token, gate)
		ingest.Reply(w, status, []byte(text))
	})
	return ingest.LimitLeftovers(mux)
}

func (r *Running) ingest(w http.ResponseWriter, req *http.Request, token string, gate *ingest.Gate) (status int, text string) {
	spout, endpoint := r.spec.Serving(types.IngestEndpoint, req.PathValue("name"))
	if !endpoint.Public && subtle.ConstantTimeCompare([]byte(ingest.Token(req)), []byte(token)) == 0 {
		return http.StatusUnauthorized, "the token is missing or not this run's; send `Authorization: Bearer TOKEN`"
	} else if spout == nil {
		return http.StatusNotFound, fmt.Sprintf("%s has no ingest endpoint %.80q", r.spec.Name, req.PathValue("name"))
	}
	header, refusal := ingest.Header(req)
	if refusal != nil {
		return refusal.Status, refusal.Text
	}
	// The gate reads one byte beyond the limit, so that the spout can refuse a body that is too large.
	body, leave, refusal := gate.Admit(w, req, ingest.Body{Limit: types.MaxIngest, Records: true})
	if refusal != nil {
		ingest.Discard(w, req, types.MaxIngest)
		return refusal.Status, refusal.Text
	}
	defer leave()
	reply, err := r.callSpout(req.Context(), spout.ID, header, body)
	if err != nil {
		return http.StatusServiceUnavailable, err.Error()
	}
	return reply.status, reply.String()
}

// serveIngest serves Ingest, and logs how to call the named endpoints. The token is that of GALE_TOKEN, or else
// one that it makes for this run and logs.
func (r *Running) serveIngest(listener net.Listener, names []string, log *slog.Logger) (stop func()) {
	given := os.Getenv("GALE_TOKEN")
	token := cmp.Or(given, rand.Text())
	for _, name := range names {
		how := []any{"url", "http://" + listener.Addr().String() + types.IngestPath + name}
		if _, endpoint := r.spec.Serving(types.IngestEndpoint, name); !endpoint.Public && given == "" {
			how = append(how, "token", token)
		}
		log.Info("taking records", how...)
	}
	server := &http.Server{Handler: r.Ingest(token), ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // it fails only by being closed
	return func() {
		// The last callers have yet to be told of their acks.
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = server.Shutdown(ctx) // Close ends what is left
		server.Close()
	}
}

func listenForIngest() (net.Listener, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", cmp.Or(os.Getenv(IngestPortVariable), "0")))
	if err != nil {
		return nil, fmt.Errorf("open the port that %s gives: %w", IngestPortVariable, err)
	}
	return listener, nil
}
