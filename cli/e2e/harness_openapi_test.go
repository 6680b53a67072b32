package e2e

import (
	"encoding/json"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/galestream/gale/internal/openapi"
	"github.com/google/jsonschema-go/jsonschema"
)

// description is as much of the OpenAPI document as replies are checked against.
type description struct {
	Paths map[string]map[string]struct {
		Parameters []struct{ Name string }
		Responses  map[string]struct {
			Content map[string]struct{ Schema *jsonschema.Schema }
		}
	}
	Components struct{ Schemas map[string]*jsonschema.Schema }
	mux        *http.ServeMux
}

var apiDescription = sync.OnceValues(func() (d description, err error) {
	text, err := openapi.Document()
	if err == nil {
		err = json.Unmarshal(text, &d)
	}
	d.mux = http.NewServeMux()
	for path := range d.Paths {
		d.mux.Handle(path, http.NotFoundHandler())
	}
	return d, err
})

// wantDescribed holds a call and its reply to the OpenAPI document. Only a refused call may be missing from it.
func wantDescribed(t *testing.T, req *http.Request, resp *http.Response, body []byte) {
	t.Helper()
	d, err := apiDescription()
	check(t, err)
	_, path := d.mux.Handler(req)
	operation, known := d.Paths[path][strings.ToLower(req.Method)]
	status := strconv.Itoa(resp.StatusCode)
	if resp.StatusCode >= 400 {
		status = "default"
		if !known {
			return
		}
	}
	kind, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	schema := operation.Responses[status].Content[kind].Schema
	if schema == nil {
		t.Fatalf("%s %s gave %s and %s, which the OpenAPI document does not have", req.Method, req.URL, resp.Status, kind)
	}
	for name := range req.URL.Query() {
		if resp.StatusCode < 400 && !slices.Contains(operation.Parameters, struct{ Name string }{name}) {
			t.Errorf("%s %s takes %s, which the OpenAPI document does not have", req.Method, path, name)
		}
	}
	if kind != "application/json" {
		return
	}
	if name, isRef := strings.CutPrefix(schema.Ref, "#/components/schemas/"); isRef {
		schema = d.Components.Schemas[name]
	}
	resolved, err := schema.CloneSchemas().Resolve(nil)
	check(t, err)
	var value any
	check(t, json.Unmarshal(body, &value))
	if err := resolved.Validate(value); err != nil {
		t.Errorf("%s %s gave what the OpenAPI document does not describe: %v\n%s", req.Method, req.URL, err, body)
	}
}
