// Package api serves Gale's HTTP API. Any node answers any call.
//
// It is Gale's own: users' programs import api/client.
package api

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cluster"
	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/cluster/nimbus"
	"github.com/galestream/gale/internal/ingest"
	"github.com/galestream/gale/internal/network"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
	"golang.org/x/sync/errgroup"
)

const (
	maxConnections = 2 * ingest.MaxCalls
	headerLimit    = 10 * time.Second
	// callLimit bounds reading a call and writing its reply, except for an upload.
	callLimit   = time.Minute
	uploadLimit = 30 * time.Minute
	// maxDescribing bounds the uploaded programs and resource folders that are examined at once.
	maxDescribing = 4
)

// Config is what a server works with, besides its node.
type Config struct {
	// Catalog has the components that specs may name.
	Catalog specfile.Catalog
	// Certificate, if set, is served off loopback in place of one made from the secret.
	Certificate *tls.Certificate
	// Describe returns the spec of an uploaded program. By default it runs the program.
	Describe func(ctx context.Context, path string, args []string) (*topology.Spec, error)
}

type server struct {
	Config
	Node       *cluster.Node
	describing chan struct{}
	// calling holds the calls that are being passed on to spouts. It leaves half of the connections for the rest.
	calling *ingest.Gate
	// planner is not the nimbus's, which a preview must never hold up.
	planner *nimbus.Planner
}

// call is one authenticated request.
type call struct {
	*http.Request
	w    http.ResponseWriter
	user auth.Identity
}

// handler returns the status and body of a success.
type handler func(call) (status int, body any, err error)

// Run serves a node's API until ctx ends or the node cannot go on.
func Run(ctx context.Context, node *cluster.Node, config Config) error {
	if config.Describe == nil {
		config.Describe = describe
	}
	port, err := node.Config.Network.Listen(net.JoinHostPort(node.Config.Bind, strconv.Itoa(node.Config.Port)))
	if err != nil {
		return fmt.Errorf("open the API's port: %w", err)
	}
	limited := ingest.Limit(port, maxConnections)
	listener, err := secure(limited, node, config.Certificate)
	if err != nil {
		return err
	}
	log := node.Config.Log
	log.Info("serving the API", "node", node.Config.Name, "url", URL(node.Group.Self().API))
	s := &server{
		Config: config, Node: node, planner: nimbus.NewPlanner(node.Config.Schedulers),
		describing: make(chan struct{}, maxDescribing), calling: ingest.NewGate(),
	}
	group, ctx := errgroup.WithContext(ctx)
	srv := &http.Server{
		Handler: ingest.LimitLeftovers(s.withFunctions(s.routes())), BaseContext: func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: headerLimit, ReadTimeout: callLimit, WriteTimeout: callLimit, MaxHeaderBytes: 64 << 10,
		ConnState: limited.Track, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	group.Go(func() error {
		defer srv.Close()
		return node.Wait(ctx)
	})
	group.Go(func() error {
		if err := srv.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return group.Wait()
}

// secure uses TLS unless the node is bound to loopback.
func secure(listener net.Listener, node *cluster.Node, own *tls.Certificate) (net.Listener, error) {
	c := node.Config
	if network.IsLoopback(c.Bind) {
		return listener, nil
	}
	if own != nil {
		return tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{*own}}), nil
	}
	hosts := []string{cmp.Or(c.Advertise, c.Bind), "localhost", "127.0.0.1"}
	if name, err := os.Hostname(); err == nil {
		hosts = append(hosts, name)
	}
	config, err := c.Keys.APIServerTLS(hosts...)
	if err != nil {
		listener.Close()
		return nil, err
	}
	return tls.NewListener(listener, config), nil
}

func adminOnly(handle handler) handler {
	return func(c call) (int, any, error) {
		if c.user.Role != auth.RoleAdmin {
			c.discardBody()
			return 0, nil, failf(http.StatusForbidden, "this needs an admin's token")
		}
		return handle(c)
	}
}

func health(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		reply(w, http.StatusMethodNotAllowed, types.Error{Error: notAllowed(w, r, http.MethodGet).Error()})
		return
	}
	reply(w, http.StatusOK, map[string]string{"status": "ok"})
}

