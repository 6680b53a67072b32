// Command backfill counts the lines of some logs by the minute. Their times are found behind a shell bolt and a bolt
// that works in other goroutines. Its argument is a folder with the logs in in/, and the child in python/.
package main

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/components/shell"
	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/job"
	"github.com/galestream/gale/topology"
)

func main() {
	dir := os.Args[len(os.Args)-1]
	b := topology.New("backfill")
	b.Workers, b.Resources = 3, filepath.Join(dir, "python")
	b.UseSpout("in", file.Spout{Path: topology.Glob(filepath.Join(dir, "in", "*.log")), Rate: 10_000})
	b.UseBolt("child", shell.Bolt{Command: []string{"python3", "relay.py", "anchored"}, Fields: []string{"line"}}).Shuffle("in").Parallelism(2)
	b.BoltFunc("parse", parse).Shuffle("child").Fields("ts", "shop").Parallelism(2).EventTime(topology.EventTime{Field: "ts"})
	b.UseBolt("minutes", window.Bolt{Span: window.Tumbling(time.Minute).By("ts")}).ByFields("parse", "shop").Parallelism(2)
	b.UseBolt("out", file.Bolt{Dir: topology.Path(filepath.Join(dir, "out"))}).Shuffle("minutes")
	job.Main(b)
}

func parse(in topology.Tuple, _ topology.Output) error {
	h := in.Hold()
	time.AfterFunc(rand.N(100*time.Millisecond), func() {
		ts, shop, _ := strings.Cut(h.String("line"), " ")
		h.Output().Emit(ts, shop)
		h.Ack()
	})
	return nil
}
