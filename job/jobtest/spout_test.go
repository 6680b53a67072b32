package jobtest_test

import (
	"errors"
	"fmt"
	"strconv"
	"testing"

	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

// counter emits the numbers below 3, each under its own id, and replays those that fail.
type counter struct {
	next   int
	failed []any
	calls  []string
}

func (c *counter) Next(out topology.Output) error {
	switch {
	case len(c.failed) > 0:
		out.WithID(c.failed[0]).Emit(c.failed[0])
		c.failed = c.failed[1:]
	case c.next == 3:
		return topology.ErrEnd
	default:
		out.WithID(c.next).Emit(c.next)
		c.next++
	}
	return nil
}

func (c *counter) Ack(id any)  { c.calls = append(c.calls, fmt.Sprint("ack ", id)) }
func (c *counter) Fail(id any) { c.failed = append(c.failed, id) }
func (c *counter) Activate()   { c.calls = append(c.calls, "activate") }
func (c *counter) Deactivate() { c.calls = append(c.calls, "deactivate") }

func (c *counter) Positions() map[string]string {
	return map[string]string{"all": strconv.Itoa(c.next)}
}

func spoutOf(t *testing.T, spout topology.Spout, options ...jobtest.Option) *jobtest.SpoutDriver {
	t.Helper()
	open := func(topology.Task) (topology.Spout, error) { return spout, nil }
	return opened[*jobtest.SpoutDriver](t)(jobtest.Spout(open, append(options, jobtest.Fields("n"))...))
}

func TestPositionsAreStoredOnceAllBeforeThemIsAcked(t *testing.T) {
	run, spout := jobtest.NewRun(), new(counter)
	d, sibling := spoutOf(t, spout, jobtest.In(run)), spoutOf(t, new(counter), jobtest.In(run))
	stored := func() string {
		position, _ := sibling.Task().Position("all")
		return position
	}
	check(t, errors.Join(d.Next(), d.Next()))
	_, err := d.SavePositions()
	check(t, errors.Join(err, d.Fail(0), d.Ack(1)))
	equal(t, stored(), "")
	emits, err := d.Drain()
	check(t, errors.Join(err, d.Ack(2)))
	equal(t, jobtest.Values(emits), [][]any{{int64(0)}, {int64(1)}, {int64(0)}, {int64(2)}})
	equal(t, stored(), "")
	check(t, errors.Join(d.AckAll(), d.Deactivate()))
	equal(t, stored(), "2")
	equal(t, spout.calls, []string{"activate", "ack 1", "ack 2", "ack 0", "deactivate"})
	wantError(t, d.Ack(1), "no pending tuple has the id 1")
}

func TestTheDriverReplaysForASimpleSpout(t *testing.T) {
	d := spoutOf(t, topology.SpoutFunc(new(counter).Next))
	check(t, errors.Join(d.Next(), d.Fail(0), d.Ack(0)))
	first := jobtest.Emit{Stream: "default", Values: []any{int64(0)}, Tracked: true, ID: 0}
	equal(t, d.Take(), []jobtest.Emit{first, first})
}

func TestMistakenEmitsAreFatal(t *testing.T) {
	for want, emit := range map[string]func(topology.Output){
		"emitted 0 values":   func(out topology.Output) { out.Emit() },
		"must be comparable": func(out topology.Output) { out.WithID([]int{1}).Emit(1) },
	} {
		_, err := spoutOf(t, topology.SpoutFunc(func(out topology.Output) error { emit(out); return nil })).Poll()
		wantError(t, err, want)
		equal(t, topology.IsFatal(err), true)
	}
	d := spoutOf(t, new(counter))
	d.Task().Output().Emit(1)
	wantError(t, d.AwaitReport(), "can emit only")
}

func TestTasksOfARunAgree(t *testing.T) {
	run := jobtest.NewRun()
	for i := range 3 {
		task := spoutOf(t, new(counter), jobtest.In(run), jobtest.AsTask(i, 3)).Task()
		agreed, err := task.Agree("first", strconv.Itoa(i))
		equal(t, []any{agreed, err, task.Index(), task.Count(), task.ID()}, []any{"0", nil, i, 3, i + 1})
	}
	agreed, err := spoutOf(t, new(counter), jobtest.In(run), jobtest.Named("other")).Task().Agree("first", "mine")
	equal(t, []any{agreed, err}, []any{"mine", nil})
}
