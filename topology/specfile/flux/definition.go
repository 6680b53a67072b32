package flux

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/galestream/gale/topology/specfile"
)

const (
	maxIncludes = 64
	// maxObjects bounds each list of a file. It is above the limit on a spec, as some may be left out.
	maxObjects = 1024
)

// document has the keys of a Flux file's top level.
type document struct {
	Name           specfile.Value   `json:"name"`
	Config         config           `json:"config"`
	Includes       []specfile.Value `json:"includes"`
	Components     []specfile.Value `json:"components"`
	Spouts         []specfile.Value `json:"spouts"`
	Bolts          []specfile.Value `json:"bolts"`
	Streams        []specfile.Value `json:"streams"`
	WorkerHooks    []specfile.Value `json:"workerHooks"`
	TopologySource specfile.Value   `json:"topologySource"`
}

// object is Flux's recipe for a Java object: a spout, a bolt, or something for them to refer to.
type object struct {
	ID              string           `json:"id"`
	ClassName       string           `json:"className"`
	ConstructorArgs []specfile.Value `json:"constructorArgs"`
	Properties      []specfile.Value `json:"properties"`
	ConfigMethods   []specfile.Value `json:"configMethods"`
	Factory         specfile.Value   `json:"factory"`
	FactoryArgs     specfile.Value   `json:"factoryArgs"`

	Parallelism       specfile.Value `json:"parallelism"`
	NumTasks          specfile.Value `json:"numTasks"`
	Config            config         `json:"config"`
	CPULoad           specfile.Value `json:"cpuLoad"`
	OnHeapMemoryLoad  specfile.Value `json:"onHeapMemoryLoad"`
	OffHeapMemoryLoad specfile.Value `json:"offHeapMemoryLoad"`

	at specfile.Value
	// resolving is set while its value is worked out, to catch a cycle of references.
	resolving bool
}

// definition is a Flux file together with those that it includes.
type definition struct {
	name                      specfile.Value
	config                    config
	components, spouts, bolts []*object
	streams                   []specfile.Value
}

func (t *translator) load(data []byte) error {
	doc, err := t.parse("", data)
	if err != nil {
		return err
	}
	t.config = config{}
	if err := t.merge(doc, false); err != nil {
		return err
	}
	if len(doc.Includes) > maxIncludes {
		return doc.Includes[maxIncludes].Errorf("a file can include %d others at most", maxIncludes)
	}
	for _, at := range doc.Includes {
		if err := t.include(at); err != nil {
			return err
		}
	}
	return nil
}

func (t *translator) parse(file string, data []byte) (doc document, err error) {
	data, err = t.substitute(file, data)
	if err != nil {
		return doc, err
	}
	root, err := specfile.Read(file, data)
	if err != nil {
		return doc, err
	}
	switch err := cmp.Or(t.countExpansion(root, len(data)), root.Decode(&doc)); {
	case err != nil:
		return doc, err
	case !doc.TopologySource.Absent():
		return doc, javaError(doc.TopologySource, "list its spouts, bolts and streams here, or build it with a topology.Builder in Go")
	case len(doc.WorkerHooks) > 0:
		return doc, javaError(doc.WorkerHooks[0], "there are no worker hooks, so do that work when a `shell` component starts")
	}
	return doc, nil
}

func (t *translator) include(at specfile.Value) error {
	var include struct {
		File     string         `json:"file"`
		Resource specfile.Value `json:"resource"`
		Override specfile.Value `json:"override"`
	}
	if err := at.Decode(&include); err != nil {
		return err
	}
	var r reader
	resource, override := r.boolean(include.Resource, false), r.boolean(include.Override, false)
	if r.err != nil {
		return r.err
	}
	path, err := t.find(include.File, resource)
	if err != nil {
		return at.Errorf("%v", err)
	}
	data, err := t.read(path)
	if err != nil {
		return at.Errorf("%v", err)
	}
	doc, err := t.parse(include.File, data)
	if err != nil {
		return err
	}
	if len(doc.Includes) > 0 {
		t.Warn(doc.Includes[0].Errorf("the includes of an included file are ignored, as in Flux"))
	}
	return t.merge(doc, override)
}

// merge adds a file to the definition. Where both have a name, a config key or an id, override picks the file's.
func (d *definition) merge(doc document, override bool) error {
	if !doc.Name.Absent() && (override || d.name.Absent()) {
		d.name = doc.Name
	}
	for key, value := range doc.Config {
		if _, set := d.config[key]; override || !set {
			d.config[key] = value
		}
	}
	d.streams = append(d.streams, doc.Streams...)
	return cmp.Or(mergeObjects(&d.components, doc.Components, override), mergeObjects(&d.spouts, doc.Spouts, override), mergeObjects(&d.bolts, doc.Bolts, override))
}

func mergeObjects(list *[]*object, more []specfile.Value, override bool) error {
	seen := map[string]bool{}
	for _, at := range more {
		o := &object{at: at}
		if err := at.Decode(o); err != nil {
			return err
		}
		switch i := index(*list, o.ID); {
		case o.ID == "" || o.ClassName == "":
			return at.Errorf("in a Flux file, this needs an id and a className")
		case seen[o.ID]:
			return at.Errorf("duplicate id %.80q", o.ID)
		case len(*list) == maxObjects:
			return at.Errorf("this list has more than %d entries, which is the limit", maxObjects)
		case i < 0:
			*list = append(*list, o)
		case override:
			(*list)[i] = o
		}
		seen[o.ID] = true
	}
	return nil
}

func index(list []*object, id string) int {
	return slices.IndexFunc(list, func(o *object) bool { return o.ID == id })
}

const mavenResources = "/src/main/resources"

// classpath lists the folders that a build may have put at the top of the topology's jar, likeliest first.
func (t *translator) classpath() []string {
	roots := []string{t.Dir}
	if project, _, within := strings.Cut(t.Dir+"/", mavenResources+"/"); within {
		roots = append(roots, project+mavenResources, cmp.Or(project, "/"))
	}
	return append(roots, filepath.Join(t.Dir, mavenResources), t.WorkDir, filepath.Join(t.WorkDir, mavenResources))
}

// find returns the file that an include names. Flux takes a path to start in the working directory, and
// a resource in the jar.
func (t *translator) find(name string, resource bool) (string, error) {
	roots := []string{t.WorkDir, t.Dir}
	if resource {
		roots = t.classpath()
	} else if filepath.IsAbs(name) {
		roots = []string{"/"}
	}
	var tried []string
	for _, root := range roots {
		path := filepath.Join(root, name)
		if info, err := t.stat(path); err == nil && info.Mode().IsRegular() {
			return path, nil
		}
		if !slices.Contains(tried, root) {
			tried = append(tried, root)
		}
	}
	return "", fmt.Errorf("there is no file %.200q in %s", name, strings.Join(tried, " or "))
}

func (t *translator) stat(path string) (fs.FileInfo, error) {
	return fs.Stat(t.Files, strings.TrimPrefix(path, "/"))
}

// read returns a file's contents, or enough of them to show that it is too large.
func (t *translator) read(path string) (data []byte, err error) {
	f, err := t.Files.Open(strings.TrimPrefix(path, "/"))
	if err == nil {
		defer f.Close()
		data, err = io.ReadAll(io.LimitReader(f, specfile.MaxSize+1))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, cmp.Or(errors.Unwrap(err), err))
	}
	return data, nil
}
