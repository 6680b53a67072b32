package specfile_test

import (
	"fmt"
	"log"

	"github.com/galestream/gale/components"
	"github.com/galestream/gale/topology/specfile"
)

func Example() {
	file, err := specfile.Parse([]byte(`
name: numbers
spouts:
  - {id: numbers, type: sequence, with: {count: 100}}
bolts:
  - {id: show, type: log, parallelism: 2, inputs: [{from: numbers}]}
`))
	if err != nil {
		log.Panic(err)
	}
	t, err := components.Catalog().Accept(file) // local.Run takes t
	if err != nil {
		log.Panic(err)
	}
	for c := range t.Spec.Components() {
		fmt.Println(c.ID, "has the tasks", t.Spec.TaskIDs(c.ID))
	}
	// Output:
	// numbers has the tasks [1]
	// show has the tasks [2 3]
}

func ExampleFile_Locate() {
	file, err := specfile.Parse([]byte(`name: numbers
spouts:
  - {id: numbers, type: sequence}
bolts:
  - {id: show, type: log, inputs: [{from: letters}]}
`))
	if err != nil {
		log.Panic(err)
	}
	_, err = components.Catalog().Load(file.Spec)
	fmt.Println(file.Locate(err))
	// Output: line 5: bolts[0].inputs[0].from: unknown component "letters"; there are numbers, show
}
