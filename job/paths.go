package job

import (
	"fmt"
	"path/filepath"
	"reflect"

	"github.com/galestream/gale/topology"
)

// settingsDepth reaches through the builder's wrapper and into nested settings, and ends any cycle.
const settingsDepth = 8

// checkPaths refuses a relative Path or Glob in a ready-made component's settings. On a cluster it would
// start in a worker's own folder, which has no input and is not kept.
func checkPaths(t *topology.Topology) error {
	for _, id := range t.Spec.ComponentIDs() {
		kind, settings := "bolt", any(t.Code.Bolts[id])
		if spout, ok := t.Code.Spouts[id]; ok {
			kind, settings = "spout", spout
		}
		if path := relativePath(reflect.ValueOf(settings), settingsDepth); path != "" {
			return fmt.Errorf("%s %q: %.200q is a relative path, which means nothing to a cluster; make it absolute", kind, id, path)
		}
	}
	return nil
}

func relativePath(v reflect.Value, depth int) string {
	if depth == 0 {
		return ""
	}
	switch v.Kind() {
	case reflect.String:
		if t := v.Type(); (t == reflect.TypeFor[topology.Path]() || t == reflect.TypeFor[topology.Glob]()) && !filepath.IsAbs(v.String()) {
			return v.String()
		}
	case reflect.Interface, reflect.Pointer:
		return relativePath(v.Elem(), depth-1)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				if path := relativePath(value, depth-1); path != "" {
					return path
				}
			}
		}
	}
	return ""
}
