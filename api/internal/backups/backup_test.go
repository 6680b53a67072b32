package backups

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/galestream/gale/api/internal/rest"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/topology"
)

func TestALargeRestoreIsSplitIntoCommandsThatRaftTakes(t *testing.T) {
	var whole fsm.Restore
	for range 5 {
		whole.Topologies = append(whole.Topologies, &fsm.Topology{Reason: strings.Repeat("x", consensus.MaxCommandSize/3)})
	}
	batches, err := split(whole)
	var all []*fsm.Topology
	for _, batch := range batches {
		if data, _ := json.Marshal(fsm.Command{Restore: &batch}); len(data) > consensus.MaxCommandSize {
			t.Errorf("a command has %d bytes", len(data))
		}
		all = append(all, batch.Topologies...)
	}
	if err != nil || len(batches) != 3 || !slices.Equal(all, whole.Topologies) {
		t.Errorf("%d topologies in %d batches: %v", len(all), len(batches), err)
	}
	whole.Topologies[0] = &fsm.Topology{Job: fsm.Job{Spec: &topology.Spec{Name: "huge"}}, Reason: strings.Repeat("x", consensus.MaxCommandSize)}
	if _, err := split(whole); rest.StatusOf(err) != http.StatusRequestEntityTooLarge {
		t.Errorf("got %v", err)
	}
}
