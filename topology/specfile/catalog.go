package specfile

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/galestream/gale/topology"
)

// Catalog holds the ready-made components by the name that a spec gives as `type`. Each function
// returns a pointer to a fresh struct, whose json tags are the keys of `with`.
type Catalog struct {
	Spouts map[string]func() topology.SpoutType
	Bolts  map[string]func() topology.BoltType
}

// Load gives each component of a spec its code and settings, and validates the whole. Every Path and
// Glob must be absolute. An error is a *topology.SpecError, for File.Locate. The spec is not modified.
func (c Catalog) Load(spec *topology.Spec) (*topology.Topology, error) {
	code := topology.Code{Spouts: map[string]topology.SpoutType{}, Bolts: map[string]topology.BoltType{}}
	for path, component := range components(spec) {
		settings, _, err := c.configure(path, component, decoder{onPath: refuseRelative})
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

func refuseRelative(node *yaml.Node, _ bool) error {
	if !filepath.IsAbs(node.Value) {
		return fmt.Errorf("%.200q is a relative path, which a cluster cannot resolve; make it absolute, or submit the file with `gale submit`", node.Value)
	}
	return nil
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// ResolvePaths makes every relative Path and Glob setting absolute, taking it to start in dir. An error
// is a *topology.SpecError, with its line.
func (c Catalog) ResolvePaths(f *File, dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	resolve := func(node *yaml.Node, glob bool) error {
		if filepath.IsAbs(node.Value) {
			return nil
		}
		resolved := filepath.Join(dir, node.Value)
		// A pattern that names an existing file is taken literally, so it must not be escaped.
		if _, err := os.Lstat(resolved); glob && err != nil {
			resolved = filepath.Join(globEscaper.Replace(dir), node.Value)
		}
		node.Tag, node.Value = tagString, resolved
		return nil
	}
	for path, component := range components(f.Spec) {
		_, with, err := c.configure(path, component, decoder{onPath: resolve})
		if err == nil && with != nil {
			component.With, err = toJSON(with, path+".with")
		}
		if err != nil {
			return f.Locate(err)
		}
	}
	return nil
}

// Seal encrypts, with seal, the settings of each component that has a secret written out in them.
func (c Catalog) Seal(spec *topology.Spec, seal func([]byte) []byte) error {
	for path, component := range components(spec) {
		inline := false
		if _, _, err := c.configure(path, component, decoder{onSecret: func() { inline = true }}); err != nil {
			return err
		}
		if inline {
			component.With, component.Sealed = nil, seal(component.With)
		}
	}
	return nil
}

func isSpout(path string) bool { return strings.HasPrefix(path, "spouts") }

// configure returns a component's settings, and the tree that they were read from if it has one.
func (c Catalog) configure(path string, component *topology.Component, d decoder) (any, *yaml.Node, error) {
	settings, err := c.lookUp(path, component.Type)
	if err != nil || len(component.With) == 0 {
		return settings, nil, err
	}
	with, err := parseJSON(component.With)
	if err == nil && !isNull(with) {
		err = d.decode(with, reflect.ValueOf(settings).Elem(), path+".with")
	}
	// Drop the error's line number: it refers to the stored JSON, which the user has never seen.
	if specErr := (*topology.SpecError)(nil); errors.As(err, &specErr) {
		return nil, nil, specErr
	} else if err != nil {
		return nil, nil, specErrorf(path+".with", "%v", errors.Unwrap(err))
	}
	return settings, with, nil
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
