package api

import (
	"net/http"

	"github.com/galestream/gale/api/internal/admin"
	"github.com/galestream/gale/api/internal/backups"
	"github.com/galestream/gale/api/internal/deadletters"
	"github.com/galestream/gale/api/internal/endpoints"
	"github.com/galestream/gale/api/internal/rest"
	"github.com/galestream/gale/api/internal/storm"
	"github.com/galestream/gale/api/internal/topologies"
	"github.com/galestream/gale/api/internal/workers"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cluster"
	"github.com/galestream/gale/internal/ingest"
	"github.com/galestream/gale/internal/openapi"
)

// route is one call of the API. Each has an entry in internal/openapi too.
type route struct {
	method, path string
	access       rule
	handle       rest.Handler
}

// routes lists Gale's own calls that need a token.
func routes(jobs *topologies.Jobs, settings admin.Settings) []route {
	const topology, node = "/api/v1/topologies/{name}", "/api/v1/nodes/{name}"
	owner := ownerOrAdmin((*rest.Call).Topology)
	return []route{
		{"GET", "/api/v1/topologies", anyRole, topologies.List},
		{"POST", "/api/v1/topologies", operatorOrAdmin, jobs.Submit},
		{"POST", "/api/v1/plans", operatorOrAdmin, jobs.Plan},
		{"PUT", "/api/v1/blobs", operatorOrAdmin, topologies.Upload},
		{"PUT", "/api/v1/savepoints", operatorOrAdmin, backups.UploadSavepoint},

		{"GET", topology, anyRole, topologies.Status},
		{"GET", topology + "/metrics", anyRole, topologies.Metrics},
		{"GET", topology + "/dead-letters", anyRole, deadletters.List},
		{"GET", topology + "/state/{bolt}", anyRole, workers.State},
		{"GET", topology + "/tap/{component}", anyRole, workers.Tap},
		{"GET", topology + "/logs", anyRole, workers.Logs},
		{"GET", topology + "/log-level", anyRole, workers.LogLevel},
		{"PUT", topology, owner, jobs.Update},
		{"DELETE", topology, owner, topologies.Kill},
		{"POST", topology + "/activate", owner, topologies.Activate},
		{"POST", topology + "/deactivate", owner, topologies.Deactivate},
		{"POST", topology + "/rebalance", owner, topologies.Rebalance},
		{"POST", topology + "/resume", owner, jobs.Resume},
		{"DELETE", topology + "/dead-letters", owner, deadletters.Discard},
		{"POST", topology + "/dead-letters/replay", owner, deadletters.Replay},
		{"PUT", topology + "/log-level", owner, workers.SetLogLevel},
		{"GET", topology + "/savepoint", owner, backups.Savepoint},
		{"GET", topology + "/profile", owner, workers.Profile}, // A profile slows a worker, and shows its code.

		{"GET", "/api/v1/cluster", anyRole, admin.Cluster},
		{"GET", node, anyRole, admin.Node},
		{"GET", "/api/v1/settings", anyRole, settings.Get},
		{"GET", "/api/v1/events", anyRole, listEvents},
		{"GET", "/api/v1/whoami", anyRole, whoami},
		{"GET", openapi.Path, anyRole, func(*rest.Call) (any, error) { return openapi.Document() }},
		{"GET", "/metrics", anyRole, admin.Prometheus},
		{"DELETE", node, adminOnly, admin.Remove},
		{"POST", node + "/drain", adminOnly, admin.Drain},
		{"DELETE", node + "/drain", adminOnly, admin.Undrain},
		{"PATCH", "/api/v1/settings", adminOnly, settings.Change},
		{"GET", "/api/v1/backup", adminOnly, backups.Backup},
		{"POST", "/api/v1/restore", adminOnly, backups.Restore},
	}
}

// stormRoutes lists the calls of Storm's REST API. None of its paths is one of Gale's.
func stormRoutes() []route {
	const topology = "/api/v1/topology/{id}"
	owner := ownerOrAdmin(storm.Find)
	return []route{
		{"GET", "/api/v1/cluster/summary", anyRole, storm.Summary(storm.View.ClusterSummary)},
		{"GET", "/api/v1/nimbus/summary", anyRole, storm.Summary(storm.View.NimbusSummary)},
		{"GET", "/api/v1/supervisor/summary", anyRole, storm.Summary(storm.View.SupervisorSummary)},
		{"GET", "/api/v1/topology/summary", anyRole, storm.Summary(storm.View.TopologySummary)},
		{"GET", "/api/v1/topology-workers/{id}", anyRole, storm.Workers},
		{"GET", topology, anyRole, storm.Topology},
		{"POST", topology + "/activate", owner, storm.Change("activate")},
		{"POST", topology + "/deactivate", owner, storm.Change("deactivate")},
		{"POST", topology + "/rebalance/{wait}", owner, storm.Change("rebalance")},
		{"POST", topology + "/kill/{wait}", owner, storm.Change("kill")},
	}
}

// newHandler serves the routes, the web UI, and the three calls that may need no token: the health check, ingest
// and DRPC. An ingest endpoint that is not public is for its topology's owner or an admin, and a function that is
// not public is for any role.
func newHandler(node *cluster.Node, own []route) http.Handler {
	mux := http.NewServeMux()
	mount(mux, node, own, errorBody)
	mount(mux, node, stormRoutes(), storm.Failure)
	mux.Handle("/", pathHandler{node, nil, errorBody})
	mux.HandleFunc("/healthz", health)
	// The calls that wait for spouts share one gate, which leaves half of the connections for all other calls.
	gate := ingest.NewGate()
	mux.Handle(types.IngestPath+"{name}", endpoints.Ingest(node, gate, checkOwner))
	ui := console{mux, func() []string { return originsOf(node.Group.Members()) }}
	return ingest.LimitLeftovers(endpoints.WithFunctions(node, gate, ui))
}

func whoami(c *rest.Call) (any, error) {
	return types.Identity{User: c.User.User, Role: string(c.User.Role)}, nil
}

func health(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		rest.WriteJSON(w, http.StatusMethodNotAllowed, errorBody(rest.NotAllowed(w, r, http.MethodGet)))
		return
	}
	rest.WriteJSON(w, http.StatusOK, map[string]string{"status": "ok"})
}
