package openapi

import (
	"net/http"
	"slices"

	"github.com/galestream/gale/api/types"
)

// operation is one call.
type operation struct {
	// route is a method and a path, as in a pattern of http.ServeMux.
	route, id, summary string
	query              []parameter
	// body and reply are a media, or a value of the type whose JSON they are.
	body, reply any
	// status is that of a success, if not 200.
	status int
	// once says that the call takes an Idempotency-Key.
	once   bool
	access access
}

// access is what a call needs besides the role that its summary names.
type access int

const (
	withToken access = iota
	tokenUnlessPublic
	open
)

// section is a group of calls whose errors have the same JSON.
type section struct {
	tag        string
	failure    any
	operations []operation
}

func sections() []section {
	return []section{
		{"topologies", types.Error{}, topologyCalls()},
		{"watching", types.Error{}, watchingCalls()},
		{"cluster", types.Error{}, clusterCalls()},
		{"ingest", types.Error{}, []operation{{
			route: "POST " + types.IngestPath + "{name}", id: "ingest", once: true, access: tokenUnlessPublic, body: records, reply: types.Ingested{},
			summary: "Post records to an http spout, and wait until they are acked or checkpointed",
		}}},
		{"functions", types.CallError{}, []operation{
			{route: "POST /drpc/{function}", id: "call", summary: "Call a function with the body as its argument", access: tokenUnlessPublic, body: plainText, reply: plainText},
			{route: "GET /drpc/{function}", id: "callEmpty", summary: "Call a function with an empty argument", access: tokenUnlessPublic, reply: plainText},
			{route: "GET /drpc/{function}/{argument}", id: "callInPath", summary: "Call a function with the rest of the path as its argument", access: tokenUnlessPublic, reply: plainText},
		}},
		{"storm", types.CallError{}, stormCalls()},
	}
}

const (
	root     = "/api/v1"
	all, one = root + "/topologies", root + "/topologies/{name}"
)

var (
	rename       = text("name", "Replaces the name in the spec")
	drainWait    = duration("wait", "The longest to wait for pending records. By default, the message timeout")
	startTimeout = duration("start_timeout", "How long the new version has to start before the update is rolled back")
	dropState    = texts("drop_state", "A bolt whose state is to be discarded")
)

func duration(name, about string) parameter {
	return text(name, about+". Give a number of seconds, or a duration with units, such as 500ms, 1m30s or 1d")
}

func topologyCalls() []operation {
	summary := types.Summary{}
	return []operation{
		{route: "GET " + all, id: "list", summary: "List the topologies", reply: types.List{}},
		{
			route: "POST " + all, id: "submit", summary: "Submit a topology", once: true, body: spec, status: http.StatusCreated, reply: summary,
			query: []parameter{rename, text("from", "The sha256 of an uploaded savepoint to start from"), dropState, flag("fresh", "Whether to discard what a killed or failed topology of that name keeps")},
		},
		{route: "GET " + one, id: "status", summary: "Describe a topology, with its counts, errors and diagnosis", reply: types.Topology{}},
		{
			route: "PUT " + one, id: "update", summary: "Replace a topology's code or spec, and keep its state", once: true, body: spec, reply: types.Updating{},
			query: []parameter{drainWait, startTimeout, dropState},
		},
		{route: "DELETE " + one, id: "kill", summary: "Kill a topology", once: true, query: []parameter{drainWait}, reply: summary},
		{
			route: "POST " + one + "/resume", id: "resume", summary: "Start a killed or failed topology from where it stopped, with new code if there is a body",
			once: true, body: spec, query: []parameter{startTimeout, dropState}, reply: types.Updating{},
		},
		{route: "POST " + one + "/activate", id: "activate", summary: "Let a topology's spouts emit again", once: true, reply: summary},
		{route: "POST " + one + "/deactivate", id: "deactivate", summary: "Pause a topology's spouts", once: true, reply: summary},
		{
			route: "POST " + one + "/rebalance", id: "rebalance", summary: "Change a topology's workers, executors or tasks", once: true,
			query: []parameter{drainWait}, body: types.Rebalance{}, reply: summary,
		},
		{
			route: "GET " + one + "/state/{bolt}", id: "state", summary: "Read one key's state",
			query: []parameter{texts("key", "A value for each field of the key, in order")}, reply: types.State{},
		},
		{route: "GET " + one + "/savepoint", id: "savepoint", summary: "Export a topology's state, as an admin or its owner", reply: archive},
		{route: "PUT " + root + "/savepoints", id: "uploadSavepoint", summary: "Upload a savepoint to submit from", body: archive, status: http.StatusCreated, reply: types.Blob{}},
		{route: "PUT " + root + "/blobs", id: "upload", summary: "Upload a program, or a tar of resources", body: binary, status: http.StatusCreated, reply: types.Blob{}},
		{
			route: "GET " + one + "/dead-letters", id: "deadLetters", summary: "List dead letters, oldest first", reply: types.DeadLetters{},
			query: []parameter{number("offset", "How many to skip"), number("limit", "How many to return")},
		},
		{route: "DELETE " + one + "/dead-letters", id: "discardDeadLetters", summary: "Discard the dead letters", once: true, reply: summary},
		{route: "POST " + one + "/dead-letters/replay", id: "replayDeadLetters", summary: "Replay the dead letters", once: true, reply: summary},
		{route: "POST " + root + "/plans", id: "plan", summary: "Show where a topology would run", query: []parameter{rename}, body: spec, reply: types.Plan{}},
	}
}

