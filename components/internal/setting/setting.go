// Package setting checks the settings of components, and words the errors.
package setting

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/galestream/gale/topology"
)

// Errorf returns the error for a mistake in the setting with this name.
func Errorf(name, format string, args ...any) error {
	return &topology.SpecError{Path: "with." + name, Message: fmt.Sprintf(format, args...)}
}

// InputErrorf returns the error for a mistake in one of a bolt's inputs. part is empty, or is like ".grouping".
func InputErrorf(input int, part, format string, args ...any) error {
	return &topology.SpecError{Path: fmt.Sprintf("inputs[%d]%s", input, part), Message: fmt.Sprintf(format, args...)}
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
			return InputErrorf(i, ".grouping", "writes to one key must keep their order, so give the input the grouping global")
		default:
			return InputErrorf(i, ".grouping", "writes to one key must keep their order, so give the input the grouping fields, with some or all of %q, or the grouping global", key)
		}
	}
	return nil
}

// CheckField refuses a setting that names a field which an input lacks.
func CheckField(inputs []topology.Source, name, field string) error {
	for _, in := range inputs {
		if !slices.Contains(in.Available, field) {
			return Errorf(name, "unknown field %.80q; %s emits %q", field, in.From, in.Available)
		}
	}
	return nil
}

// CheckOptionalField is CheckField for a setting that may be left out.
func CheckOptionalField(inputs []topology.Source, name, field string) error {
	if field == "" {
		return nil
	}
	return CheckField(inputs, name, field)
}

// CheckTextField is CheckField for the setting field, which by default is the first. verb is what the bolt does with it.
func CheckTextField(inputs []topology.Source, field, verb string) error {
	for i, in := range inputs {
		if len(in.Available) == 0 {
			return InputErrorf(i, "", "%s emits no field to %s", in.From, verb)
		}
	}
	return CheckOptionalField(inputs, "field", field)
}

// CheckCount refuses a number that is not from 1 to most. It lets 0 through, which stands for the default.
func CheckCount(name string, n, most int) error {
	if n < 0 || n > most {
		return Errorf(name, "%d is out of range; it must be from 1 to %d", n, most)
	}
	return nil
}

// CheckDuration refuses a negative duration.
func CheckDuration(name string, d topology.Duration) error {
	if d < 0 {
		return Errorf(name, "%v is negative", time.Duration(d))
	}
	return nil
}

// CallTimeout returns the timeout of a spout that answers calls. The message timeout is its default and its limit.
func CallTimeout(spec *topology.Spec, timeout topology.Duration) (time.Duration, error) {
	longest := spec.Config.MessageTimeout
	if timeout > longest {
		return 0, topology.Fatal(fmt.Errorf("its timeout of %v is longer than the message timeout of %v; raise config.message_timeout", time.Duration(timeout), time.Duration(longest)))
	}
	return time.Duration(cmp.Or(timeout, longest)), nil
}
