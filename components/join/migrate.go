package join

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/galestream/gale/topology"
)

// migrate converts the first stored format. That has a table of whole tuples for each side, under names of the form
// PANE:NUMBER, a table of their counts, and timers, which the panes convert.
func (j *joiner) migrate(task topology.Task) {
	topology.DropState(task, j.intake.StateName("panes"))
	for which, name := range []string{"left", "right"} {
		unpacker := topology.NewUnpacker(j.inputs[which].Available)
		topology.MigrateTable(task, j.intake.StateName(name), func(key topology.Tuple, entry, packed string) error {
			text, _, _ := strings.Cut(entry, ":")
			at, err := strconv.ParseInt(text, 10, 64)
			if err != nil {
				return fmt.Errorf("the row %q names no pane", entry)
			}
			row, err := unpacker.Unpack([]byte(packed))
			if err != nil {
				return err
			}
			j.store(key, row, which, at, j.sides[1-which].rows.Len(key, at) > 0)
			return nil
		})
	}
}