func watchingCalls() []operation {
	return []operation{
		{
			route: "GET " + one + "/metrics", id: "metrics", summary: "Get metrics: rates, shares of time, latencies and their history",
			query: []parameter{flag("history", "Whether to include the last minutes too; true by default")}, reply: types.Metrics{},
		},
		{
			route: "GET " + one + "/tap/{component}", id: "tap", summary: "Sample a component's live tuples", reply: types.Tap{},
			query: []parameter{number("count", "How many tuples to take"), duration("wait", "The longest to wait for them")},
		},
		{
			route: "GET " + one + "/logs", id: "logs", summary: "Get log lines of all a topology's workers, oldest first", reply: types.Logs{},
			query: []parameter{text("component", "Only this component's"), number("limit", "How many to return"), text("after", "The cursor of an earlier reply")},
		},
		{route: "GET " + one + "/log-level", id: "logLevel", summary: "Get a topology's log level", reply: types.LogLevel{}},
		{route: "PUT " + one + "/log-level", id: "setLogLevel", summary: "Change a topology's log level", once: true, body: types.LogLevel{}, reply: types.LogLevel{}},
		{
			route: "GET " + one + "/profile", id: "profile", summary: "Take a worker's pprof profile, as an admin or the owner", reply: binary,
			query: []parameter{
				text("kind", "One of cpu, the default, mutex, block, heap, allocs and goroutine"),
				number("worker", "The worker's place in the status, from 1"), duration("for", "How long to watch it"),
			},
		},
		{
			route: "GET " + root + "/events", id: "events", summary: "Get the latest events, oldest first", reply: types.Events{},
			query: []parameter{text("topology", "Only this topology's"), number("limit", "How many to return")},
		},
		{route: "GET /metrics", id: "prometheus", summary: "Get metrics in Prometheus's text format", reply: plainText},
		{route: "GET /healthz", id: "health", summary: "Check that the node is alive", access: open, reply: object},
	}
}

func clusterCalls() []operation {
	const node = root + "/nodes/{name}"
	change := types.NodeChange{}
	return []operation{
		{route: "GET " + root + "/cluster", id: "cluster", summary: "Get the leader and the nodes", reply: types.Cluster{}},
		{route: "GET " + node, id: "node", summary: "Describe a node", reply: types.Node{}},
		{route: "DELETE " + node, id: "removeNode", summary: "Start to remove a node, as an admin", once: true, reply: change},
		{route: "POST " + node + "/drain", id: "drain", summary: "Start to drain a node, as an admin", once: true, reply: change},
		{route: "DELETE " + node + "/drain", id: "undoDrain", summary: "Let a node take work again, as an admin", once: true, reply: change},
		{route: "GET " + root + "/settings", id: "settings", summary: "Get the cluster's settings", reply: types.Settings{}},
		{route: "PATCH " + root + "/settings", id: "configure", summary: "Change the cluster's settings, as an admin", once: true, body: types.SettingsChange{}, reply: types.Settings{}},
		{route: "GET " + root + "/backup", id: "backup", summary: "Take a backup, as an admin", reply: archive},
		{route: "POST " + root + "/restore", id: "restore", summary: "Restore a backup, as an admin", body: archive, reply: types.Restored{},
			query: []parameter{flag("fresh", "Whether to discard the undelivered records of killed or failed topologies of the same names")}},
		{route: "GET " + root + "/whoami", id: "whoami", summary: "Get the token's user and role", reply: types.Identity{}},
		{route: "GET " + Path, id: "openapi", summary: "Get this document", reply: object},
	}
}

func stormCalls() []operation {
	const topology, ignored = root + "/topology/{id}", "Accepted for compatibility with Storm, and ignored"
	reads := []operation{
		{route: "GET " + root + "/cluster/summary", id: "stormCluster", summary: "Summarize the cluster"},
		{route: "GET " + root + "/nimbus/summary", id: "stormNimbuses", summary: "List the nodes as nimbuses"},
		{route: "GET " + root + "/supervisor/summary", id: "stormSupervisors", summary: "List the live nodes as supervisors"},
		{route: "GET " + root + "/topology/summary", id: "stormTopologies", summary: "List the topologies that run"},
		{route: "GET " + root + "/topology-workers/{id}", id: "stormWorkers", summary: "List a topology's workers"},
		{route: "GET " + topology, id: "stormTopology", summary: "Describe a topology", query: []parameter{text("window", ignored), text("sys", ignored)}},
	}
	changes := []operation{
		{route: "POST " + topology + "/activate", id: "stormActivate", summary: "Resume a topology's spouts"},
		{route: "POST " + topology + "/deactivate", id: "stormDeactivate", summary: "Pause a topology's spouts"},
		{route: "POST " + topology + "/rebalance/{wait}", id: "stormRebalance", summary: "Rebalance a topology, after at most the given number of seconds", body: object},
		{route: "POST " + topology + "/kill/{wait}", id: "stormKill", summary: "Kill a topology, after at most the given number of seconds"},
	}
	calls := slices.Concat(reads, changes)
	for i := range calls {
		calls[i].reply, calls[i].once = stormObject, i >= len(reads)
	}
	return calls
}
