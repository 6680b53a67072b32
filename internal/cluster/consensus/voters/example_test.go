package voters_test

import (
	"fmt"

	"github.com/galestream/gale/internal/cluster/consensus/voters"
)

// A newcomer is first added as a non-voter.
func ExampleNext() {
	a := voters.Node{ID: "1", Name: "a", Peer: "127.0.0.1:7701"}
	b := voters.Node{ID: "2", Name: "b", Peer: "127.0.0.1:7711"}
	step, ok := voters.Next(voters.Cluster{
		Leader:  a.ID,
		Servers: []voters.Server{{Node: a, Voter: true, Healthy: true}},
		Live:    []voters.Node{a, b},
	})
	fmt.Println(step.Action, step.Node.Name, ok)
	// Output: add b true
}
