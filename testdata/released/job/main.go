// Command job is the program of the released fixtures. It must build against the release that made them and
// against this tree, and store the same state in both.
//
// It works in the folder that RELEASED_DIR names, and knows its files by /proc/self/cwd, so that no stored path
// depends on where that is. While the folder has a file named "making", some records fail, the sinks stop
// publishing a third of the way through, and the spout stops half way.
package main

import (
	"log"
	"os"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/workerproc"
	"github.com/galestream/gale/job"
	"github.com/galestream/gale/topology"
)

func main() {
	if err := os.Chdir(os.Getenv("RELEASED_DIR")); err != nil {
		log.Fatal(err)
	}
	b := map[string]func() *topology.Builder{"exact": exact, "acked": acked}[os.Args[1]]()
	if os.Getenv(control.RoleVariable) != control.WorkerRole {
		job.Main(b)
		return
	}
	// job.Main would insist on the very description that the release's build of this program gave.
	os.Exit(workerproc.Main(func(*topology.Spec) (topology.Code, error) {
		t, err := b.Build()
		if err != nil {
			return topology.Code{}, err
		}
		return t.Code, nil
	}))
}