func notAllowed(w http.ResponseWriter, r *http.Request, methods ...string) error {
	w.Header().Set("Allow", strings.Join(methods, ", "))
	return failf(http.StatusMethodNotAllowed, "%.20s is not allowed here; use %s", r.Method, strings.Join(methods, " or "))
}

// guard checks the token, the method and the role, in that order.
func (s *server) guard(methods map[string]handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		status, body, err := s.dispatch(w, r, methods)
		if err != nil {
			status, body = statusOf(err), types.Error{Error: err.Error()}
		}
		if status == http.StatusInternalServerError {
			s.Node.Config.Log.Error("an API call failed", "path", r.URL.Path, "error", err)
		}
		if d, ok := body.(download); !ok {
			reply(w, status, body)
		} else if err := d.send(w); err != nil {
			s.Node.Config.Log.Warn("a download was cut short", "path", r.URL.Path, "error", err)
			panic(http.ErrAbortHandler) // The client must not take what it has for the whole.
		}
	}
}

// download is the body of a success that is not JSON.
type download struct {
	contentType string
	write       func(io.Writer) error
}

func (d download) send(w http.ResponseWriter) error {
	w.Header().Set("Content-Type", d.contentType)
	return d.write(w)
}

func (s *server) authenticate(w http.ResponseWriter, r *http.Request) (auth.Identity, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	user, err := s.Node.Config.Keys.Verify(strings.TrimSpace(token))
	if err != nil || !strings.EqualFold(scheme, "Bearer") {
		w.Header().Set("WWW-Authenticate", "Bearer")
		w.Header().Set("Connection", "close") // Connections are limited, and a stranger should not keep one.
		return auth.Identity{}, failf(http.StatusUnauthorized, "the token is missing or not this cluster's; send `Authorization: Bearer TOKEN`, with one from `gale token`")
	}
	return user, nil
}

func (s *server) dispatch(w http.ResponseWriter, r *http.Request, methods map[string]handler) (int, any, error) {
	user, err := s.authenticate(w, r)
	if err != nil {
		return 0, nil, err
	}
	handle := methods[r.Method]
	switch {
	case methods == nil:
		return 0, nil, failf(http.StatusNotFound, "there is no call at %.200q; the API is under /api/v1", r.URL.Path)
	case handle == nil:
		return 0, nil, notAllowed(w, r, slices.Sorted(maps.Keys(methods))...)
	case r.Method != http.MethodGet && user.Role == auth.RoleViewer:
		return 0, nil, failf(http.StatusForbidden, "a viewer's token cannot change anything")
	}
	s.Node.Config.Log.Debug("an API call", "method", r.Method, "path", r.URL.Path, "user", user.User)
	return handle(call{r, w, user})
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(body) // it fails only if the client has gone
}

// failure is an error with its HTTP status.
type failure struct {
	status int
	error
}

func failf(status int, format string, args ...any) error {
	return failure{status, fmt.Errorf(format, args...)}
}

func statusOf(err error) int {
	var f failure
	switch {
	case errors.As(err, &f):
		return f.status
	case errors.Is(err, consensus.ErrNoQuorum), errors.Is(err, context.Canceled):
		return http.StatusServiceUnavailable
	case errors.Is(err, consensus.ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	}
	return http.StatusInternalServerError
}

// URL returns the URL of the API at an address: HTTPS unless it is on loopback.
func URL(addr string) string {
	if network.IsLoopback(addr) {
		return "http://" + addr
	}
	return "https://" + addr
}

func (s *server) noQuorum(consequence string) error {
	why := cmp.Or(s.Node.Group.Waiting(), "the leader does not answer")
	return failf(http.StatusServiceUnavailable, "no quorum (%s); %s", why, consequence)
}
