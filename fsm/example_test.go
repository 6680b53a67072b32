package fsm_test

import (
	"fmt"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
)

// A command makes a new version of the state, and leaves the old one as it was.
func ExampleState_Apply() {
	spec := &topology.Spec{Name: "words", Workers: 1, Spouts: []topology.Component{{ID: "in", Parallelism: 1}}}
	job := &fsm.Job{ID: fsm.ID("words", "1"), Owner: "ada", Spec: spec}

	submitted, _ := fsm.NewState().Apply(1, fsm.Command{Submit: job})
	killed, _ := submitted.Apply(2, fsm.Command{Kill: &fsm.Kill{Name: "words"}})
	fmt.Println(submitted.Named("words").Status(), killed.Named("words").Status())

	_, result := killed.Apply(3, fsm.Command{Kill: &fsm.Kill{Name: "letters"}})
	fmt.Println(result.Refusal)
	// Output:
	// starting killed
	// not-found
}
