package flux

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
)

// settings are those of the component type shell.
type settings struct {
	Command []string `json:"command"`
	// Fields is nil for a component that has no default stream.
	Fields  []string                   `json:"fields,omitzero"`
	Streams map[string][]string        `json:"streams,omitempty"`
	Env     map[string]string          `json:"env,omitempty"`
	Conf    map[string]json.RawMessage `json:"conf,omitempty"`
	Tick    topology.Duration          `json:"tick,omitempty"`
	Timeout topology.Duration          `json:"timeout,omitempty"`
}

// wrapper is a FluxShellSpout or FluxShellBolt while it is being made.
type wrapper struct {
	settings
	// config is what applies to it alone.
	config config
}

// component translates a shell spout or bolt, which is to be at a path in the spec.
func (t *translator) component(o *object, path string, spout bool) (c topology.Component, err error) {
	t.origins[path], t.origins[path+".parallelism"] = o.at, o.Parallelism
	w := &wrapper{settings{Streams: map[string][]string{}, Env: map[string]string{}, Conf: map[string]json.RawMessage{}}, config{}}
	if err := t.construct(w, o); err != nil {
		return c, err
	}
	maps.Copy(w.config, o.Config)
	t.warnOfUnusedKeys(w.config, componentKeys)
	all := maps.Clone(t.config)
	maps.Copy(all, w.config)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		w.Conf[key], err = all.forScripts(key)
		if err != nil {
			return c, err
		}
	}

	var r reader
	w.Timeout = r.seconds(all[keyChildTimeout])
	if spout {
		t.limitPending(&r, all[keyMaxPending])
	} else {
		w.Tick = r.seconds(all[keyTick])
	}
	var shared map[string]string
	if err := all[keyEnvironment].Decode(&shared); err != nil {
		return c, err
	} else if shared != nil {
		maps.Copy(shared, w.Env)
		w.Env = shared
	}
	c = sized(&r, o, all)
	c.With, err = json.Marshal(w.settings)
	if err != nil {
		return c, err
	}
	return c, cmp.Or(r.err, t.countExpansion(o.at, len(c.With)))
}

// sized returns a component with its executors, tasks and requests.
func sized(r *reader, o *object, all config) topology.Component {
	// In Flux, -1 leaves these to the config.
	own := func(v specfile.Value, key string) specfile.Value {
		if v.Absent() || v.Bare() == "-1" {
			return all[key]
		}
		return v
	}
	executors := r.integer(o.Parallelism, 1)
	tasks := cmp.Or(r.integer(own(o.NumTasks, keyTasks), 0), executors)
	tasks = min(tasks, cmp.Or(r.integer(all[keyMaxParallelism], 0), tasks))
	c := topology.Component{ID: o.ID, Type: "shell", Parallelism: min(executors, tasks)}
	if tasks > c.Parallelism {
		c.Tasks = tasks
	}
	megabytes := r.number(own(o.OnHeapMemoryLoad, keyOnHeap)) + r.number(own(o.OffHeapMemoryLoad, keyOffHeap))
	c.Requests = topology.Resources{CPU: r.number(own(o.CPULoad, keyCPU)) / 100, Memory: topology.Size(megabytes * (1 << 20))}
	return c
}

// construct does what the wrapper's constructor, setters and config methods would.
func (t *translator) construct(w *wrapper, o *object) error {
	if !o.Factory.Absent() {
		return o.Factory.Errorf("%s has no factory method; give constructorArgs", shortName(o.ClassName))
	}
	args := o.ConstructorArgs
	if len(args) != 1 && len(args) != 2 {
		return o.at.Errorf("constructorArgs must be the command and, if it emits, its fields, as in [[python3, split.py], [word]]")
	}
	if err := t.argument(args[0], &w.Command); err != nil {
		return err
	}
	if len(args) == 2 {
		if err := t.declare(w, topology.DefaultStream, args[1]); err != nil {
			return err
		}
	}
	calls, err := o.calls()
	for _, c := range calls {
		err = cmp.Or(err, t.invoke(w, c))
	}
	return err
}

func (t *translator) declare(w *wrapper, stream string, fields specfile.Value) error {
	var names []string
	if err := t.argument(fields, &names); err != nil {
		return err
	}
	names = append([]string{}, names...)
	if stream == topology.DefaultStream {
		w.Fields = names
	} else {
		w.Streams[stream] = names
	}
	return nil
}

// methods gives the parameters of each of the wrappers' methods.
var methods = map[string][]string{
	"setDefaultStream": {"FIELDS"}, "setNamedStream": {"NAME", "FIELDS"}, "addComponentConfig": {"KEY", "VALUE"},
	"setEnv": {"VARIABLES"}, "changeChildCWD": {"BOOLEAN"},
}

func (t *translator) invoke(w *wrapper, c call) (err error) {
	params, known := methods[c.Name]
	if !known {
		return c.at.Errorf("a shell component has no method %.80q; it has %s", c.Name, strings.Join(slices.Sorted(maps.Keys(methods)), ", "))
	} else if len(c.Args) != len(params) {
		return c.at.Errorf("%s takes the args [%s]", c.Name, strings.Join(params, ", "))
	}
	var name string
	if len(params) == 2 {
		if err := t.argument(c.Args[0], &name); err != nil {
			return err
		}
	}
	switch last := c.Args[len(params)-1]; c.Name {
	case "setDefaultStream":
		return t.declare(w, topology.DefaultStream, last)
	case "setNamedStream":
		return t.declare(w, name, last)
	case "addComponentConfig":
		w.config[name], err = t.resolve(last)
		return err
	case "setEnv":
		return t.argument(last, &w.Env)
	default:
		var r reader
		if !r.boolean(last, true) && r.err == nil {
			t.Warn(c.at.Errorf("this has no effect: a script always runs in the resource folder"))
		}
		return r.err
	}
}
