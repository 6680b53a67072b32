package api

import (
	"net/http"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/openapi"
)

// calls holds the handlers that need a token, by path and method.
func (s *server) calls() map[string]map[string]handler {
	const one, node = "/api/v1/topologies/{name}", "/api/v1/nodes/{name}"
	return map[string]map[string]handler{
		"/api/v1/cluster":            {"GET": s.cluster},
		node:                         {"GET": s.node, "DELETE": adminOnly(s.depart(fsm.Remove))},
		node + "/drain":              {"POST": adminOnly(s.depart(fsm.Drain)), "DELETE": adminOnly(s.depart(fsm.Stay))},
		"/api/v1/settings":           {"GET": s.settings, "PATCH": adminOnly(s.configure)},
		"/api/v1/plans":              {"POST": s.plan},
		"/api/v1/backup":             {"GET": adminOnly(s.backup)},
		"/api/v1/restore":            {"POST": adminOnly(s.restore)},
		"/api/v1/blobs":              {"PUT": s.upload},
		"/api/v1/savepoints":         {"PUT": s.uploadSavepoint},
		"/api/v1/topologies":         {"GET": s.list, "POST": s.submit},
		one:                          {"GET": s.status, "PUT": s.update, "DELETE": s.kill},
		one + "/savepoint":           {"GET": s.savepoint},
		one + "/state/{bolt}":        {"GET": s.state},
		one + "/activate":            {"POST": s.pause(false)},
		one + "/deactivate":          {"POST": s.pause(true)},
		one + "/resume":              {"POST": s.resume},
		one + "/rebalance":           {"POST": s.rebalance},
		one + "/profile":             {"GET": s.profile},
		one + "/dead-letters":        {"GET": s.deadLetters, "DELETE": s.changeLetters(true)},
		one + "/dead-letters/replay": {"POST": s.changeLetters(false)},
		one + "/metrics":             {"GET": s.metrics},
		one + "/tap/{component}":     {"GET": s.tap},
		one + "/logs":                {"GET": s.logs},
		one + "/log-level":           {"GET": s.logLevel, "PUT": s.setLogLevel},
		"/api/v1/events":             {"GET": s.events},
		"/api/v1/whoami":             {"GET": s.whoami},
		openapi.Path:                 {"GET": describeAPI},
		"/metrics":                   {"GET": s.prometheus},
	}
}

func (s *server) routes() http.Handler {
	mux := http.NewServeMux()
	for path, methods := range s.calls() {
		mux.Handle(path, s.guard(methods))
	}
	mux.Handle("/", s.guard(nil))
	s.addStormRoutes(mux)
	mux.Handle(types.IngestPath+"{name}", newIngest(s))
	mux.HandleFunc("/healthz", health)
	return s.withConsole(mux)
}

func describeAPI(call) (int, any, error) {
	document, err := openapi.Document()
	return http.StatusOK, document, err
}
