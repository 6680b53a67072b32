// Package flux translates a file of Storm's Flux into a spec, whose components are all of the type shell.
package flux

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
)

// Options say where a Flux file is, and what else it may read.
type Options struct {
	// Files is the whole file system. Dir is the Flux file's folder and WorkDir the user's, both absolute.
	Files        fs.FS
	Dir, WorkDir string
	// Filter is the path of a properties file, for ${key}.
	Filter string
	// Env, if set, looks up ${ENV-NAME}.
	Env func(name string) (string, bool)
	// Resources is the resource folder. By default it is searched for.
	Resources string
	// Warn is called for each thing that is ignored or changed, even if an error follows.
	Warn func(warning error)
}

// Is reports whether a file is Flux's, by keys that no spec has.
func Is(data []byte) bool {
	text, err := specfile.Text(data)
	if err != nil {
		return false
	}
	root, err := specfile.Read("", placeholder.ReplaceAll(text, []byte("x")))
	var top map[string]specfile.Value
	if err != nil || root.Decode(&top) != nil {
		return false
	}
	for _, key := range []string{"spouts", "bolts", "components"} {
		var list []map[string]specfile.Value
		if top[key].Decode(&list) == nil && slices.ContainsFunc(list, func(keys map[string]specfile.Value) bool { return !keys["className"].Absent() }) {
			return true
		}
	}
	return !top["includes"].Absent() || !top["topologySource"].Absent()
}

type translator struct {
	Options
	definition
	properties map[string]string
	spec       topology.Spec
	// origins is as for specfile.Translated.
	origins map[string]specfile.Value
	// expanded counts the bytes that references and settings have expanded to.
	expanded int
}

// Translate returns the spec that a Flux file stands for, not yet validated. Its errors, and those that the
// File locates, give their place in the Flux file or in the one that it includes.
func Translate(data []byte, options Options) (*specfile.File, error) {
	t := &translator{Options: options, origins: map[string]specfile.Value{}}
	if err := t.readFilter(); err != nil {
		return nil, err
	}
	if err := t.load(data); err != nil {
		return nil, err
	}
	inputs, err := t.inputs()
	if err != nil {
		return nil, err
	}
	t.bolts = slices.DeleteFunc(t.bolts, func(b *object) bool {
		if len(inputs[b.ID]) == 0 {
			t.Warn(b.at.Errorf("no stream leads to %.80q, so it is left out, as in Flux", b.ID))
		}
		return len(inputs[b.ID]) == 0
	})
	if err := t.refuseJava(); err != nil {
		return nil, err
	}
	if err := t.translate(inputs); err != nil {
		return nil, err
	}
	t.spec.Resources = cmp.Or(t.Resources, t.findResources())
	if t.spec.Resources == "" {
		t.Warn(errors.New("found no folder called resources, multilang/resources or src/main/resources/resources; if the commands need scripts, give --resources DIR"))
	}
	return specfile.Translated(&t.spec, t.origins), nil
}

func (t *translator) translate(inputs map[string][]input) error {
	t.origins["name"] = t.name
	if err := cmp.Or(t.name.Decode(&t.spec.Name), t.configure()); err != nil {
		return err
	}
	for i, o := range t.spouts {
		c, err := t.component(o, fmt.Sprintf("spouts[%d]", i), true)
		if err != nil {
			return err
		}
		t.spec.Spouts = append(t.spec.Spouts, c)
	}
	for i, o := range t.bolts {
		path := fmt.Sprintf("bolts[%d]", i)
		c, err := t.component(o, path, false)
		if err != nil {
			return err
		}
		for j, in := range inputs[o.ID] {
			c.Inputs = append(c.Inputs, in.Input)
			t.origins[fmt.Sprintf("%s.inputs[%d]", path, j)] = in.at
		}
		t.spec.Bolts = append(t.spec.Bolts, c)
	}
	return nil
}

// countExpansion counts the bytes that a value expands to, so that a small file cannot grow without bound.
func (t *translator) countExpansion(at specfile.Value, bytes int) error {
	t.expanded += bytes
	if t.expanded > 4*specfile.MaxSize {
		return at.Errorf("%v, counting what each reference stands for, and the config once for each component", specfile.ErrTooLarge)
	}
	return nil
}

func (t *translator) findResources() string {
	for _, root := range t.classpath() {
		for _, name := range []string{"resources", "multilang/resources"} {
			if info, err := t.stat(filepath.Join(root, name)); err == nil && info.IsDir() {
				return filepath.Join(root, name)
			}
		}
	}
	return ""
}
