package specfile

import (
	"encoding"
	"maps"
	"reflect"
	"slices"

	"github.com/galestream/gale/topology"
)

// Manual describes a type of component. It is read from the struct that its settings are decoded into: About from
// the method of that name, and each setting from its json and doc tags.
type Manual struct {
	Type string `json:"type"`
	// Kind is "spout" or "bolt".
	Kind     string    `json:"kind"`
	About    string    `json:"about"`
	Settings []Setting `json:"settings"`
}

// Setting is one key under `with`. A nested one has a Key such as tls.ca, or routes[].when in a list.
type Setting struct {
	Key  string `json:"key"`
	Type string `json:"type"`
	Doc  string `json:"doc"`
}

// Manuals describes the spouts and then the bolts, by name.
func (c Catalog) Manuals() (all []Manual) {
	for _, name := range slices.Sorted(maps.Keys(c.Spouts)) {
		all = append(all, manualOf(name, "spout", c.Spouts[name]()))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Bolts)) {
		all = append(all, manualOf(name, "bolt", c.Bolts[name]()))
	}
	return all
}

func manualOf(name, kind string, settings any) Manual {
	m := Manual{Type: name, Kind: kind, Settings: settingsOf(reflect.TypeOf(settings).Elem(), "")}
	if described, ok := settings.(interface{ About() string }); ok {
		m.About = described.About()
	}
	return m
}

func settingsOf(t reflect.Type, prefix string) []Setting {
	settings := []Setting{}
	for _, f := range fieldsOf(t) {
		declared := t.FieldByIndex(f.index)
		name, nested, suffix := describeType(declared.Type)
		settings = append(settings, Setting{prefix + f.key, name, declared.Tag.Get("doc")})
		if nested != nil {
			settings = append(settings, settingsOf(nested, prefix+f.key+suffix+".")...)
		}
	}
	return settings
}

var typeNames = map[reflect.Type]string{
	reflect.TypeFor[topology.Secret]():   "secret",
	reflect.TypeFor[topology.Duration](): "duration",
	reflect.TypeFor[topology.Size]():     "size",
	reflect.TypeFor[topology.Path]():     "path",
	reflect.TypeFor[topology.Glob]():     "path or pattern",
}

// describeType names a type for people. If it has keys of its own, it also returns their struct, and how to reach it.
func describeType(t reflect.Type) (name string, nested reflect.Type, suffix string) {
	switch v := reflect.New(t); {
	case typeNames[t] != "":
		return typeNames[t], nil, ""
	case t.Kind() == reflect.String, v.Type().Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return "text", nil, ""
	case v.Elem().CanInt(), v.Elem().CanUint():
		return "integer", nil, ""
	case v.Elem().CanFloat():
		return "number", nil, ""
	}
	switch t.Kind() {
	case reflect.Bool:
		return "boolean", nil, ""
	case reflect.Pointer:
		return describeType(t.Elem())
	case reflect.Struct:
		return "keys", t, ""
	case reflect.Slice:
		name, nested, suffix = describeType(t.Elem())
		return "list of " + name, nested, "[]" + suffix
	case reflect.Map:
		name, nested, suffix = describeType(t.Elem())
		return name + " by name", nested, ".NAME" + suffix
	}
	return "any", nil, ""
}
