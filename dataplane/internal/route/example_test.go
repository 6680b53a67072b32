package route_test

import (
	"fmt"

	"github.com/galestream/gale/dataplane/internal/route"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

// The fields grouping sends equal keys to one task, whatever the other values are.
func ExamplePicker() {
	byWord := topology.Input{Grouping: topology.ByFields, Fields: []string{"word"}}
	picker := route.New(byWord, []string{"word", "line"}, 4, 1)
	for line, word := range []string{"wind", "rain", "wind"} {
		values := wire.AppendInt(wire.AppendString(nil, word), int64(line))
		fmt.Println(word, "goes to task", picker.Pick(values))
	}
	// Output:
	// wind goes to task 3
	// rain goes to task 2
	// wind goes to task 3
}
