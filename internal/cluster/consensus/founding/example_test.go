package founding_test

import (
	"fmt"
	"time"

	"github.com/galestream/gale/internal/cluster/consensus/founding"
)

// A node helps one founder at a time.
func ExamplePledge() {
	var pledge founding.Pledge
	now := time.Unix(0, 0)
	fmt.Println(pledge.Grant("a", now))
	fmt.Println(pledge.Grant("b", now))
	fmt.Println(pledge.Grant("b", now.Add(2*founding.Lease)))
	// Output:
	// true
	// false
	// true
}
