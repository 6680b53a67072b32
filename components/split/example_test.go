package split_test

import (
	"context"
	"fmt"

	"github.com/galestream/gale/components/split"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func ExampleBolt() {
	b := topology.New("words")
	b.Spout("posts", nil).Fields("author", "text") // fed below
	b.UseBolt("split", split.Bolt{Field: "text"}).Shuffle("posts")

	posts := jobtest.Feed{Spout: "posts", Tuples: [][]any{{"ada", "Blow,  winds!"}}}
	result, err := jobtest.Complete(context.Background(), b, posts)
	fmt.Println(result.Emitted("split"), err)
	// Output: [{word="Blow,"} {word="winds!"}] <nil>
}
