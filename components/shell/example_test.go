package shell_test

import (
	"fmt"
	"log"

	"github.com/galestream/gale/components/shell"
	"github.com/galestream/gale/topology"
)

// The script is python/split.py:
//
//	import gale
//
//	class Split(gale.Bolt):
//	    def process(self, tup):
//	        for word in tup["line"].split():
//	            self.emit(word)
//
//	Split().run()
//
// Building only checks the wiring. Each task starts its child when the topology runs.
func ExampleBolt() {
	b := topology.New("words")
	b.Resources = "python"
	b.Spout("lines", func(task topology.Task) (topology.Spout, error) {
		return topology.Items(task, []string{"the north wind"}), nil
	}).Fields("line")
	b.UseBolt("split", shell.Bolt{Command: []string{"python3", "split.py"}, Fields: []string{"word"}}).
		Shuffle("lines").Parallelism(2)

	t, err := b.Build()
	if err != nil {
		log.Panic(err)
	}
	bolt := t.Spec.Component("split")
	fmt.Println(bolt.TaskCount(), "children emit", bolt.Declared.Streams[0].Fields)
	// Output: 2 children emit [word]
}
