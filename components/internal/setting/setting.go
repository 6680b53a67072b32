// Package setting checks the settings of components, and words the errors.
package setting

import (
	"fmt"
	"slices"

	"github.com/galestream/gale/topology"
)

// Errorf returns the error for a mistake in the setting with this name.
func Errorf(name, format string, args ...any) error {
	return &topology.SpecError{Path: "with." + name, Message: fmt.Sprintf(format, args...)}
}

// Wrap makes err, unless it is nil, the error of the setting with this name.
func Wrap(name string, err error) error {
	if err == nil {
		return nil
	}
	return Errorf(name, "%v", err)
}

// CheckOrder is for a bolt in which the last write to a key wins. It refuses an input that can send one key to
// two tasks, since an older value could then overwrite a newer. A rebalance can add tasks, so it does so even if there is one task.
func CheckOrder(inputs []topology.Source, key []string) error {
	for i, in := range inputs {
		inKey := !slices.ContainsFunc(in.Fields, func(field string) bool { return !slices.Contains(key, field) })
		switch {
		case in.Grouping == topology.Global, in.Grouping == topology.Direct, in.Grouping == topology.Custom:
		case in.Grouping == topology.ByFields && inKey:
		case len(key) == 0:
			return &topology.SpecError{Path: fmt.Sprintf("inputs[%d].grouping", i), Message: "writes to one key must keep their order, so give the input the grouping global"}
		default:
			return &topology.SpecError{Path: fmt.Sprintf("inputs[%d].grouping", i), Message: fmt.Sprintf(
				"writes to one key must keep their order, so give the input the grouping fields, with some or all of %q, or the grouping global", key)}
		}
	}
	return nil
}

// CheckField refuses a setting that names a field which an input lacks.
func CheckField(inputs []topology.Source, name, field string) error {
	for _, in := range inputs {
		if !slices.Contains(in.Available, field) {
			return Errorf(name, "%s has no field %.100q; its fields are %q", in.From, field, in.Available)
		}
	}
	return nil
}

// Inputs returns what a task's bolt was given in Declare.
func Inputs(task topology.Task) (inputs []topology.Source) {
	spec := task.Spec()
	for _, in := range spec.Component(task.Component()).Inputs {
		from := spec.Component(in.From)
		inputs = append(inputs, topology.Source{Input: in, Available: from.Declared.Streams[from.StreamIndex(in.Stream)].Fields})
	}
	return inputs
}
