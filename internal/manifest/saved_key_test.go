package manifest

import (
	"testing"

	"github.com/galestream/gale/topology"
)

func TestKeyedStateCannotGoToABoltWithNoKey(t *testing.T) {
	bolt := func(in topology.Input) *topology.Component {
		return &topology.Component{Inputs: []topology.Input{in}, Declared: topology.Declaration{Stateful: true}}
	}
	keyed, unkeyed := bolt(topology.Input{Grouping: topology.Global}), bolt(topology.Input{Grouping: topology.All})
	if why := whyIncompatible(keyed, unkeyed); why != "it has no key in the new version" {
		t.Errorf("got %q", why)
	}
	if why := whyIncompatible(unkeyed, keyed); why != "" {
		t.Errorf("got %q", why)
	}
}
