package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/galestream/gale/api/types"
)

const (
	topologies = "/api/v1/topologies"
	post       = "POST " + topologies
)

// idle is a spec, in JSON and so in YAML too, that runs until it is killed.
func idle(name string) string {
	return fmt.Sprintf(`{"name": %q, "spouts": [{"id": "s", "type": "sequence", "with": {"rate": 1}}]}`, name)
}

// wantKeys checks that a JSON object has the keys that scripts rely on.
func wantKeys(t *testing.T, value any, keys ...string) {
	t.Helper()
	for _, key := range keys {
		if value.(object)[key] == nil {
			t.Errorf("%q is missing from %v", key, value)
		}
	}
}

func TestEveryCallButHealthNeedsAToken(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	api, name := c.api(c.Nodes[0]), c.newJob().name
	foreign := strings.TrimSpace(c.knowing(otherSecret).ok("token"))
	one := topologies + "/" + name
	for _, credentials := range []string{"", "Bearer", "Bearer nonsense", "Bearer " + foreign, "Bearer " + secret} {
		stranger := api.sending("Authorization", credentials)
		stranger.call(200, "GET /healthz", "")
		for _, request := range []string{
			"GET /api/v1/cluster", "GET " + topologies, post, "PUT /api/v1/blobs", "GET " + one, "DELETE " + one,
			"POST " + one + "/activate", "POST " + one + "/deactivate", "POST " + one + "/rebalance", "GET /api/v1/unknown",
		} {
			wantText(t, stranger.refused(401, request, idle(name)), "gale token")
		}
	}
	api.call(404, "GET "+one, "")
}

func TestRoles(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	admin, name := c.api(c.Nodes[0]).as(), c.newJob().name
	viewer, ann, bob := admin.as("--role", "viewer"), admin.as("--user", "ann", "--role", "operator"), admin.as("--user", "bob", "--role", "operator")
	one := topologies + "/" + name
	viewer.call(403, post, idle(name))
	for _, killer := range []caller{ann, admin} {
		ann.call(201, post, idle(name))
		if owner := viewer.call(200, "GET "+one, "")["owner"]; owner != "ann" {
			t.Errorf("the owner is %v", owner)
		}
		viewer.call(403, "DELETE "+one, "")
		wantText(t, bob.refused(403, "DELETE "+one, ""), "belongs to ann")
		killer.call(200, "DELETE "+one+"?wait=0s", "")
	}
}

func TestAnyNodeAnswersInTheDocumentedShape(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	var apis []caller
	for _, n := range c.Nodes {
		apis = append(apis, c.api(n))
	}
	for i, api := range apis {
		j, next := c.newJob(), apis[(i+1)%len(apis)]
		one := topologies + "/" + j.name
		wantKeys(t, api.call(201, post, idle(j.name)), "name", "status")
		next.call(200, "GET "+one, "") // with no wait, as the submit was committed
		wantText(t, next.refused(409, post, idle(j.name)), j.name, "in use")
		j.awaitStatus(types.Active)

		view := api.call(200, "GET /api/v1/cluster", "")
		wantKeys(t, view, "leader")
		wantKeys(t, view["nodes"].([]any)[2], "name", "api", "pid", "alive", "voter", "slots", "slots_used")
		wantKeys(t, api.call(200, "GET "+topologies, "")["topologies"].([]any)[0], "name", "status")
		status := api.call(200, "GET "+one, "")
		wantKeys(t, status, "name", "status", "guarantee")
		wantKeys(t, status["workers"].([]any)[0], "node", "pid")
		wantKeys(t, status["components"].([]any)[0], "id", "executors", "tasks", "emitted", "executed", "acked", "failed")

		api.call(200, "DELETE "+one+"?wait=30s", "")
		if got := next.call(200, "GET "+one, "")["status"]; got != types.Killed {
			t.Errorf("after a kill the status is %v", got)
		}
		j.awaitStatus(types.Killed)
		wantKeys(t, api.call(200, "GET "+one, ""), "workers", "components")
	}
}

func TestSubmitTakesAnyContentTypeAndAFreedName(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	api, j := c.api(c.Nodes[1]), c.newJob()
	brief := "name: " + j.name + "\nspouts:\n  - {id: s, type: sequence, with: {count: 3}}\n"
	for _, kind := range []string{"", "application/json", "application/yaml", "application/x-www-form-urlencoded", "multipart/form-data"} {
		api.sending("Content-Type", kind).call(201, post, brief)
		j.awaitStatus(types.Finished)
		api.sending("Content-Type", kind).call(201, post, idle(j.name))
		api.call(200, "DELETE "+topologies+"/"+j.name, "")
	}
}

func TestIdempotencyKey(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	j := c.newJob()
	first, second := c.api(c.Nodes[0]).sending("Idempotency-Key", j.name), c.api(c.Nodes[1]).sending("Idempotency-Key", j.name)
	id := first.call(201, post, idle(j.name))["id"]
	if again := second.call(201, post, idle(j.name))["id"]; again != id {
		t.Errorf("a repeat made %v, after %v", again, id)
	}
	wantText(t, second.refused(409, post, idle(c.newJob().name)), "Idempotency-Key")
	c.ok("kill", j.name, "-w", "0")
	second.call(201, post, idle(j.name))
	if status := j.awaitStatus(types.Killed); status.ID != id {
		t.Errorf("a late repeat made %s, after %v", status.ID, id)
	}
}

func TestWrongCallsGetJSONErrors(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	api := c.api(c.Nodes[2])
	wantText(t, api.refused(404, "GET /api/v2/cluster", ""), "/api/v1")
	wantText(t, api.refused(404, "GET "+topologies+"/nameless", ""), "nameless")
	wantText(t, api.refused(404, "DELETE "+topologies+"/nameless", ""), "nameless")
	wantText(t, api.refused(405, "PUT "+topologies, ""), "GET or POST")
	wantText(t, api.refused(405, "POST /healthz", ""), "GET")
	wantText(t, api.refused(400, "DELETE "+topologies+"/nameless?wait=soon", ""), "wait", "soon")
	wantText(t, api.refused(400, "DELETE "+topologies+"/nameless?wait=-1s", ""), "wait", "range")
}

func TestWithoutAQuorum(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	survivor := c.Named(c.ready().Leader)
	c.other(survivor).Kill()
	returning := c.other(survivor)
	returning.Kill()
	api := c.api(survivor).sending("Idempotency-Key", "once")
	wantText(t, api.refused(503, post, idle("job")), "no quorum")
	c.awaitView(survivor, "it to have no leader", waitingFor("waiting"))
	if leader := api.call(200, "GET /api/v1/cluster", "")["leader"]; leader != "" {
		t.Errorf("the leader is %v", leader)
	}
	api.call(200, "GET /healthz", "")

	check(t, returning.Start())
	c.awaitView(survivor, "a leader", func(view types.Cluster) bool { return view.Leader != "" })
	api.call(201, post, idle("job"))
	job{c, "job"}.awaitProgress()
}
