package turns

import (
	"slices"
	"testing"
	"time"

	"github.com/galestream/gale/topology"
)

// task gives each split its time from the start.
type task struct {
	topology.Task
	anyOrder bool
	times    map[string]int64
	reading  string
	active   map[string]bool
}

func (t *task) Reading(split string) { t.reading, t.active[split] = split, true }
func (t *task) Idle(split string)    { t.active[split] = false }

func (t *task) Progress(split string) topology.Progress {
	return topology.Progress{Paced: true, AnyOrder: t.anyOrder, Time: time.UnixMilli(t.times[split])}
}

func TestTimeIsHeldUntilAFileShowsOrderAndAgainFromDisorderToTheLastFile(t *testing.T) {
	task := &task{anyOrder: true, times: map[string]int64{"a": 3, "b": 1, "c": 2}, active: map[string]bool{}}
	q := New[string](task)
	for _, name := range []string{"a", "b", "c"} {
		q.Add(name, name, false)
	}
	var got []string
	next := func() {
		turn, _ := q.Next()
		if task.active[unreadSplit] {
			turn.File += " held"
		}
		got = append(got, turn.File)
	}
	next()
	next()
	task.anyOrder = false
	next()
	if task.reading != "b" {
		t.Errorf("records now count for %q", task.reading)
	}
	for range 2 {
		q.Remove()
		next()
	}
	if want := []string{"b held", "b", "a held", "b held", "c"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
