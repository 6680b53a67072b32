// Package specfile reads a topology's spec from YAML or JSON, and joins it to the ready-made components
// that it names. Reading is strict, and every error gives its cause and its line.
package specfile

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/galestream/gale/topology"
)

// MaxSize is the size in bytes of the largest spec.
const MaxSize = 1 << 20

// ErrTooLarge is returned for a spec of more than MaxSize bytes.
var ErrTooLarge = fmt.Errorf("the spec is too large; the limit is %d bytes", MaxSize)

// File is a spec as it was written, not yet validated.
type File struct {
	// Spec is never nil. With a Program it holds at most a name and resources.
	Spec *topology.Spec
	// Program is the SHA-256, in lower-case hex, of an uploaded program that describes the topology.
	Program string
	// Args are the program's arguments.
	Args []string

	// A File has one of these: the tree that it was parsed from, or what Translated was given.
	root    *yaml.Node
	origins map[string]Value
}

// document has the keys of a file's top level.
type document struct {
	topology.Spec
	programKeys
}

type programKeys struct {
	Program string   `json:"program,omitempty"`
	Args    []string `json:"args,omitempty"`
}

// Parse reads a spec in YAML or JSON. It checks keys and types, and leaves their meaning to
// Catalog.Accept. An error that has a path wraps a *topology.SpecError.
func Parse(data []byte) (*File, error) {
	text, err := Text(data)
	if err != nil {
		return nil, err
	}
	root, err := readTree(text)
	if err != nil {
		return nil, err
	}
	if err := sourceOf(text).refuseTypos(root); err != nil {
		return nil, err
	}
	var doc document
	if err := (decoder{}).decode(root, reflect.ValueOf(&doc).Elem(), ""); err != nil {
		return nil, err
	}
	f := &File{Spec: &doc.Spec, Program: strings.ToLower(doc.Program), Args: doc.Args, root: root}
	if has(f.root, "program") {
		err = f.checkProgram()
	} else {
		err = f.applyDefaults()
	}
	if err != nil {
		return nil, f.Locate(err)
	}
	return f, nil
}

func (f *File) checkProgram() error {
	if sum, err := hex.DecodeString(f.Program); err != nil || len(sum) != sha256.Size {
		return specErrorf("program", "%.80q is not a SHA-256; give the 64 hex digits that uploading the program returned", f.Program)
	}
	for _, field := range fieldsOf(reflect.TypeFor[topology.Spec]()) {
		if field.key != "name" && field.key != "resources" && has(f.root, field.key) {
			return specErrorf(field.key, "a program describes its own topology, so this key cannot go with `program`; remove one of them")
		}
	}
	if err := topology.CheckName(f.Spec.Name); err != nil && f.Spec.Name != "" {
		return specErrorf("name", "%v", err)
	}
	return nil
}

// applyDefaults fills in the numbers that are absent, and refuses a 0 that was written. A Spec cannot tell the two
// apart.
func (f *File) applyDefaults() error {
	if has(f.root, "args") {
		return specErrorf("args", "arguments are for a program, and this spec has no `program`")
	}
	s := f.Spec
	err := cmp.Or(
		refuseZero(f.root, "", "workers", s.Workers == 0),
		refuseZero(f.root, "", "config.message_timeout", s.Config.MessageTimeout == 0),
		refuseZero(f.root, "", "config.state_memory", s.Config.StateMemory == 0),
		refuseZero(f.root, "", "config.max_attempts", s.Config.MaxAttempts == 0),
	)
	s.Workers = cmp.Or(s.Workers, 1)
	return cmp.Or(err, f.applyComponentDefaults("spouts", s.Spouts), f.applyComponentDefaults("bolts", s.Bolts))
}

func (f *File) applyComponentDefaults(key string, list []topology.Component) error {
	nodes, _ := find(f.root, key)
	for i := range list {
		c, node, prefix := &list[i], dealias(nodes.Content[i]), itemPath(key, i)+"."
		if err := cmp.Or(refuseZero(node, prefix, "parallelism", c.Parallelism == 0), refuseZero(node, prefix, "tasks", c.Tasks == 0)); err != nil {
			return err
		}
		c.Parallelism = cmp.Or(c.Parallelism, 1)
	}
	return nil
}

func refuseZero(node *yaml.Node, prefix, path string, zero bool) error {
	if zero && has(node, path) {
		return specErrorf(prefix+path, "0 is out of range; give more than 0, or leave the key out for its default")
	}
	return nil
}

// Locate adds the line to an error that is, or wraps, a *topology.SpecError about this file. If the
// key in question is absent, that is the line of what should hold it. Other errors are returned as they are.
func (f *File) Locate(err error) error {
	var specErr *topology.SpecError
	if !errors.As(err, &specErr) || errors.As(err, new(*lineError)) {
		return err
	}
	if origin := f.origin(specErr.Path); origin.node != nil {
		return origin.Errorf("%s", specErr.Message)
	} else if f.root == nil {
		return err
	}
	_, line := find(f.root, specErr.Path)
	return &lineError{line, err}
}

// Marshal returns JSON from which Parse makes an equal File.
func (f *File) Marshal() ([]byte, error) {
	var doc any = struct {
		Name      string `json:"name,omitempty"`
		Resources string `json:"resources,omitempty"`
		programKeys
	}{f.Spec.Name, f.Spec.Resources, programKeys{f.Program, f.Args}}
	if f.Program == "" {
		spec := f.Spec.Clone()
		for c := range spec.Components() {
			c.Declared = topology.Declaration{}
		}
		doc = spec
	}
	data, err := marshal(doc)
	if len(data) > MaxSize {
		return nil, ErrTooLarge
	}
	return data, err
}

// marshal is json.Marshal without HTML escapes.
func marshal(v any) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n")), nil
}
