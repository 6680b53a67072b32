package specfile

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/internal/placeholder"
)

const aMapping = "keys and values"

// decoder fills Go values from a tree, by their json tags.
type decoder struct {
	// onPath, if set, sees each topology.Path and topology.Glob that is not empty, and may edit its node.
	onPath func(node *yaml.Node, kind placeholder.Kind, literal bool) error
	// onFreeForm, if set, sees each value that has no fixed type before it is decoded, and may edit it.
	onFreeForm func(node *yaml.Node)
	// literals allows {literal: TEXT} for any text. onLiteral, if set, is given the path of each.
	literals  bool
	onLiteral func(path string)
	// onSecret, if set, is called for each topology.Secret that is given as text.
	onSecret func()
	// file is given to each Value.
	file string
}

func (d decoder) decode(node *yaml.Node, v reflect.Value, path string) error {
	node = dealias(node)
	literal := d.literals && literalOf(node) != nil && (v.Kind() == reflect.String || v.Type() == reflect.TypeFor[topology.Secret]())
	if literal {
		node = literalOf(node)
		if d.onLiteral != nil {
			d.onLiteral(path)
		}
	}
	switch target := v.Addr().Interface().(type) {
	case *Value:
		*target = Value{node, d.file, path}
		return nil
	case *json.RawMessage:
		var err error
		*target, err = toJSON(node, path)
		return err
	case *topology.Secret:
		return d.decodeSecret(node, target, path)
	case encoding.TextUnmarshaler:
		text, err := textOf(node, path)
		if err != nil {
			return err
		}
		if err := target.UnmarshalText([]byte(text)); err != nil {
			return errorAt(node, path, "%.300s", err)
		}
		return nil
	case *topology.Path:
		return d.decodePath(node, v, path, placeholder.Path, literal)
	case *topology.Glob:
		return d.decodePath(node, v, path, placeholder.Glob, literal)
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return d.decode(node, v.Elem(), path)
	case reflect.Struct:
		return d.decodeStruct(node, v, path)
	case reflect.Map:
		return d.decodeMap(node, v, path)
	case reflect.Slice:
		return d.decodeSlice(node, v, path)
	case reflect.Interface:
		if d.onFreeForm != nil {
			d.onFreeForm(node)
		}
	}
	return decodeScalar(node, v, path)
}

func (d decoder) decodePath(node *yaml.Node, v reflect.Value, path string, kind placeholder.Kind, literal bool) error {
	if err := decodeScalar(node, v, path); err != nil || d.onPath == nil || node.Value == "" {
		return err
	}
	if err := d.onPath(node, kind, literal); err != nil {
		return errorAt(node, path, "%v", err)
	}
	return nil
}

// decodeSecret never quotes the value in an error, since that may be the secret.
func (d decoder) decodeSecret(node *yaml.Node, secret *topology.Secret, path string) error {
	if node.Kind == yaml.ScalarNode {
		secret.Text = node.Value
		if d.onSecret != nil {
			d.onSecret()
		}
		return nil
	}
	if d.decodeStruct(node, reflect.ValueOf(secret).Elem(), path) != nil || secret.IsZero() {
		return errorAt(node, path, "expected {env: NAME}, {file: PATH} or the text itself, in quotes")
	}
	if err := secret.Check(); err != nil {
		return errorAt(node, path, "%v", err)
	}
	return nil
}

// decodeStruct treats a key with no value as absent.
func (d decoder) decodeStruct(node *yaml.Node, v reflect.Value, path string) error {
	if node.Kind != yaml.MappingNode {
		return wrongType(node, path, aMapping)
	}
	pairs, err := pairsOf(node, path)
	if err != nil {
		return err
	}
	fields := fieldsOf(v.Type())
	for _, p := range pairs {
		place := keyPath(path, p.key.Value)
		i := slices.IndexFunc(fields, func(f field) bool { return f.key == p.key.Value })
		// What follows the colon may be a secret.
		if name, _, noSpace := strings.Cut(p.key.Value, ":"); i < 0 && noSpace {
			return errorAt(p.key, path, "the colon after %.80q needs a space after it", name)
		} else if i < 0 && node.Style&yaml.FlowStyle != 0 && isEmpty(p.value) {
			return errorAt(p.key, place, "unknown key; %s. If it belongs to the text before the comma, put that text in quotes", validKeys(fields))
		} else if i < 0 {
			return errorAt(p.key, place, "unknown key; %s", validKeys(fields))
		}
		into := v.FieldByIndex(fields[i].index)
		if isNull(p.value) && p.value.Value == "NULL" && into.Type() == reflect.TypeFor[[]string]() {
			return errorAt(p.value, place, "expected a list, as in [NULL]")
		} else if isNull(p.value) {
			continue
		}
		if err := d.decode(p.value, into, place); err != nil {
			return err
		}
	}
	return nil
}

