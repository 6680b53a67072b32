package transform

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/galestream/gale/components/internal/expression"
	"github.com/galestream/gale/components/internal/graph"
	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// Map emits one tuple for each: the input's fields that it keeps, and then Fields in order.
type Map struct {
	Fields []Field  `json:"fields,omitempty" doc:"The fields to compute, in order. Required unless drop is set."`
	Keep   bool     `json:"keep,omitempty" doc:"Emits the input's fields first, except those that the bolt computes. False by default."`
	Drop   []string `json:"drop,omitempty" doc:"Keeps all the input's fields except these. None by default."`
}

// Field is a field that a Map computes from its input.
type Field struct {
	Name string `json:"name" doc:"Required. The name of the field."`
	Expr string `json:"expr,omitempty" doc:"An expression over the input's fields. By default it is the input's field of the same name."`
}

// About describes it for `gale components`.
func (Map) About() string {
	return "Computes fields with expressions. Emits the input's fields that it keeps, and then the computed ones in order."
}

// Declare implements topology.BoltType.
func (m Map) Declare(sources []topology.Source) (topology.Declaration, error) {
	b, err := m.build(sources)
	if err != nil {
		return topology.Declaration{}, err
	}
	d := topology.Fields(b.fields...)
	d.Types = b.types()
	return d, nil
}

// OpenBolt implements topology.BoltType.
func (m Map) OpenBolt(task topology.Task) (topology.Bolt, error) {
	b, err := m.build(graph.Inputs(task))
	if err == nil {
		err = b.checkEventTime(task.Spec().Component(task.Component()).EventTime)
	}
	return &b, topology.Fatal(err)
}

func (m Map) build(sources []topology.Source) (b mapper, err error) {
	if len(m.Fields) == 0 && len(m.Drop) == 0 {
		return b, setting.Errorf("fields", "a map bolt needs fields to compute, as in [{name: total, expr: price * quantity}], or to drop")
	}
	if err := checkCount("fields", len(m.Fields), topology.MaxFields); err != nil {
		return b, err
	}
	in := newInput(sources)
	for i, field := range m.Fields {
		path := fmt.Sprintf("fields[%d]", i)
		switch {
		case field.Name == "":
			return b, setting.Errorf(path+".name", "a field needs a name")
		case slices.Contains(b.names, field.Name):
			return b, setting.Errorf(path+".name", "the field %.80q is listed twice", field.Name)
		case field.Expr == "" && !slices.Contains(in.fields, field.Name):
			return b, setting.Errorf(path+".name", "%.80q needs an expr, since the input has only %q", field.Name, in.fields)
		case field.Expr == "":
			field.Expr = "$env[" + strconv.Quote(field.Name) + "]"
		}
		e, err := in.compile(field.Expr, expression.Compile)
		if err != nil {
			return b, setting.Wrap(path+".expr", err)
		}
		b.names, b.expressions = append(b.names, field.Name), append(b.expressions, e)
	}
	b.results = make([]*expression.Value, len(m.Fields))
	b.shape, err = newShape(in, b.names, m.Keep, m.Drop)
	return b, err
}

type mapper struct {
	shape
	names       []string
	expressions []*expression.Expression
	results     []*expression.Value
}

// types returns those of the fields that are kept or copied.
func (m *mapper) types() map[string]value.Type {
	types := map[string]value.Type{}
	inherit := func(name string, field int) {
		if t, ok := m.in.types[m.in.fields[field]]; ok {
			types[name] = t
		}
	}
	for _, field := range m.kept {
		inherit(m.in.fields[field], field)
	}
	for i, e := range m.expressions {
		if field, copied := e.Field(); copied {
			inherit(m.names[i], field)
		}
	}
	return types
}

// checkEventTime refuses a unit, format or zone for a field that its expression has already made a time.
func (m *mapper) checkEventTime(e *topology.EventTime) error {
	if !e.Converts() {
		return nil
	}
	if i := slices.Index(m.names, e.Field); i >= 0 && m.expressions[i].GivesTime() {
		return fmt.Errorf("the expression of %q gives a time, so the unit, format and zone of event_time would be ignored; "+
			`pass them to date, as in date(x, "", "Europe/Paris")`, e.Field)
	}
	return nil
}

// Execute computes every field before it starts the row, so that a failure leaves nothing behind.
func (m *mapper) Execute(t topology.Tuple, out topology.Output) (err error) {
	m.in.take(t)
	for i, e := range m.expressions {
		if _, copied := e.Field(); copied {
			continue
		}
		m.results[i], err = e.Eval(m.in)
		if err != nil {
			return topology.BadRecord(fmt.Errorf("field %q: %w", m.names[i], err))
		}
	}
	row := m.row(out)
	for i, e := range m.expressions {
		if field, copied := e.Field(); copied {
			graph.CopyFields(row, m.in.tuple, m.in.places[field])
		} else if scalar, ok := m.results[i].Scalar(); ok {
			row.Scalar(scalar)
		} else {
			row.Any(m.results[i].Any())
		}
	}
	return topology.BadRecord(row.TryEmit())
}
