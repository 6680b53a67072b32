package api_test

import (
	"cmp"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/openapi"
	"github.com/galestream/gale/job/clustertest"
)

// callers is in order of rising rights. The topology belongs to ann, and the viewer has her name too.
var callers = []struct {
	name     string
	identity auth.Identity
}{
	{"no token", auth.Identity{}},
	{"viewer", auth.Identity{User: "ann", Role: auth.RoleViewer}},
	{"operator", auth.Identity{User: "bob", Role: auth.RoleOperator}},
	{"owner", auth.Identity{User: "ann", Role: auth.RoleOperator}},
	{"admin", auth.Identity{User: "root", Role: auth.RoleAdmin}},
}

// leastCaller has the id of every operation in the OpenAPI document, under the first of the callers who may use it.
var leastCaller = map[string]string{
	"no token": "health",
	"viewer": `list status metrics deadLetters state tap logs logLevel cluster node settings events whoami openapi prometheus
		call callEmpty callInPath stormCluster stormNimbuses stormSupervisors stormTopologies stormWorkers stormTopology`,
	"operator": "submit plan upload uploadSavepoint",
	"owner": `update kill activate deactivate rebalance resume discardDeadLetters replayDeadLetters setLogLevel savepoint profile ingest
		stormActivate stormDeactivate stormRebalance stormKill`,
	"admin": "removeNode drain undoDrain configure backup restore",
}

const ownedSpec = `{name: owned, spouts: [{id: in, type: http, with: {name: owned, fields: [n]}}]}`

// The document lists exactly the routes that are served, as another test shows.
func TestEveryRouteAllowsExactlyItsRoles(t *testing.T) {
	cluster := clustertest.New(t, clustertest.Config{Nodes: 1, Log: slog.New(slog.DiscardHandler)})
	keys, err := auth.NewKeys(cluster.Secret)
	if err != nil {
		t.Fatal(err)
	}
	send := func(who auth.Identity, method, path, body string) (status int, reply []byte) {
		request, err := http.NewRequestWithContext(t.Context(), method, cluster.URLs[0]+path, strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		if token, err := keys.Token(who); err == nil {
			request.Header.Set("Authorization", "Bearer "+token)
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		reply, _ = io.ReadAll(response.Body)
		return response.StatusCode, reply
	}
	if status, reply := send(callers[3].identity, "POST", "/api/v1/topologies", ownedSpec); status != http.StatusCreated {
		t.Fatalf("submit: %d %s", status, reply)
	}

	text, err := openapi.Document()
	var document struct {
		Paths map[string]map[string]struct{ OperationID string }
	}
	if err != nil || json.Unmarshal(text, &document) != nil {
		t.Fatalf("cannot read the document: %v", err)
	}
	// The parameters and the body are invalid, so that an allowed call neither waits nor ends the topology. That also
	// shows that a caller is refused by the route's rule, before the handler looks at them.
	const query, body = "?wait=bad&kind=bad", "]"
	fill := strings.NewReplacer("{name}", "owned", "{id}", "owned", "{", "no-", "}", "")
	for path, operations := range document.Paths {
		for method, operation := range operations {
			allowed := false
			for _, caller := range callers {
				allowed = allowed || slices.Contains(strings.Fields(leastCaller[caller.name]), operation.OperationID)
				status, reply := send(caller.identity, strings.ToUpper(method), fill.Replace(path)+query, body)
				refusal := http.StatusForbidden
				if caller.name == "no token" {
					refusal = http.StatusUnauthorized
				}
				if allowed && (status == http.StatusUnauthorized || status == http.StatusForbidden) || !allowed && status != refusal {
					t.Errorf("%s %s as %s (allowed: %v): %d %.200s", method, path, caller.name, allowed, status, reply)
				}
			}
			if !allowed {
				t.Errorf("%s is missing from leastCaller", operation.OperationID)
			}
		}
	}
}

// beforeRead is a request's body that calls first when the server asks for it.
type beforeRead struct {
	io.Reader
	first func()
}

func (b beforeRead) Read(p []byte) (int, error) {
	b.first()
	return b.Reader.Read(p)
}

// The route's rule lets both of these calls through, so only the state machine can refuse them.
func TestAnotherOperatorCannotSlipPastTheOwnerRule(t *testing.T) {
	cluster := clustertest.New(t, clustertest.Config{Nodes: 1, Log: slog.New(slog.DiscardHandler)})
	keys, err := auth.NewKeys(cluster.Secret)
	if err != nil {
		t.Fatal(err)
	}
	// With Expect, a body is read only once the handler runs, which is after the rule.
	client := &http.Client{Transport: &http.Transport{ExpectContinueTimeout: time.Hour}}
	defer client.CloseIdleConnections()
	post := func(user, path, key string, body io.Reader, want int) {
		token, _ := keys.Token(auth.Identity{User: user, Role: auth.RoleOperator})
		request, _ := http.NewRequestWithContext(t.Context(), "POST", cluster.URLs[0]+"/api/v1/topologies"+path, body)
		request.Header = http.Header{"Authorization": {"Bearer " + token}, "Idempotency-Key": {key}, "Expect": {"100-continue"}}
		request.ContentLength = cmp.Or(request.ContentLength, int64(len("{}")))
		response, err := client.Do(request)
		if err != nil {
			t.Error(err)
			return
		}
		defer response.Body.Close()
		if reply, _ := io.ReadAll(response.Body); response.StatusCode != want {
			t.Errorf("%s's POST %s: %d %s, and it should be %d", user, path, response.StatusCode, reply, want)
		}
	}

	submit := sync.OnceFunc(func() { post("ann", "", "first", strings.NewReader(ownedSpec), http.StatusCreated) })
	post("bob", "/owned/rebalance", "raced", beforeRead{strings.NewReader("{}"), submit}, http.StatusForbidden)

	post("bob", "", "used", strings.NewReader(`{name: other, spouts: [{id: n, type: sequence, with: {rate: 1}}]}`), http.StatusCreated)
	post("bob", "/owned/rebalance", "used", strings.NewReader("{}"), http.StatusConflict)
}
