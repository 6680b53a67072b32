package components_test

import (
	"context"
	"fmt"
	"log"

	"github.com/galestream/gale/components"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology/specfile"
)

// The catalog gives a spec its code, so a program can run one that it reads.
func ExampleCatalog() {
	file, err := specfile.Parse([]byte(`
name: evens
spouts:
  - {id: numbers, type: sequence, with: {count: 10}}
bolts:
  - {id: even, type: filter, with: {where: n % 2 == 0}, inputs: [{from: numbers}]}
`))
	if err != nil {
		log.Panic(err)
	}
	t, err := components.Catalog().Load(file.Spec)
	if err != nil {
		log.Panic(file.Locate(err))
	}
	result, err := local.Run(context.Background(), t, local.Options{})
	fmt.Println(result.Counts["even"].Emitted, "of", result.Counts["numbers"].Emitted, err)
	// Output: 5 of 10 <nil>
}
