// Package openapi describes the HTTP API in OpenAPI 3.1. The schemas are derived from the types in api/types.
package openapi

import (
	"cmp"
	"encoding/json"
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/galestream/gale/internal/version"
	"github.com/galestream/gale/topology"
	"github.com/google/jsonschema-go/jsonschema"
)

// Path is where a node serves the document.
const Path = "/api/v1/openapi.json"

type node = map[string]any

// Document returns the description, as JSON.
func Document() (json.RawMessage, error) {
	paths, known := map[string]node{}, schemas{}
	for _, s := range sections() {
		for _, op := range s.operations {
			described, err := op.describe(s, known)
			if err != nil {
				return nil, err
			}
			method, path, _ := strings.Cut(op.route, " ")
			if paths[path] == nil {
				paths[path] = node{}
			}
			paths[path][strings.ToLower(method)] = described
		}
	}
	return json.Marshal(node{
		"openapi": "3.1.0",
		"info": node{
			"title": "Gale", "version": version.String(),
			"description": "Any node answers any call. A viewer's token can only read. Replies may gain fields.",
		},
		"security": []node{bearer},
		"paths":    paths,
		"components": node{
			"schemas":         known,
			"securitySchemes": node{"token": node{"type": "http", "scheme": "bearer", "description": "One from `gale token`"}},
		},
	})
}

var (
	bearer   = node{"token": []string{}}
	wildcard = regexp.MustCompile(`\{(\w+)\}`)
)

func (op operation) describe(s section, known schemas) (node, error) {
	body, bodyErr := known.content(op.body)
	reply, replyErr := known.content(op.reply)
	failure, failureErr := known.content(s.failure)
	status := cmp.Or(op.status, http.StatusOK)
	described := node{
		"operationId": op.id, "summary": op.summary, "tags": []string{s.tag}, "parameters": op.parameters(),
		"responses": node{
			strconv.Itoa(status): node{"description": http.StatusText(status), "content": reply},
			"default":            node{"description": "A failure, with its cause", "content": failure},
		},
	}
	if body != nil {
		described["requestBody"] = node{"content": body}
	}
	switch op.access {
	case tokenUnlessPublic:
		described["security"] = []node{bearer, {}}
	case open:
		described["security"] = []node{}
	}
	return described, cmp.Or(bodyErr, replyErr, failureErr)
}

type parameter struct {
	Name        string `json:"name"`
	In          string `json:"in"`
	Description string `json:"description,omitempty"`
	Required    bool   `json:"required,omitempty"`
	Schema      node   `json:"schema"`
}

var aString = node{"type": "string"}

func inQuery(schema node) func(name, description string) parameter {
	return func(name, description string) parameter {
		return parameter{Name: name, In: "query", Description: description, Schema: schema}
	}
}

var (
	text   = inQuery(aString)
	texts  = inQuery(node{"type": "array", "items": aString})
	number = inQuery(node{"type": "integer", "minimum": 0})
	flag   = inQuery(node{"type": "boolean"})
)

func (op operation) parameters() []parameter {
	list := []parameter{}
	for _, match := range wildcard.FindAllStringSubmatch(op.route, -1) {
		list = append(list, parameter{Name: match[1], In: "path", Required: true, Schema: aString})
	}
	if op.once {
		list = append(list, parameter{Name: "Idempotency-Key", In: "header", Description: "A call that is retried with the same key takes effect once", Schema: aString})
	}
	return append(list, op.query...)
}

// media holds schemas by content type, for what no Go type describes.
type media map[string]node

var (
	aSpec       = node{"type": "object", "description": "A topology's spec, or {program, args} with the sha256 of an uploaded program"}
	spec        = media{"application/json": aSpec, "application/yaml": aSpec}
	object      = media{"application/json": {"type": "object"}}
	stormObject = media{"application/json": {"type": "object", "description": "With the field names of Storm's REST API"}}
	records     = media{"application/json": {"type": []string{"object", "array"}}, "application/jsonl": aString}
	plainText   = media{"text/plain": aString}
	archive     = media{"application/x-tar": {}}
	binary      = media{"application/octet-stream": {}}
)

// schemas holds those of Go types, by the type's name.
type schemas map[string]*jsonschema.Schema

// asText lists the types that encode themselves.
var asText = &jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
	reflect.TypeFor[topology.Duration](): {Type: "string", Description: "A duration, such as 500ms, 1m30s or 1d"},
	reflect.TypeFor[topology.Size]():     {Type: "string", Description: "A size, such as 512MiB"},
	reflect.TypeFor[json.RawMessage]():   {},
}}

// content describes a body, and keeps the schema that it refers to.
func (known schemas) content(body any) (node, error) {
	if body == nil {
		return nil, nil
	}
	kinds, ok := body.(media)
	if !ok {
		t := reflect.TypeOf(body)
		schema, err := jsonschema.ForType(t, asText)
		if err != nil {
			return nil, err
		}
		known[t.Name()] = allowNewFields(schema)
		kinds = media{"application/json": {"$ref": "#/components/schemas/" + t.Name()}}
	}
	content := node{}
	for kind, schema := range kinds {
		content[kind] = node{"schema": schema}
	}
	return content, nil
}

// allowNewFields keeps a client that is generated from this version working with the next.
func allowNewFields(s *jsonschema.Schema) *jsonschema.Schema {
	if s == nil {
		return nil
	}
	if s.Properties != nil {
		s.AdditionalProperties = nil
	}
	for _, inner := range s.Properties {
		allowNewFields(inner)
	}
	allowNewFields(s.Items)
	allowNewFields(s.AdditionalProperties)
	return s
}
