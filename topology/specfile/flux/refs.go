package flux

import (
	"strings"

	"github.com/galestream/gale/topology/specfile"
)

// call is a config method, or the setter that a property stands for.
type call struct {
	Name string           `json:"name"`
	Args []specfile.Value `json:"args"`
	at   specfile.Value
}

// calls lists what Flux would call on an object, in order.
func (o *object) calls() (calls []call, err error) {
	for _, at := range o.Properties {
		var p struct {
			Name    string         `json:"name"`
			Value   specfile.Value `json:"value"`
			Ref     specfile.Value `json:"ref"`
			Reflist specfile.Value `json:"reflist"`
		}
		if err := at.Decode(&p); err != nil {
			return nil, err
		}
		switch {
		case p.Name == "":
			return nil, at.Errorf("a property needs a name")
		case !p.Ref.Absent():
			p.Value = at.Mapping([]specfile.Value{at.Text("ref"), p.Ref})
		case !p.Reflist.Absent():
			p.Value = at.Mapping([]specfile.Value{at.Text("reflist"), p.Reflist})
		case p.Value.Absent():
			return nil, at.Errorf("a property needs a value, a ref or a reflist")
		}
		calls = append(calls, call{"set" + strings.ToUpper(p.Name[:1]) + p.Name[1:], []specfile.Value{p.Value}, at})
	}
	for _, at := range o.ConfigMethods {
		c := call{at: at}
		if err := at.Decode(&c); err != nil {
			return nil, err
		}
		calls = append(calls, c)
	}
	return calls, nil
}

// argument decodes an argument, or what it refers to.
func (t *translator) argument(v specfile.Value, into any) error {
	v, err := t.resolve(v)
	if err != nil {
		return err
	}
	return v.Decode(into)
}

// resolve replaces {ref: id} with that component's value, and {reflist: [ids]} with a list of them.
func (t *translator) resolve(v specfile.Value) (specfile.Value, error) {
	data, err := jsonOf(v)
	if err != nil {
		return v, err
	}
	if err := t.countExpansion(v, len(data)); err != nil {
		return v, err
	}
	var keys map[string]specfile.Value
	switch isMapping := v.Decode(&keys) == nil; {
	case isMapping && len(keys) == 1 && !keys["ref"].Absent():
		return t.resolveRef(keys["ref"])
	case isMapping && len(keys) == 1 && !keys["reflist"].Absent():
		var items []specfile.Value
		if err := keys["reflist"].Decode(&items); err != nil {
			return v, err
		}
		for i, id := range items {
			items[i], err = t.resolveRef(id)
			if err != nil {
				return v, err
			}
		}
		return v.List(items), nil
	}
	return v, nil
}

// resolveRef returns the value of a component that is plain data: text, a list or a map.
func (t *translator) resolveRef(ref specfile.Value) (v specfile.Value, err error) {
	var id string
	if err := ref.Decode(&id); err != nil {
		return v, err
	}
	i := index(t.components, id)
	if i < 0 {
		return v, ref.Errorf("there is no %.80q under components", id)
	}
	o := t.components[i]
	if o.resolving {
		return v, ref.Errorf("%.80q refers to itself", id)
	}
	o.resolving = true
	defer func() { o.resolving = false }()
	calls, err := o.calls()
	if err != nil {
		return v, err
	}
	switch args := o.ConstructorArgs; {
	case !o.Factory.Absent():
	case (o.ClassName == "java.lang.String" || o.ClassName == "org.apache.storm.tuple.Fields") && len(args) == 1 && len(calls) == 0:
		return t.resolve(args[0])
	case o.ClassName == "java.util.ArrayList" && len(args) == 0:
		items, err := t.collectArgs(calls, "add", 1)
		return o.at.List(items), err
	case o.ClassName == "java.util.HashMap" && len(args) == 0:
		pairs, err := t.collectArgs(calls, "put", 2)
		return o.at.Mapping(pairs), err
	}
	return v, javaError(o.at, "a `shell` component can refer only to a String or Fields with one argument, or to an ArrayList or HashMap that add or put fills")
}

// collectArgs returns the arguments of the calls that fill a collection, in order.
func (t *translator) collectArgs(calls []call, method string, params int) (all []specfile.Value, err error) {
	for _, c := range calls {
		if c.Name != method || len(c.Args) != params {
			return nil, c.at.Errorf("the only method here is %s, and the length of its args must be %d", method, params)
		}
		for _, arg := range c.Args {
			arg, err = t.resolve(arg)
			if err != nil {
				return nil, err
			}
			all = append(all, arg)
		}
	}
	return all, nil
}
