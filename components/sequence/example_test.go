package sequence_test

import (
	"context"
	"fmt"

	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func ExampleSpout() {
	b := topology.New("numbers")
	b.UseSpout("numbers", sequence.Spout{Count: new(int64(3))})

	result, err := jobtest.Complete(context.Background(), b)
	fmt.Println(result.Emitted("numbers"), err)
	// Output: [{n=0} {n=1} {n=2}] <nil>
}
