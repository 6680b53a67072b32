package specfile

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/galestream/gale/topology"
)

// lineError is an error with its line in the file.
type lineError struct {
	line int
	err  error
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.err) }
func (e *lineError) Unwrap() error { return e.err }

// LineOf returns the line of the spec that an error from Parse or Locate is about, or 0 if it has none.
func LineOf(err error) int {
	if located, ok := errors.AsType[*lineError](err); ok {
		return located.line
	}
	return 0
}

func lineErrorf(line int, format string, args ...any) error {
	return &lineError{line, fmt.Errorf(format, args...)}
}

func specErrorf(path, format string, args ...any) error {
	return &topology.SpecError{Path: cmp.Or(path, "spec"), Message: fmt.Sprintf(format, args...)}
}

func errorAt(node *yaml.Node, path, format string, args ...any) error {
	return &lineError{node.Line, specErrorf(path, format, args...)}
}

// keyPath extends a path by a key, cut short and quoted where it would not print well.
func keyPath(path, key string) string {
	if quoted := fmt.Sprintf("%.80q", key); key == "" || quoted[1:len(quoted)-1] != key {
		key = quoted
	}
	if path == "" {
		return key
	}
	return path + "." + key
}

func itemPath(path string, i int) string { return path + "[" + strconv.Itoa(i) + "]" }

// components yields each component of a spec with its path.
func components(spec *topology.Spec) iter.Seq2[string, *topology.Component] {
	return func(yield func(string, *topology.Component) bool) {
		for i := range spec.Spouts {
			if !yield(itemPath("spouts", i), &spec.Spouts[i]) {
				return
			}
		}
		for i := range spec.Bolts {
			if !yield(itemPath("bolts", i), &spec.Bolts[i]) {
				return
			}
		}
	}
}

// find follows a path such as "bolts[1].id". It returns the value there, or nil, and the line of the
// last step that exists.
func find(root *yaml.Node, path string) (node *yaml.Node, line int) {
	node, line = root, root.Line
	for step := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' || r == '[' || r == ']' }) {
		var next, label *yaml.Node
		switch node.Kind {
		case yaml.SequenceNode:
			if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(node.Content) {
				next, label = node.Content[i], node.Content[i]
			}
		case yaml.MappingNode:
			pairs, _ := pairsOf(node, "") // Parse has refused every mapping that this fails on
			for _, p := range pairs {
				if p.key.Value == step {
					next, label = p.value, p.key
				}
			}
		}
		if next == nil {
			return nil, line
		}
		node, line = dealias(next), label.Line
	}
	return node, line
}

// has reports whether there is a value at path.
func has(root *yaml.Node, path string) bool {
	node, _ := find(root, path)
	return node != nil && !isNull(node)
}
