package dataplane

import (
	"slices"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/checkpoint"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/topology"
)

// plan is a topology laid out for running. It does not change within an epoch.
type plan struct {
	spec    *topology.Spec
	code    topology.Code
	timeout time.Duration
	// timed says that some component has event time.
	timed      bool
	components []*component
	executors  []topology.Executor
	// componentOf is indexed by executor id, and is nil for ackers.
	componentOf []*component
	// Spout executors have the ids below spouts, and ackers those from firstAcker on.
	spouts, firstAcker int
	bounds             ack.Bounds
}

type component struct {
	*topology.Component
	streams   []host.Stream
	executors []topology.Executor
	// senders lists the executors that a bolt reads from.
	senders []int
	// inputs has, by component, the streams that it declares as this bolt sees them: nil for one that it does not read.
	inputs map[string][]*host.Stream
	// timed says that it gives watermarks, and readsTime that some input does.
	timed, readsTime bool
}

func newPlan(spec *topology.Spec, code topology.Code) *plan {
	p := &plan{spec: spec, code: code, timeout: time.Duration(spec.Config.MessageTimeout), executors: spec.Executors()}
	byID := map[string]*component{}
	for c := range spec.Components() {
		laid := &component{Component: c, timed: spec.Timed(c.ID), inputs: map[string][]*host.Stream{}}
		p.timed = p.timed || laid.timed
		for _, s := range c.Declared.Streams {
			laid.streams = append(laid.streams, host.Stream{Component: c.ID, Name: s.Name, Fields: s.Fields})
		}
		byID[c.ID], p.components = laid, append(p.components, laid)
	}
	for _, e := range p.executors {
		c := byID[e.Component]
		p.componentOf = append(p.componentOf, c)
		if c == nil {
			continue
		}
		c.executors = append(c.executors, e)
		p.firstAcker++
		if len(c.Inputs) == 0 {
			p.spouts++
		}
	}
	for _, c := range p.components {
		for _, in := range c.Inputs {
			source := byID[in.From]
			if c.inputs[in.From] == nil {
				c.inputs[in.From] = make([]*host.Stream, len(source.streams))
			}
			i := source.StreamIndex(in.Stream)
			c.inputs[in.From][i], c.readsTime = in.Present(source.streams[i]), c.readsTime || source.timed
			for _, e := range source.executors {
				c.senders = append(c.senders, e.ID)
			}
		}
		slices.Sort(c.senders)
		c.senders = slices.Compact(c.senders)
	}
	p.bounds = ack.Bounds{Spouts: p.spouts, Ackers: p.ackers()}
	return p
}

func (p *plan) ackers() int { return len(p.executors) - p.firstAcker }

// input returns a stream that the bolt reads, or nil.
func (c *component) input(source, stream string) *host.Stream {
	for _, s := range c.inputs[source] {
		if s != nil && s.Name == stream {
			return s
		}
	}
	return nil
}

// firstWindow is the credit that a channel into a bolt starts with.
func (p *plan) firstWindow(bolt *component) int {
	if p.spec.Checkpoints() {
		return checkpoint.FirstWindow
	}
	return windowFor(len(bolt.senders))
}
