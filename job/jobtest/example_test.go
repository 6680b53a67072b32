package jobtest_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func Example() {
	shout := func(in topology.Tuple, out topology.Output) error {
		out.Emit(strings.ToUpper(in.String("word")))
		return nil
	}
	bolt, err := jobtest.BoltFunc(shout, jobtest.Named("shout"), jobtest.From("words", "word"), jobtest.Fields("loud"))
	if err != nil {
		log.Fatal(err)
	}
	defer bolt.Close()

	fmt.Println(bolt.Feed("gale").Outcome(), jobtest.Values(bolt.Take()))
	fmt.Println(bolt.Feed(7).Err())
	// Output:
	// acked [[GALE]]
	// shout, reading from words: field "word" holds an integer, not a string
}

func ExampleSpout() {
	countdown := func(topology.Task) (topology.Spout, error) {
		n := 3
		return topology.SpoutFunc(func(out topology.Output) error {
			if n == 0 {
				return topology.ErrEnd
			}
			out.Emit(n)
			n--
			return nil
		}), nil
	}
	spout, err := jobtest.Spout(countdown, jobtest.Fields("n"))
	if err != nil {
		log.Fatal(err)
	}
	defer spout.Close()

	emits, err := spout.Drain()
	fmt.Println(jobtest.Values(emits), err)
	// Output: [[3] [2] [1]] <nil>
}
