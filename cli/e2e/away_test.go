package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/galestream/gale/api/types"
)

func TestFoldersThatAreAwayWhileWorkersRestartAreWaitedFor(t *testing.T) {
	t.Parallel()
	for _, guarantee := range []string{"exactly-once", "at-least-once"} {
		t.Run(guarantee, func(t *testing.T) {
			t.Parallel()
			const count = 900
			c := sharedCluster(t)
			c.write("input/a.jsonl", "bad\n"+fileLines("{\"n\":%d}\n", 0, count))
			j := c.submit(fileSpec(guarantee, "path: input/a.jsonl, format: jsonl, rate: 300"))
			j.awaitFiledNumbers(1)
			c.ok("deactivate", j.name)
			folders := []string{c.path("input"), c.path("numbers")}
			for _, dir := range folders {
				check(t, os.Rename(dir, dir+".away"))
			}
			j.killFileWorkers()
			j.await("both errors", func(s types.Topology) bool {
				shown := fmt.Sprint(s.Errors)
				return strings.Contains(shown, "does not see the files") && strings.Contains(shown, "it is away")
			})
			for _, dir := range folders {
				// This fails if a folder has been made in its place.
				check(t, os.Rename(dir+".away", dir))
			}
			c.ok("activate", j.name)
			j.awaitStatus(types.Finished)
			j.wantFiled(guarantee, count, "a.jsonl, line 1: ")
		})
	}
}
