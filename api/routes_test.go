package api

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/galestream/gale/api/internal/admin"
	"github.com/galestream/gale/api/internal/endpoints"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/openapi"
)

func TestTheOpenAPIDocumentHasExactlyTheRoutes(t *testing.T) {
	text, err := openapi.Document()
	if err != nil {
		t.Fatal(err)
	}
	var document struct {
		Paths map[string]map[string]struct{ OperationID string }
	}
	if err := json.Unmarshal(text, &document); err != nil {
		t.Fatal(err)
	}
	described, ids := map[string]bool{}, map[string]bool{}
	for path, methods := range document.Paths {
		for method, operation := range methods {
			described[strings.ToUpper(method)+" "+path] = true
			if ids[operation.OperationID] {
				t.Errorf("two operations are called %q", operation.OperationID)
			}
			ids[operation.OperationID] = true
		}
	}

	// These check their methods by themselves. The tests in cli/e2e hold every reply to the document.
	served := []string{
		"GET /healthz", "POST " + types.IngestPath + "{name}",
		"POST " + endpoints.FunctionsPath + "{function}", "GET " + endpoints.FunctionsPath + "{function}", "GET " + endpoints.FunctionsPath + "{function}/{argument}",
	}
	for _, r := range slices.Concat(routes(nil, admin.Settings{}), stormRoutes()) {
		served = append(served, r.method+" "+r.path)
	}
	for _, route := range served {
		if !described[route] {
			t.Errorf("%s is served, and missing from internal/openapi", route)
		}
		delete(described, route)
	}
	if len(described) > 0 {
		t.Errorf("these are described, and not served: %q", slices.Sorted(maps.Keys(described)))
	}
}
