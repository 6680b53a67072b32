package storm_test

import (
	"fmt"

	"github.com/galestream/gale/api/internal/storm"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
)

func ExampleView_NimbusSummary() {
	view := storm.View{State: fsm.NewState(), Cluster: types.Cluster{Leader: "a", Nodes: []types.Node{
		{Name: "a", API: "http://127.0.0.1:7700", Alive: true},
		{Name: "b", API: "http://127.0.0.1:7710"},
	}}}
	for _, nimbus := range view.NimbusSummary()["nimbuses"].([]storm.Object) {
		fmt.Println(nimbus)
	}
	// Output:
	// map[host:127.0.0.1 port:7700 status:Leader]
	// map[host:127.0.0.1 port:7710 status:Offline]
}
