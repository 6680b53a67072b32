package window_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func ExampleBolt() {
	b := topology.New("meters")
	b.Spout("readings", nil).Fields("meter", "at", "watts").EventTime(topology.EventTime{Field: "at"}) // fed below
	b.UseBolt("minutes", window.Bolt{
		Span:       window.Tumbling(time.Minute).By("at"),
		Aggregates: []window.Aggregate{{Op: window.Count}, {Op: window.Max, Field: "watts", As: "peak"}},
	}).ByFields("readings", "meter")

	result, err := jobtest.Complete(context.Background(), b, jobtest.Feed{Spout: "readings", Tuples: [][]any{
		{"oven", "2024-05-01T09:00:10Z", 1800},
		{"oven", "2024-05-01T09:00:40Z", 2100},
		{"oven", "2024-05-01T09:01:10Z", 300},
	}})
	if err != nil {
		log.Panic(err)
	}
	for _, t := range result.Emitted("minutes") {
		fmt.Println(t.String("meter"), t.Time("start").Format("15:04"), t.Int("count"), t.Int("peak"))
	}
	// Output:
	// oven 09:00 2 2100
	// oven 09:01 1 300
}

// This gives the pages of each visit, which ends after half an hour with no click.
func ExampleFold() {
	b := topology.New("visits")
	b.Spout("clicks", nil).Fields("user", "at", "page").EventTime(topology.EventTime{Field: "at"}) // fed below
	b.UseBolt("visits", window.Fold[[]string]{
		Span:   window.Session(30 * time.Minute).By("at"),
		Fields: []string{"path"},
		Add: func(pages *[]string, in topology.Tuple) error {
			*pages = append(*pages, in.String("page"))
			return nil
		},
		Merge:  func(pages *[]string, later []string) { *pages = append(*pages, later...) },
		Result: func(pages []string) []any { return []any{strings.Join(pages, " > ")} },
	}).ByFields("clicks", "user")

	result, err := jobtest.Complete(context.Background(), b, jobtest.Feed{Spout: "clicks", Tuples: [][]any{
		{"ada", "2024-05-01T09:00:00Z", "home"},
		{"ada", "2024-05-01T09:05:00Z", "cart"},
		{"ada", "2024-05-01T14:00:00Z", "help"},
	}})
	if err != nil {
		log.Panic(err)
	}
	for _, t := range result.Emitted("visits") {
		fmt.Println(t.String("user"), t.String("path"))
	}
	// Output:
	// ada home > cart
	// ada help
}