func (d decoder) decodeMap(node *yaml.Node, v reflect.Value, path string) error {
	if node.Kind != yaml.MappingNode {
		return wrongCollection(node, path, aMapping, v.Type())
	}
	pairs, err := pairsOf(node, path)
	if err != nil || len(pairs) == 0 {
		return err
	}
	v.Set(reflect.MakeMap(v.Type()))
	for _, p := range pairs {
		// The key is not named, since it may have run together with its secret.
		if isNull(p.value) && v.Type().Elem() == reflect.TypeFor[topology.Secret]() {
			return errorAt(p.key, path, "a name has no value; write NAME: VALUE, with a space after the colon")
		}
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		place := keyPath(path, p.key.Value)
		if err := cmp.Or(d.decode(p.key, key, place), d.decode(p.value, value, place)); err != nil {
			return err
		}
		v.SetMapIndex(key, value)
	}
	return nil
}

func (d decoder) decodeSlice(node *yaml.Node, v reflect.Value, path string) error {
	if node.Kind != yaml.SequenceNode {
		return wrongCollection(node, path, "a list, as in [a, b]", v.Type())
	}
	v.SetZero()
	for i, item := range node.Content {
		v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
		// A list of text has no use for a null, so null, NULL and ~ are those words.
		if isNull(item) && !isEmpty(item) && v.Type().Elem().Kind() == reflect.String {
			item.Tag = tagString
		}
		if err := d.decode(item, v.Index(i), itemPath(path, i)); err != nil {
			return err
		}
	}
	return nil
}

type field struct {
	key   string
	index []int
}

// fieldsOf lists the fields that a file may set, those of embedded structs included.
func fieldsOf(t reflect.Type) []field {
	var fields []field
	for i := range t.NumField() {
		f := t.Field(i)
		key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case f.Anonymous && key == "" && f.Type.Kind() == reflect.Struct:
			for _, inner := range fieldsOf(f.Type) {
				fields = append(fields, field{inner.key, append([]int{i}, inner.index...)})
			}
		case f.IsExported() && key != "-" && f.Type != reflect.TypeFor[topology.Declaration]() && f.Type != reflect.TypeFor[topology.Sealed]():
			fields = append(fields, field{cmp.Or(key, f.Name), f.Index})
		}
	}
	return fields
}

func validKeys(fields []field) string {
	if len(fields) == 0 {
		return "there are no settings here"
	}
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.key
	}
	return "the keys here are " + strings.Join(keys, ", ")
}

// wrongCollection is wrongType for a list or a map. If that is to hold secrets, the error does not quote the value.
func wrongCollection(node *yaml.Node, path, want string, t reflect.Type) error {
	if t.Elem() == reflect.TypeFor[topology.Secret]() {
		return errorAt(node, path, "expected %s", want)
	}
	return wrongType(node, path, want)
}

func wrongType(node *yaml.Node, path, want string) error {
	return errorAt(node, path, "expected %s, but found %s", want, describe(node))
}

func describe(node *yaml.Node) string {
	switch {
	case node.Kind == yaml.MappingNode:
		return aMapping
	case node.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(node):
		return "no value"
	case node.ShortTag() == tagString:
		return fmt.Sprintf("the text %.80q", node.Value)
	case node.Style&yaml.TaggedStyle != 0:
		return fmt.Sprintf("a value with the tag %.80q", node.Tag)
	}
	return fmt.Sprintf("%.80s", node.Value)
}
