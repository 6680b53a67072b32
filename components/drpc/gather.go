package drpc

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/galestream/gale/topology"
)

// gatherer is one task of a Step. It neither holds nor fails a request's tuple, so it works the same under any guarantee.
type gatherer struct {
	*stage
	task   topology.Task
	lookup Lookup
	// senders is how many tasks say that they are done with each request.
	senders int
	// receivers are the tasks of the next step.
	receivers []int
	open      map[string]*requestState
	openGauge *topology.Gauge
	// reached is where the latest emit went.
	reached []int
	// loggedStack keeps a flood of panics out of the log.
	loggedStack time.Time
}

// requestState is what a task knows of one request. After a failure it is kept, without its batch, until all senders
// are done.
type requestState struct {
	id     string
	since  time.Time
	batch  Batch
	failed bool
	// done counts the senders that are done, and missing is the tuples that they sent less those that came.
	done    int
	missing int64
	// sent counts the emits by receiver.
	sent map[int]int64

	result   []byte
	answered bool
}

// executeWhole serves the first step, to which a request is one tuple.
func (g *gatherer) executeWhole(in topology.Tuple, out topology.Output) error {
	s := &requestState{id: in.String(ReturnInfo)}
	g.run(s, out, func(out Output) error { return s.batch.Execute(in, out) })
	g.finish(s, out)
	return nil
}

func (g *gatherer) Execute(in topology.Tuple, out topology.Output) error {
	if g.lookup != nil && in.Source() != g.previous.ID {
		return g.lookup.Update(in)
	}
	s := g.open[string(in.Bytes(ReturnInfo))]
	if s == nil {
		s = &requestState{id: in.String(ReturnInfo), since: g.task.Now()}
		g.open[s.id] = s
		g.openGauge.Set(float64(len(g.open)))
	}
	if in.Stream() != doneStream {
		s.missing--
		g.run(s, out, func(out Output) error { return s.batch.Execute(in, out) })
		return nil
	}
	if sent := in.Int(sentField); sent == abandoned {
		s.abandon()
	} else {
		s.missing += sent
	}
	s.done++
	if s.done == g.senders {
		delete(g.open, s.id)
		g.openGauge.Set(float64(len(g.open)))
		g.finish(s, out)
	}
	return nil
}

// Tick forgets the requests whose senders will never all be done. Their callers have given up by now.
func (g *gatherer) Tick(now time.Time, _ topology.Output) error {
	for id, s := range g.open {
		if now.Sub(s.since) > time.Duration(g.task.Spec().Config.MessageTimeout) {
			delete(g.open, id)
		}
	}
	g.openGauge.Set(float64(len(g.open)))
	return nil
}

// finish is called once all of a request's senders are done.
func (g *gatherer) finish(s *requestState, out topology.Output) {
	if s.missing != 0 {
		g.fail(s, errors.New("some of the request's tuples were lost on their way"))
	}
	g.run(s, out, func(out Output) error { return s.batch.Finish(out) })
	switch {
	case g.next != nil && g.next.spread():
		for _, task := range g.receivers {
			out.Stream(doneStream).Direct(task).Row().Int(s.count(task)).String(s.id).Emit()
		}
	case g.next != nil:
		out.Stream(doneStream).Row().Int(s.count(g.receivers...)).String(s.id).Emit()
	case !s.answered:
		g.fail(s, errors.New("it emitted no result"))
	case !s.failed:
		reply{id: s.id, text: s.result}.send(g.task)
	}
}

func (s *requestState) count(receivers ...int) (sent int64) {
	if s.failed {
		return abandoned
	}
	for _, task := range receivers {
		sent += s.sent[task]
	}
	return sent
}

func (s *requestState) abandon() { s.failed, s.batch, s.result = true, nil, nil }

// fail tells the caller and the status of a request's first failure.
func (g *gatherer) fail(s *requestState, cause error) {
	if !s.failed {
		s.abandon()
		fail(g.task, s.id, g.ID, cause)
		g.task.Report(cause)
	}
}

// run calls the user's code, unless the request has failed.
func (g *gatherer) run(s *requestState, out topology.Output, call func(Output) error) {
	if s.failed {
		return
	}
	defer func() {
		if value := recover(); value != nil {
			g.fail(s, fmt.Errorf("panic: %v", value))
			if now := g.task.Now(); now.Sub(g.loggedStack) >= time.Second {
				g.loggedStack = now
				g.task.Log().Error("a request panicked", "panic", value, "stack", string(debug.Stack()))
			}
		}
	}()
	switch {
	case s.batch != nil:
	case g.Gather != nil:
		s.batch = g.Gather(g.task)
	case g.lookup != nil:
		s.batch = each(g.lookup.Query)
	default:
		s.batch = each(g.Each)
	}
	if err := call(Output{g, s, out}); err != nil {
		g.fail(s, err)
	}
}

type each func(topology.Tuple, Output) error

func (f each) Execute(in topology.Tuple, out Output) error { return f(in, out) }
func (each) Finish(Output) error                           { return nil }

// Output emits a request's tuples. It is valid until the call that was given it returns.
type Output struct {
	gatherer     *gatherer
	requestState *requestState
	out          topology.Output
}

// Emit sends a value for each of the step's Fields to the next step. In the last step it gives the result:
// text or bytes as they are, and anything else as JSON. A mistaken emit fails the request.
func (o Output) Emit(values ...any) {
	g, s := o.gatherer, o.requestState
	if s.failed {
		return
	}
	var err error
	if g.next == nil {
		err = s.answer(values)
	} else {
		err = g.emit(s, o.out, values)
	}
	if err != nil {
		g.fail(s, err)
	}
}

func (s *requestState) answer(values []any) (err error) {
	switch {
	case len(values) != 1:
		return fmt.Errorf("it emitted %d values, but a result is one", len(values))
	case s.answered:
		return errors.New("it emitted a second result; use Gather to make one of several tuples")
	}
	s.answered = true
	s.result, err = resultText(values[0])
	return err
}

func (g *gatherer) emit(s *requestState, out topology.Output, values []any) error {
	if len(values) != len(g.Fields) {
		return fmt.Errorf("it emitted %d values, but its fields are %q", len(values), g.Fields)
	}
	g.reached = g.reached[:0]
	row := out.Receivers(&g.reached).Row()
	for _, v := range values {
		row.Any(v)
	}
	row.String(s.id).Emit()
	if len(g.reached) == 0 {
		return errors.New("it emitted a tuple that cannot be sent; the topology's status has the cause")
	}
	if s.sent == nil {
		s.sent = map[int]int64{}
	}
	for _, task := range g.reached {
		s.sent[task]++
	}
	return nil
}
