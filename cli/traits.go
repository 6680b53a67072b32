package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/galestream/gale/fsm"
	"github.com/urfave/cli/v2"
)

const maxLabels = 64

var labelPattern = regexp.MustCompile(`^([\w./-]{1,63})=([\w./-]{1,63})$`)

// traitsOf reads what a node is to tell the schedulers.
func traitsOf(c *cli.Context) (traits fsm.Traits, err error) {
	traits.Labels = map[string]string{}
	for _, pair := range strings.FieldsFunc(strings.Join(c.StringSlice("labels"), ","), func(r rune) bool { return r == ',' || r == ' ' }) {
		m := labelPattern.FindStringSubmatch(pair)
		switch {
		case m == nil:
			return traits, fmt.Errorf("--labels: %.80q should be like zone=east, with up to 63 letters, digits and ._/- on each side", pair)
		case traits.Labels[m[1]] != "":
			return traits, fmt.Errorf("--labels has %s twice", m[1])
		case len(traits.Labels) == maxLabels:
			return traits, fmt.Errorf("--labels: the limit is %d", maxLabels)
		}
		traits.Labels[m[1]] = m[2]
	}
	capacity := &traits.Capacity
	capacity.CPU = c.Float64("cpu")
	if sane := capacity.CPU >= 0.001 && capacity.CPU <= 1e6; c.IsSet("cpu") && !sane {
		return traits, errors.New("--cpu must be a number of cores above 0")
	}
	if c.IsSet("memory") && (capacity.Memory.UnmarshalText([]byte(c.String("memory"))) != nil || capacity.Memory < 1<<20 || capacity.Memory > 1<<50) {
		return traits, fmt.Errorf("--memory %q should be a size with its unit, such as 16GiB", c.String("memory"))
	}
	return traits, nil
}
