package transform

import (
	"errors"
	"fmt"
	"strings"

	"github.com/galestream/gale/components/internal/expression"
	"github.com/galestream/gale/components/internal/graph"
	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/topology"
)

const maxRules = 256

var errNoRoute = errors.New("no route matches it, and no bolt reads the default stream")

// Route sends each tuple to the stream of the first rule that it matches, or else to the default stream. If
// no bolt reads that, a tuple that matches no rule is a bad record. One that a rule sends to a stream which no
// bolt reads adds to the counter dropped.
type Route struct {
	Routes []Rule `json:"routes" doc:"Required. The rules, which are tried in order."`
}

// Rule is one way out of a Route.
type Rule struct {
	Stream string `json:"stream" doc:"Required. The stream to emit on. Several rules may name the same."`
	When   string `json:"when" doc:"Required. An expression that gives true for the tuples that go there."`
}

// About describes it for `gale components`.
func (Route) About() string {
	return "Sends each tuple, unchanged, to the stream of the first rule that it matches, or else to the default stream."
}

// Declare implements topology.BoltType.
func (r Route) Declare(sources []topology.Source) (topology.Declaration, error) {
	b, err := r.build(sources)
	if err != nil {
		return topology.Declaration{}, err
	}
	d, declared := b.in.declare(), map[string]bool{topology.DefaultStream: true}
	for _, rule := range r.Routes {
		if !declared[rule.Stream] {
			d.Streams = append(d.Streams, topology.Stream{Name: rule.Stream, Fields: b.in.fields})
			declared[rule.Stream] = true
		}
	}
	return d, nil
}

// OpenBolt implements topology.BoltType.
func (r Route) OpenBolt(task topology.Task) (topology.Bolt, error) {
	b, err := r.build(graph.Inputs(task))
	if err != nil {
		return nil, topology.Fatal(err)
	}
	for i := range b.rules {
		b.rules[i].read = graph.IsRead(task, b.rules[i].stream)
	}
	b.defaultRead, b.dropped = graph.IsRead(task, topology.DefaultStream), task.Counter("dropped")
	return b, nil
}

func (r Route) build(sources []topology.Source) (*router, error) {
	if len(r.Routes) == 0 {
		return nil, setting.Errorf("routes", "a route bolt needs rules, as in [{stream: errors, when: status >= 500}]")
	}
	if err := checkCount("routes", len(r.Routes), maxRules); err != nil {
		return nil, err
	}
	b := &router{in: newInput(sources)}
	for i, route := range r.Routes {
		path := fmt.Sprintf("routes[%d]", i)
		if err := topology.CheckName(route.Stream); err != nil {
			return nil, setting.Wrap(path+".stream", err)
		}
		if strings.HasPrefix(route.Stream, "__") {
			return nil, setting.Errorf(path+".stream", "%q starts with __, which is reserved for Gale", route.Stream)
		}
		when, err := b.in.compile(route.When, expression.CompileCondition)
		if err != nil {
			return nil, setting.Wrap(path+".when", err)
		}
		b.rules = append(b.rules, rule{stream: route.Stream, when: when})
	}
	return b, nil
}

type router struct {
	in          *input
	rules       []rule
	defaultRead bool
	dropped     *topology.Counter
}

type rule struct {
	stream string
	when   *expression.Expression
	read   bool
}

func (r *router) Execute(t topology.Tuple, out topology.Output) error {
	r.in.take(t)
	for _, rule := range r.rules {
		matches, err := rule.when.Test(r.in)
		if err != nil {
			return topology.BadRecord(err)
		}
		if matches {
			if !rule.read {
				r.dropped.Add(1)
			}
			r.in.forward(out.Stream(rule.stream))
			return nil
		}
	}
	if !r.defaultRead {
		return topology.BadRecord(errNoRoute)
	}
	r.in.forward(out)
	return nil
}
