package dataplane

import (
	"slices"
	"time"

	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/host"
)

// plan is a topology laid out for running. It does not change within an epoch.
type plan struct {
	spec       *topology.Spec
	code       topology.Code
	timeout    time.Duration
	volatile   bool
	components []*component
	executors  []topology.Executor
	// componentOf is indexed by executor id, and is nil for ackers.
	componentOf []*component
	// Spout executors have the ids below spouts, and ackers those from firstAcker on.
	spouts, firstAcker int
}

type component struct {
	*topology.Component
	streams   []host.Stream
	executors []topology.Executor
	// senders lists the executors that a bolt reads from.
	senders []int
	// afterVolatile says that a volatile bolt is upstream.
	afterVolatile bool
}

func newPlan(spec *topology.Spec, code topology.Code) *plan {
	p := &plan{spec: spec, code: code, timeout: time.Duration(spec.Config.MessageTimeout), volatile: spec.Volatile(), executors: spec.Executors()}
	byID := map[string]*component{}
	for c := range spec.Components() {
		laid := &component{Component: c}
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
			for _, e := range byID[in.From].executors {
				c.senders = append(c.senders, e.ID)
			}
		}
		slices.Sort(c.senders)
		c.senders = slices.Compact(c.senders)
	}
	// A path has fewer steps than there are components, so this many passes reach its end.
	for range p.components {
		for _, c := range p.components {
			c.afterVolatile = slices.ContainsFunc(c.Inputs, func(in topology.Input) bool {
				return byID[in.From].Declared.Volatile || byID[in.From].afterVolatile
			})
		}
	}
	return p
}

func (p *plan) ackers() int { return len(p.executors) - p.firstAcker }
