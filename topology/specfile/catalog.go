package specfile

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/internal/placeholder"
)

// Catalog holds the ready-made components by the name that a spec gives as `type`. Each function
// returns a pointer to a fresh struct, whose json tags are the keys of `with`.
type Catalog struct {
	Spouts map[string]func() topology.SpoutType
	Bolts  map[string]func() topology.BoltType
}

// Load gives each component of a spec its code and settings, and validates the whole. Every Path and
// Glob must be absolute. An error is a *topology.SpecError, for File.Locate. The spec is not modified.
//
// It is for a spec that has been accepted before, perhaps by an older Gale. For a new one, call Accept.
func (c Catalog) Load(spec *topology.Spec) (*topology.Topology, error) {
	code := topology.Code{Spouts: map[string]topology.SpoutType{}, Bolts: map[string]topology.BoltType{}}
	for path, component := range components(spec) {
		settings, err := c.read(path, component, decoder{onPath: refuseRelative})
		if err != nil {
			return nil, err
		}
		if isSpout(path) {
			code.Spouts[component.ID] = settings.(topology.SpoutType)
		} else {
			code.Bolts[component.ID] = settings.(topology.BoltType)
		}
	}
	return topology.Assemble(spec, code)
}

func refuseRelative(node *yaml.Node, _ placeholder.Kind, _ bool) error {
	if !filepath.IsAbs(node.Value) {
		return fmt.Errorf("%.200q is a relative path, which a cluster cannot resolve; make it absolute, or submit the file with `gale submit`", node.Value)
	}
	return nil
}

// Seal encrypts, with seal, the settings of each component that has a secret written out in them.
func (c Catalog) Seal(spec *topology.Spec, seal func([]byte) []byte) error {
	for path, component := range components(spec) {
		inline := false
		if _, err := c.read(path, component, decoder{onSecret: func() { inline = true }}); err != nil {
			return err
		}
		if inline {
			component.With, component.Sealed = nil, seal(component.With)
		}
	}
	return nil
}

func isSpout(path string) bool { return strings.HasPrefix(path, "spouts") }

// read returns the settings that a component's With holds.
func (c Catalog) read(path string, component *topology.Component, d decoder) (any, error) {
	with, err := stored(path, component)
	if err != nil {
		return nil, err
	}
	return c.configure(path, component.Type, with, d)
}

// stored returns the tree of a component's With, or nil if it has none.
func stored(path string, component *topology.Component) (*yaml.Node, error) {
	if len(component.With) == 0 {
		return nil, nil
	}
	with, err := parseJSON(component.With)
	if err != nil {
		return nil, specErrorf(path+".with", "%v", errors.Unwrap(err))
	}
	return with, nil
}

// configure returns the settings of a type of component, from a tree that may be nil.
func (c Catalog) configure(path, name string, with *yaml.Node, d decoder) (any, error) {
	settings, err := c.lookUp(path, name)
	if err != nil || with == nil || isNull(with) {
		return settings, err
	}
	d.literals = true
	err = d.decode(with, reflect.ValueOf(settings).Elem(), path+".with")
	// Drop the error's line number: it may refer to the stored JSON, which the user has never seen.
	if specErr, ok := errors.AsType[*topology.SpecError](err); ok {
		return nil, specErr
	}
	return settings, err
}

func (c Catalog) lookUp(path, name string) (any, error) {
	newSpout, newBolt := c.Spouts[name], c.Bolts[name]
	kind, other, known := "bolt", "spout", slices.Sorted(maps.Keys(c.Bolts))
	if isSpout(path) {
		kind, other, known = other, kind, slices.Sorted(maps.Keys(c.Spouts))
	}
	problem := fmt.Sprintf("unknown type %.80q", name)
	switch {
	case isSpout(path) && newSpout != nil:
		return newSpout(), nil
	case !isSpout(path) && newBolt != nil:
		return newBolt(), nil
	case name == "":
		problem = "a " + kind + " needs a type"
	case newSpout != nil || newBolt != nil:
		problem = fmt.Sprintf("%q is a %s, not a %s", name, other, kind)
	}
	return nil, specErrorf(path+".type", "%s; the %s types are %s", problem, kind, strings.Join(known, ", "))
}
