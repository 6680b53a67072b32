package watermark_test

import (
	"fmt"
	"maps"

	"github.com/galestream/gale/dataplane/internal/watermark"
)

// The input that is furthest behind holds time back, unless it is idle.
func ExampleLeast() {
	inputs := map[string]watermark.Mark{
		"orders":   {Time: 9000},
		"payments": {Time: 7000},
		"refunds":  {Time: 2000, Idle: true},
	}
	least, behind := watermark.Least(maps.All(inputs))
	fmt.Println(least.Time, behind)
	// Output: 7000 payments
}
