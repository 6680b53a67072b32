// Package sequence has a spout that emits the numbers from 0 up.
package sequence

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/galestream/gale/components/internal/ratelimit"
	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/topology"
)

// lanes is the number of splits: n belongs to lane n mod lanes. Interleaving them keeps all tasks busy and at about the
// same numbers, even with a low count or rate. Stored positions depend on it.
const lanes = 64

// Spout emits each number once, in the field n: in order from one task, and roughly so from several.
// At most 64 tasks get work.
type Spout struct {
	Count *int64  `json:"count,omitempty" doc:"How many numbers there are. By default they never end"`
	Rate  float64 `json:"rate,omitempty" doc:"Numbers a second, over all tasks. There is no limit by default"`
}

// About describes it for `gale components`.
func (Spout) About() string {
	return "Emits the numbers 0, 1, 2 and so on, in the field n."
}

// Declare implements topology.SpoutType.
func (s Spout) Declare([]topology.Source) (topology.Declaration, error) {
	if s.Count != nil && *s.Count < 0 {
		return topology.Declaration{}, setting.Errorf("count", "%d is negative; give 0 or more, or leave it out for no end", *s.Count)
	}
	return topology.Fields("n"), ratelimit.Check(s.Rate)
}

// OpenSpout implements topology.SpoutType.
func (s Spout) OpenSpout(task topology.Task) (topology.Spout, error) {
	g := &generator{end: math.MaxInt64 - lanes}
	if s.Count != nil {
		g.end = min(g.end, *s.Count)
	}
	var mine, total int64
	for lane := range int64(lanes) {
		next, err := resume(task, lane)
		if err != nil {
			return nil, err
		}
		left := (max(g.end-next, 0) + lanes - 1) / lanes
		total += left
		if int(lane)%task.Count() == task.Index() {
			g.next = append(g.next, next)
			mine += left
		}
	}
	slices.Sort(g.next)
	g.limiter = ratelimit.New(task, s.Rate, mine, total)
	return g, nil
}

// resume returns the first number of a lane that is not known to be acked.
func resume(task topology.Task, lane int64) (int64, error) {
	position, ok := task.Position(strconv.FormatInt(lane, 10))
	if !ok {
		return lane, nil
	}
	next, err := strconv.ParseInt(position, 10, 64)
	if err != nil || next < 0 || next%lanes != lane {
		return 0, topology.Fatal(fmt.Errorf("%q is not a position in split %d of a sequence", position, lane))
	}
	return next, nil
}

type generator struct {
	// next holds the next number of each of the task's lanes, ascending.
	next    []int64
	end     int64
	limiter *ratelimit.Limiter
}

func (g *generator) Next(out topology.Output) error {
	if len(g.next) == 0 || g.next[0] >= g.end {
		return topology.ErrEnd
	}
	if !g.limiter.Allow() {
		return nil
	}
	n := g.next[0]
	out.Row().Int(n).Emit()
	// The lane goes to the back, unless it was resumed behind the others.
	place := len(g.next) - 1
	for g.next[place] > n+lanes {
		place--
	}
	copy(g.next, g.next[1:place+1])
	g.next[place] = n + lanes
	return nil
}

func (g *generator) Positions() map[string]string {
	positions := make(map[string]string, len(g.next))
	for _, next := range g.next {
		if next >= lanes {
			positions[strconv.FormatInt(next%lanes, 10)] = strconv.FormatInt(next, 10)
		}
	}
	return positions
}
