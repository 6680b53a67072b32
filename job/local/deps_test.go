package local_test

import (
	"strings"
	"testing"

	"github.com/galestream/gale/internal/proctest"
)

func TestALocalRunLinksTheStateMachineButNeitherRaftNorGossip(t *testing.T) {
	t.Parallel()
	deps := proctest.Go(t, ".", "list", "-deps", ".", "..")
	if !strings.Contains(deps, "/gale/fsm\n") {
		t.Error("local mode does not use fsm")
	}
	for dep := range strings.Lines(deps) {
		if strings.Contains(dep, "hashicorp") || strings.Contains(dep, "bbolt") || strings.Contains(dep, "/internal/cluster") {
			t.Errorf("a user's job links %s", dep)
		}
	}
}
