package api

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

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
		"POST " + functionsPath + "{function}", "GET " + functionsPath + "{function}", "GET " + functionsPath + "{function}/{argument}",
	}
	s := &server{}
	for _, table := range []map[string]map[string]handler{s.calls(), s.stormCalls()} {
		for path, methods := range table {
			for method := range methods {
				served = append(served, method+" "+path)
			}
		}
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
