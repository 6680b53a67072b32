package drpc

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/galestream/gale/topology"
)

// Step is one bolt of a Linear function. Its code sees one request at a time, and an error or a panic in it
// fails that request alone.
type Step struct {
	// ID names the bolt in the topology.
	ID string
	// Parallelism is the number of executors: 1 by default.
	Parallelism int
	// Requests is what each executor needs.
	Requests topology.Resources

	// Grouping spreads a request's tuples over the step's tasks, with Key for the groupings that need one.
	// Without it they all go to one task, which differs from request to request. The first and the last
	// step take none.
	Grouping topology.Grouping
	Key      []string
	// Fields names the values that the step emits. The last step names none: it emits one value, once,
	// which is the result.
	Fields []string

	// Each handles tuples one by one. All the step's tasks share the function, and may call it at once.
	Each func(in topology.Tuple, out Output) error
	// Gather, in place of Each, is called for each request, and returns what is to take its tuples. With a
	// Grouping it is called in every task.
	Gather func(task topology.Task) Batch
	// Lookup, in place of either, opens each task of a step that keeps managed state by its Key. Updates are
	// the other streams that such a step reads, grouped by the same key.
	Lookup  func(task topology.Task) Lookup
	Updates []topology.Input
}

// Lookup is one task of a step that answers from managed state.
type Lookup interface {
	// Update handles a tuple of the step's Updates, as a bolt's Execute does.
	Update(in topology.Tuple) error
	// Query is like a step's Each. It should only read the state, since a request is never replayed or undone.
	Query(in topology.Tuple, out Output) error
}

// Batch is one task's share of one request. It is dropped when the request ends, in whatever way.
type Batch interface {
	// Execute handles one tuple, which it must not hold.
	Execute(in topology.Tuple, out Output) error
	// Finish is called once the task has had all its tuples, even if there were none. It is never called
	// after any was lost, or after a failure that they depend on.
	Finish(out Output) error
}

// Linear adds a function whose steps each read the one before. The first gets one tuple, with the field
// args. The spout, which Linear returns, has the function's name as its id.
func Linear(b *topology.Builder, function Spout, steps ...Step) *topology.SpoutNode {
	for i, step := range steps {
		s := &stage{Step: step}
		node := b.UseBolt(step.ID, s).Parallelism(cmp.Or(step.Parallelism, 1)).Requests(step.Requests)
		if i+1 < len(steps) {
			s.next = new(steps[i+1])
		}
		for _, in := range step.Updates {
			node.Read(in)
		}
		if i == 0 {
			node.Shuffle(function.Function)
			continue
		}
		s.previous = new(steps[i-1])
		from := s.previous.ID
		if step.spread() {
			node.Read(topology.Input{From: from, Grouping: step.Grouping, Fields: step.Key})
			node.Read(topology.Input{From: from, Stream: doneStream, Grouping: topology.Direct})
		} else {
			node.ByFields(from, ReturnInfo)
			node.Read(topology.Input{From: from, Stream: doneStream, Grouping: topology.ByFields, Fields: []string{ReturnInfo}})
		}
	}
	if len(steps) == 0 {
		return b.UseSpout(function.Function, stepless{function})
	}
	return b.UseSpout(function.Function, function)
}

func (s *Step) spread() bool { return s.Grouping != "" }

type stepless struct{ Spout }

func (stepless) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Declaration{}, errors.New("a function needs at least one step")
}

const (
	// doneStream carries a task's message that it is done with a request, with how many tuples it sent to the receiver.
	// That arrives after those tuples, since the order between two executors is kept.
	doneStream = "done"
	sentField  = "sent"
	// abandoned stands for the count after a failure.
	abandoned = -1

	sweepEvery = time.Second
)

// stage is a Step in its place. previous and next are nil at the ends.
type stage struct {
	Step
	previous, next *Step
}

func (s *stage) Declare([]topology.Source) (d topology.Declaration, err error) {
	switch {
	case s.Lookup == nil && (s.Each == nil) == (s.Gather == nil), s.Lookup != nil && (s.Each != nil || s.Gather != nil):
		return d, errors.New("a step needs either Each or Gather, or else Lookup")
	case s.Lookup != nil && s.Grouping != topology.ByFields:
		return d, errors.New("a Lookup needs topology.ByFields and a Key, so it stands between a step that emits the key and one that gives the result")
	case s.Lookup == nil && len(s.Updates) > 0:
		return d, errors.New("only a step with a Lookup takes Updates")
	case s.previous == nil && s.spread():
		return d, errors.New("the first step gets one tuple of each request, so it takes no Grouping")
	case s.next == nil && s.spread():
		return d, errors.New("the last step gives a request's one result, so it takes no Grouping; add a step that gathers")
	case s.Grouping == topology.Direct:
		return d, errors.New("a step cannot use the direct grouping")
	case len(s.Key) > 0 && !s.spread():
		return d, errors.New("a Key needs a Grouping, such as topology.ByFields")
	case s.next == nil && len(s.Fields) > 0:
		return d, errors.New("the last step emits the result alone, so it takes no Fields")
	case s.next != nil && len(s.Fields) == 0:
		return d, errors.New("a step needs Fields for what it emits to the next")
	}
	if s.next != nil {
		d = topology.Fields(append(slices.Clone(s.Fields), ReturnInfo)...)
		d.Streams = append(d.Streams, topology.Stream{Name: doneStream, Fields: []string{sentField, ReturnInfo}})
	}
	if s.previous != nil {
		d.Tick = topology.Duration(sweepEvery)
	}
	d.Stateful = s.Lookup != nil
	return d, nil
}

func (s *stage) OpenBolt(task topology.Task) (topology.Bolt, error) {
	g := &gatherer{stage: s, task: task, senders: 1, open: map[string]*requestState{}, openGauge: task.Gauge("requests_open")}
	if s.Lookup != nil {
		g.lookup = s.Lookup(task)
	}
	if s.next != nil {
		g.receivers = task.Tasks(s.next.ID)
	}
	if s.previous == nil {
		return topology.BoltFunc(g.executeWhole), nil
	}
	if s.previous.spread() {
		g.senders = len(task.Tasks(s.previous.ID))
	}
	return g, nil
}
