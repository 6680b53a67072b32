package count_test

import (
	"context"
	"fmt"
	"log"

	"github.com/galestream/gale/components/count"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func ExampleBolt() {
	b := topology.New("word-count")
	b.Spout("words", nil).Fields("word") // fed below
	b.UseBolt("count", count.Bolt{}).ByFields("words", "word").Parallelism(2)

	words := jobtest.Feed{Spout: "words", Tuples: [][]any{{"wind"}, {"rain"}, {"wind"}}}
	result, err := jobtest.Complete(context.Background(), b, words)
	if err != nil {
		log.Panic(err)
	}
	totals := map[string]int64{} // Totals are running ones, so a word's last is the one to keep.
	for _, t := range result.Emitted("count") {
		totals[t.String("word")] = t.Int("count")
	}
	fmt.Println(totals)
	// Output: map[rain:1 wind:2]
}
