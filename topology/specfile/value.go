package specfile

import (
	"encoding/json"
	"fmt"
	"reflect"

	"go.yaml.in/yaml/v3"

	"github.com/galestream/gale/topology"
)

// Value is a part of a document that has yet to be decoded, and knows its file and line. It lets another format
// be read as strictly as a spec, and be translated into one. The zero Value is an absent one.
type Value struct {
	node       *yaml.Node
	file, path string
}

// Read parses a document in YAML or JSON, within the limits of a spec. Errors begin with file, unless it is "".
func Read(file string, data []byte) (Value, error) {
	v := Value{file: file}
	text, err := Text(data)
	if err == nil {
		v.node, err = readTree(text)
	}
	return v, v.inFile(err)
}

// Decode fills what into points to, by its json tags. It leaves the parts of type Value for later.
func (v Value) Decode(into any) error {
	if v.Absent() {
		return nil
	}
	return v.inFile(decoder{file: v.file}.decode(v.node, reflect.ValueOf(into).Elem(), v.path))
}

// JSON returns a value that has no fixed type as JSON.
func (v Value) JSON() (json.RawMessage, error) {
	if v.Absent() {
		return json.RawMessage("null"), nil
	}
	node := expanded(v.node)
	respell(node)
	data, err := toJSON(node, v.path)
	return data, v.inFile(err)
}

// Absent reports whether the value is missing or null.
func (v Value) Absent() bool { return v.node == nil || isNull(v.node) }

// Bare returns the text of a scalar that has no quotes, and otherwise "".
func (v Value) Bare() string {
	if v.Absent() || v.node.Kind != yaml.ScalarNode || v.node.Style != 0 {
		return ""
	}
	return v.node.Value
}

// Errorf returns an error with the value's file, line and path. The value must not be the zero Value.
func (v Value) Errorf(format string, args ...any) error {
	return v.inFile(errorAt(v.node, v.path, format, args...))
}

func (v Value) inFile(err error) error {
	if err == nil || v.file == "" {
		return err
	}
	return fmt.Errorf("%s: %w", v.file, err)
}

// Translated returns the File of a spec that was made from another format. origins maps paths in the spec to the values
// that they came from. For an error at a path, Locate uses the longest prefix of it that origins has.
func Translated(spec *topology.Spec, origins map[string]Value) *File {
	return &File{Spec: spec, origins: origins}
}

func (f *File) origin(path string) Value {
	for end := len(path); end > 0; end-- {
		if v := f.origins[path[:end]]; v.node != nil && (end == len(path) || path[end] == '.' || path[end] == '[') {
			return v
		}
	}
	return Value{}
}

// Text makes a value that has v's file and line.
func (v Value) Text(text string) Value {
	v.node = &yaml.Node{Kind: yaml.ScalarNode, Tag: tagString, Style: yaml.DoubleQuotedStyle, Value: text, Line: v.node.Line}
	return v
}

// List makes a list that has v's file and line.
func (v Value) List(items []Value) Value { return v.collection(yaml.SequenceNode, items) }

// Mapping makes a mapping that has v's file and line, from keys and values in turn.
func (v Value) Mapping(pairs []Value) Value { return v.collection(yaml.MappingNode, pairs) }

func (v Value) collection(kind yaml.Kind, parts []Value) Value {
	v.node = &yaml.Node{Kind: kind, Line: v.node.Line}
	for _, part := range parts {
		v.node.Content = append(v.node.Content, part.node)
	}
	return v
}
