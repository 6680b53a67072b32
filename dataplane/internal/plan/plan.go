// Package plan lays a topology's spec out as the graph of executors that runs it.
package plan

import (
	"slices"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/topology"
)

// Plan is a topology laid out for running. It does not change within an epoch.
type Plan struct {
	Spec *topology.Spec
	Code topology.Code
	// Timeout is the message timeout.
	Timeout time.Duration
	// Timed says that some component has event time.
	Timed      bool
	Components []*Component
	// TimeBolts lists the bolts that have event time.
	TimeBolts []*Component
	// Executors and ComponentOf are indexed by executor id. The latter is nil for ackers.
	Executors   []topology.Executor
	ComponentOf []*Component
	// Bounds counts the spouts' executors, which have the first ids, and the ackers, which have those from FirstAcker on.
	Bounds     ack.Bounds
	FirstAcker int
}

// Component is a spout or a bolt.
type Component struct {
	*topology.Component
	Streams []host.Stream
	// TimeFields has, for each stream, the position of the field with the event time, or -1.
	TimeFields []int
	Executors  []topology.Executor
	// Senders lists the executors that a bolt reads from.
	Senders []int
	// Reads has, by component, the streams that it declares as this bolt sees them: nil for one that it does not read.
	Reads map[string][]*host.Stream
	// HasReaders says that some bolt reads one of its streams.
	HasReaders bool
	// Timed says that it gives watermarks, and ReadsTime that some input does.
	Timed, ReadsTime bool
	// Feeds lists those of the TimeBolts, by index, that find their times in what it emits or in what follows from that.
	Feeds []int
	// Traced says that a bolt passes on the origins of its tuples for them. One that works in event time does not,
	// since its results have an order of their own.
	Traced bool
	// Spouts lists the spout executors that it is, or is downstream of.
	Spouts []int
	// Pace is nil except for a spout whose times reach a bolt that works in event time.
	Pace *Pace
}

// New lays out a valid spec.
func New(spec *topology.Spec, code topology.Code) *Plan {
	p := &Plan{Spec: spec, Code: code, Timeout: time.Duration(spec.Config.MessageTimeout), Executors: spec.Executors()}
	byID := map[string]*Component{}
	for declared := range spec.Components() {
		c := newComponent(spec, declared)
		byID[c.ID] = c
		p.Components = append(p.Components, c)
		p.Timed = p.Timed || c.Timed
	}
	for _, e := range p.Executors {
		c := byID[e.Component]
		p.ComponentOf = append(p.ComponentOf, c)
		if c == nil {
			p.Bounds.Ackers++
			continue
		}
		c.Executors = append(c.Executors, e)
		p.FirstAcker++
		if c.IsSpout() {
			p.Bounds.Spouts++
		}
	}
	for _, c := range p.Components {
		for _, in := range c.Inputs {
			c.subscribe(in, byID[in.From])
		}
	}
	for _, c := range p.Components {
		if c.IsSpout() {
			p.addSpout(c, c)
		} else if c.EventTime != nil {
			c.feed(len(p.TimeBolts), byID)
			p.TimeBolts = append(p.TimeBolts, c)
		}
	}
	p.setPaces()
	return p
}

// addSpout adds a spout's executors to the Spouts of a component, and of all that are downstream of it.
func (p *Plan) addSpout(spout, c *Component) {
	if slices.Contains(c.Spouts, spout.Executors[0].ID) {
		return
	}
	for _, e := range spout.Executors {
		c.Spouts = append(c.Spouts, e.ID)
	}
	for _, reader := range p.Components {
		if reader.Reads[c.ID] != nil {
			p.addSpout(spout, reader)
		}
	}
}

// feed adds a bolt to the Feeds of a component, and of those upstream whose origins reach it.
func (c *Component) feed(bolt int, byID map[string]*Component) {
	if slices.Contains(c.Feeds, bolt) {
		return
	}
	c.Feeds = append(c.Feeds, bolt)
	c.Traced = !c.IsSpout() && !c.Declared.NeedsEventTime
	for i := 0; c.Traced && i < len(c.Inputs); i++ {
		byID[c.Inputs[i].From].feed(bolt, byID)
	}
}

func newComponent(spec *topology.Spec, declared *topology.Component) *Component {
	c := &Component{Component: declared, Streams: task.Streams(declared), Timed: spec.Timed(declared.ID), Reads: map[string][]*host.Stream{}}
	for _, s := range c.Streams {
		field := -1
		if c.EventTime != nil {
			field = slices.Index(s.Fields, c.EventTime.Field)
		}
		c.TimeFields = append(c.TimeFields, field)
	}
	return c
}

func (c *Component) subscribe(in topology.Input, source *Component) {
	if c.Reads[in.From] == nil {
		c.Reads[in.From] = make([]*host.Stream, len(source.Streams))
		for _, e := range source.Executors {
			c.Senders = append(c.Senders, e.ID)
		}
		slices.Sort(c.Senders)
	}
	i := source.StreamIndex(in.Stream)
	c.Reads[in.From][i] = task.InputStream(in, source.Streams[i])
	c.ReadsTime = c.ReadsTime || source.Timed
	source.HasReaders = true
}

// IsSpout reports whether it is one.
func (c *Component) IsSpout() bool { return len(c.Inputs) == 0 }

// Index returns the place of one of its tasks among them all.
func (c *Component) Index(task int) int { return task - c.Executors[0].FirstTask }

// Input returns a stream that the bolt reads, or nil.
func (c *Component) Input(source, stream string) *host.Stream {
	for _, s := range c.Reads[source] {
		if s != nil && s.Name == stream {
			return s
		}
	}
	return nil
}

// ExecutorOf returns the id of the executor that runs a task, and whether there is such a task.
func (p *Plan) ExecutorOf(task int) (id int, ok bool) {
	return slices.BinarySearchFunc(p.Executors[:p.FirstAcker], task, func(e topology.Executor, task int) int {
		return min(e.FirstTask+e.Tasks-1-task, 0) + max(e.FirstTask-task, 0)
	})
}

// Placement has the id of each executor's worker.
type Placement []int

// Place returns where some workers have the executors.
func (p *Plan) Place(workers []control.Peer) Placement {
	placement := make(Placement, len(p.Executors))
	for _, w := range workers {
		for _, id := range w.Executors {
			placement[id] = w.ID
		}
	}
	return placement
}

// In lists the executors of one worker.
func (p Placement) In(worker int) (executors []int) {
	for id, owner := range p {
		if owner == worker {
			executors = append(executors, id)
		}
	}
	return executors
}
