package specfile

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/internal/placeholder"
)

// Accept is Load for a spec that a user has just given. It reads each scalar as its setting's type requires, so that
// NULL in a list of text is that word, and it refuses a placeholder in a setting that does not expand it. It updates
// f.Spec. An error is a *topology.SpecError, with its line.
func (c Catalog) Accept(f *File) (*topology.Topology, error) {
	if err := c.settle(f, func(path string, _ placeholder.Kind) string { return path }); err != nil {
		return nil, err
	}
	t, err := c.Load(f.Spec)
	return t, f.Locate(err)
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// ResolvePaths makes every relative Path and Glob setting absolute, taking it to start in dir. It first checks the
// settings as Accept does, and Accept then finds no fault with the name of dir. An error is a *topology.SpecError,
// with its line.
func (c Catalog) ResolvePaths(f *File, dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	return c.settle(f, func(path string, kind placeholder.Kind) string {
		if filepath.IsAbs(path) {
			return path
		}
		resolved := filepath.Join(dir, path)
		// A pattern that names an existing file is taken literally, so it must not be escaped.
		if _, err := os.Lstat(resolved); kind == placeholder.Glob && err != nil {
			return filepath.Join(globEscaper.Replace(dir), path)
		}
		return resolved
	})
}

// settle checks each component's settings as the user wrote them, and rewrites its With so that Load reads them the
// same way, with each path as resolve gives it.
func (c Catalog) settle(f *File, resolve func(path string, kind placeholder.Kind) string) error {
	for path, component := range components(f.Spec) {
		if err := c.settleComponent(f, path, component, resolve); err != nil {
			return f.Locate(err)
		}
	}
	return nil
}

func (c Catalog) settleComponent(f *File, path string, component *topology.Component, resolve func(string, placeholder.Kind) string) error {
	with, err := f.written(path, component)
	if err != nil {
		return err
	}
	var literal []string
	settings, err := c.configure(path, component.Type, with, decoder{
		onFreeForm: respell,
		onLiteral:  func(at string) { literal = append(literal, strings.TrimPrefix(at, path+".with.")) },
		onPath: func(node *yaml.Node, kind placeholder.Kind, isLiteral bool) error {
			if err := checkPath(node.Value); err != nil && !isLiteral {
				return err
			}
			node.Tag, node.Value = tagString, resolve(node.Value, kind)
			if !isLiteral && (placeholder.Holds(kind, node.Value) || checkPath(node.Value) != nil) {
				markLiteral(node)
			}
			return nil
		},
	})
	if err != nil || with == nil {
		return err
	}
	if found := placeholder.Find(settings, literal, ""); found != nil {
		return specErrorf(path+".with."+found.Key, "%s. %s", found.Problem, ifLiteral)
	}
	component.With, err = toJSON(with, path+".with")
	return err
}

// written returns a tree of a component's settings that may be edited, or nil if it has none. The file's own tree has
// spellings that JSON lacks, and is used unless the settings have been changed since they were parsed.
func (f *File) written(path string, component *topology.Component) (*yaml.Node, error) {
	if f.root != nil {
		if node, _ := find(f.root, path+".with"); node != nil {
			if parsed, err := toJSON(node, path); err == nil && bytes.Equal(parsed, component.With) {
				return expanded(node), nil
			}
		}
	}
	return stored(path, component)
}

// expanded returns a copy of a tree that has no aliases, and shares no node.
func expanded(node *yaml.Node) *yaml.Node {
	clone := *dealias(node)
	clone.Content = nil
	for _, child := range dealias(node).Content {
		clone.Content = append(clone.Content, expanded(child))
	}
	return &clone
}

// windowsPath has a drive, or a backslash that escapes no wildcard.
var windowsPath = regexp.MustCompile(`^[A-Za-z]:[\\/]|(?:^|[^\\])\\[\pL\d]`)

// checkPath refuses a path that would name a file, but not the one that was meant.
func checkPath(path string) error {
	switch {
	case windowsPath.MatchString(path):
		return fmt.Errorf("%#.200q is a Windows path; write it with / between folders, and with no drive. %s", path, ifLiteral)
	case strings.ContainsAny(path, "\r\n\t"):
		return fmt.Errorf("%.200q has a line break or a tab; write the path on one line, in single quotes. %s", path, ifLiteral)
	}
	return nil
}
