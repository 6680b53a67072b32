package checkpoint_test

import (
	"fmt"
	"time"

	"github.com/galestream/gale/dataplane/internal/checkpoint"
)

// A checkpoint starts when its interval has passed.
func ExampleCoordinator() {
	start := time.Unix(0, 0)
	c := checkpoint.NewCoordinator(41, 2, time.Second, start)

	step := c.Step(start)
	fmt.Println("wait", step.WaitUntil.Sub(start))
	step = c.Step(step.WaitUntil)
	fmt.Println(step.Announce.Kind, step.Announce.ID)
	// Output:
	// wait 1s
	// trigger 42
}
