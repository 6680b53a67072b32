package e2e

import (
	"testing"

	"github.com/galestream/gale/api/types"
)

func TestAReplayIsWatchedToItsEnd(t *testing.T) {
	t.Parallel()
	j := sharedCluster(t).submitProgram("line -rate 100 -attempts 2 -fault 7=error -fault 27=error")
	j.await("2 dead letters", func(s types.Topology) bool { return s.DeadLetters == 2 })
	wantLines(t, j.ok("dead-letters", j.name, "--replay"), "replaying 2 dead letters of "+j.name, "replayed 2 of 2 dead letters, of which 2 failed again")
	j.ok("deactivate", j.name)
	j.fix()
	wantLines(t, j.ok("dead-letters", j.name, "--replay"), "replayed 0 of 2 dead letters", "the rest will be replayed after `gale activate "+j.name+"`")
	wantLines(t, j.ok("status", j.name), "a replay is in progress: replayed 0 of 2 dead letters")
	j.ok("activate", j.name)
	j.await("the replay", func(s types.Topology) bool {
		return s.DeadLetters == 0 && *s.Replay == types.Replay{Total: 2, Done: 2}
	})
}
