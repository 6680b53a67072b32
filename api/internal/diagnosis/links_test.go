package diagnosis_test

import (
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/api/internal/diagnosis"
	"github.com/galestream/gale/api/types"
)

func TestACutLinkIsNamedAndCheckpointsAreNotBlamed(t *testing.T) {
	for want, cut := range map[string]diagnosis.Cut{
		"the link has been cut for 3s, though both workers are running (why)":   {Stalls: true, For: 3 * time.Second},
		"the link is cut (why); the worker at one end will be moved as soon as": {Stalls: true, Evicted: true},
	} {
		f := healthy()
		cut.Link, cut.Why = "the link", "why"
		f.Cuts = []diagnosis.Cut{cut}
		f.Status.Checkpoint = &types.Checkpoint{TookMillis: 1, AgeMillis: time.Hour.Milliseconds()}
		stats(f, "lines").ForCheckpoint = 0.9
		if got := diagnosis.Of(*f); len(got) != 1 || !got[0].Trouble || !strings.HasPrefix(got[0].Text, want) {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
}

func TestATopologyThatHasLeftACutIsHealthy(t *testing.T) {
	f := healthy()
	f.Cuts = []diagnosis.Cut{{Link: "the link", Why: "why"}}
	if got := diagnosis.Of(*f); len(got) != 2 || got[0].Kind != types.FindingHealthy || !strings.HasPrefix(got[1].Text, "the link is cut (why)") {
		t.Errorf("got %+v", got)
	}
}
