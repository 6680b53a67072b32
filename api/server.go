// Package api serves Gale's HTTP API and its web UI. Any node answers any call.
//
// This package is the server and its route table, which says who may make each call. The handlers are in the packages
// under api/internal. Users' programs import api/client instead.
package api

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/galestream/gale/api/internal/admin"
	"github.com/galestream/gale/api/internal/rest"
	"github.com/galestream/gale/api/internal/topologies"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cluster"
	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/cluster/nimbus"
	"github.com/galestream/gale/internal/ingest"
	"github.com/galestream/gale/internal/network"
	"github.com/galestream/gale/internal/program"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

const (
	maxConnections = 2 * ingest.MaxCalls
	headerTimeout  = 10 * time.Second
	// maxInspecting bounds the uploaded programs and resource folders that are examined at once.
	maxInspecting = 4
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
	listener, err := withTLS(limited, node, config.Certificate)
	if err != nil {
		return err
	}
	log := node.Config.Log
	log.Info("serving the API", "node", node.Config.Name, "url", network.APIURL(node.Group.Self().API))
	// The API has a planner of its own, so that a slow preview never holds up the leader's scheduling.
	planner := nimbus.NewPlanner(node.Config.Schedulers)
	jobs := &topologies.Jobs{Catalog: config.Catalog, Describe: config.Describe, Planner: planner, Inspecting: semaphore.NewWeighted(maxInspecting)}
	group, ctx := errgroup.WithContext(ctx)
	srv := &http.Server{
		Handler: newHandler(node, routes(jobs, admin.Settings{Planner: planner})), BaseContext: func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: headerTimeout, ReadTimeout: rest.CallTimeout, WriteTimeout: rest.CallTimeout, MaxHeaderBytes: 64 << 10,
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

// describe runs a program in an empty folder, as its workers will be run, to get its spec.
func describe(ctx context.Context, path string, args []string) (*topology.Spec, error) {
	dir, err := os.MkdirTemp("", "gale-describe-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	return program.Describe(ctx, path, args, dir)
}

// withTLS adds TLS to a listener, unless the node is bound to loopback.
func withTLS(listener net.Listener, node *cluster.Node, own *tls.Certificate) (net.Listener, error) {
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

// pathHandler serves the routes of one path, by method. With no routes it answers 404.
type pathHandler struct {
	node      *cluster.Node
	routes    map[string]route
	errorBody func(error) any
}

func mount(mux *http.ServeMux, node *cluster.Node, routes []route, errorBody func(error) any) {
	byPath := map[string]map[string]route{}
	for _, r := range routes {
		if byPath[r.path] == nil {
			byPath[r.path] = map[string]route{}
			mux.Handle(r.path, pathHandler{node, byPath[r.path], errorBody})
		}
		byPath[r.path][r.method] = r
	}
}

func errorBody(err error) any { return types.Error{Error: err.Error(), Line: specfile.LineOf(err)} }

func (p pathHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := p.dispatch(&rest.Call{Request: r, Writer: w, Node: p.node})
	if err != nil {
		status := rest.StatusOf(err)
		if status == http.StatusInternalServerError {
			p.node.Config.Log.Error("an API call failed", "path", r.URL.Path, "error", err)
		}
		rest.WriteJSON(w, status, p.errorBody(err))
		return
	}
	switch body := body.(type) {
	case rest.Created:
		rest.WriteJSON(w, http.StatusCreated, body.Body)
	case rest.Download:
		w.Header().Set("Content-Type", body.ContentType)
		if err := body.Write(w); err != nil {
			p.node.Config.Log.Warn("a download was cut short", "path", r.URL.Path, "error", err)
			panic(http.ErrAbortHandler) // This breaks the connection, so that the client knows that it has only a part.
		}
	default:
		rest.WriteJSON(w, http.StatusOK, body)
	}
}

// dispatch checks the token, the method and the route's access rule, in that order, and then calls the handler.
func (p pathHandler) dispatch(c *rest.Call) (any, error) {
	if err := c.Authenticate(); err != nil {
		return nil, err
	}
	route, found := p.routes[c.Method]
	switch {
	case p.routes == nil:
		return nil, rest.Errorf(http.StatusNotFound, "there is no call at %.200q; the API is under /api/v1", c.URL.Path)
	case !found:
		return nil, rest.NotAllowed(c.Writer, c.Request, slices.Sorted(maps.Keys(p.routes))...)
	}
	if err := route.access(c); err != nil {
		c.DiscardBody()
		return nil, err
	}
	if c.User.Role != auth.RoleAdmin {
		c.OnlyOwner = c.User.User
	}
	p.node.Config.Log.Debug("an API call", "method", c.Method, "path", c.URL.Path, "user", c.User.User)
	return route.handle(c)
}
