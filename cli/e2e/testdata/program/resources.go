package main

import (
	"errors"
	"os/exec"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/topology"
)

// scripted writes, for each number, what the script ./say in its resources prints. It fails 3 while it is broken.
func scripted(b *topology.Builder) {
	b.Resources = "scripts"
	b.UseSpout("numbers", sequence.Spout{Count: count})
	b.Bolt("say", func(task topology.Task) (topology.Bolt, error) {
		cmd := exec.Command("sh", "-c", "./say")
		cmd.Dir = task.Resources()
		said, err := cmd.Output()
		return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
			if in.Int("n") == 3 && broken() {
				return topology.BadRecord(errors.New("not yet"))
			}
			out.Emit(in.Int("n"), string(said))
			return nil
		}), topology.Fatal(err)
	}).Parallelism(2).Fields("n", "said").Shuffle("numbers")
	b.UseBolt("out", file.Bolt{Dir: topology.Path(*dir)}).Shuffle("say")
}
