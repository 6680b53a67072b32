package topology_test

import (
	"testing"
	"time"

	"github.com/galestream/gale/topology"
)

// clockTask is the one task of a spout in a topology with no checkpoints.
type clockTask struct {
	topology.Task
	now time.Time
}

func (t *clockTask) Now() time.Time { return t.now }
func (*clockTask) Store() any       { return nil }
func (*clockTask) Index() int       { return 0 }
func (*clockTask) Count() int       { return 1 }

func TestASpoutsValuesLastUntilTheyExpireOrAreDeleted(t *testing.T) {
	task := &clockTask{now: time.Unix(1000, 0)}
	state := topology.NewSpoutState[int](task, "seen", topology.TTL(time.Minute))
	state.Set("kept", 1)
	state.Set("deleted", 2)
	state.Delete("deleted")
	task.now = task.now.Add(time.Minute - time.Millisecond)
	if value, ok := state.Get("kept"); value != 1 || !ok || state.Len() != 1 {
		t.Errorf("got %d, %v among %d", value, ok, state.Len())
	}
	task.now = task.now.Add(time.Second)
	if _, ok := state.Get("kept"); ok || state.Len() != 0 {
		t.Errorf("%d values have outlived their time", state.Len())
	}
}
