package transform

import (
	"cmp"

	"github.com/galestream/gale/components/internal/graph"
	"github.com/galestream/gale/components/internal/schema"
	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/topology"
)

// JSON parses a field that holds a JSON object. It emits the input's fields that it keeps, and then Fields.
type JSON struct {
	Field  string            `json:"field,omitempty" doc:"The field that holds the JSON, as text or bytes. The input's first by default."`
	Fields []string          `json:"fields" doc:"Required. The keys to take, in order. A name with dots reaches into nested objects, and a missing key gives nil."`
	Types  map[string]string `json:"types,omitempty" doc:"The types of fields, by name: text, int, decimal, float, bool or time. By default a field is as its JSON has it."`
	Keep   bool              `json:"keep,omitempty" doc:"Emits the input's fields first, except those named in fields. False by default."`
	Drop   []string          `json:"drop,omitempty" doc:"Keeps all the input's fields except these. None by default."`
}

// About describes it for `gale components`.
func (JSON) About() string {
	return "Parses a JSON object in a field. Emits the input's fields that it keeps, and then the listed keys."
}

// Declare implements topology.BoltType.
func (j JSON) Declare(sources []topology.Source) (topology.Declaration, error) {
	p, err := j.build(nil, sources)
	return schema.Declare(p.fields, j.Types, ""), err
}

// OpenBolt implements topology.BoltType.
func (j JSON) OpenBolt(task topology.Task) (topology.Bolt, error) {
	p, err := j.build(task, graph.Inputs(task))
	return &p, topology.Fatal(err)
}

// build takes a nil task to check the settings.
func (j JSON) build(task topology.Task, sources []topology.Source) (jsonParser, error) {
	if err := cmp.Or(setting.CheckTextField(sources, j.Field, "parse"), checkCount("fields", len(j.Fields), topology.MaxFields)); err != nil {
		return jsonParser{}, err
	}
	decoder, err := schema.JSONDecoder(task, j.Fields, j.Types)
	if err != nil {
		return jsonParser{}, err
	}
	shape, err := newShape(newInput(sources), j.Fields, j.Keep, j.Drop)
	return jsonParser{shape, j.Field, decoder}, err
}

type jsonParser struct {
	shape
	field   string
	decoder *jsonrow.Decoder
}

func (p *jsonParser) Execute(t topology.Tuple, out topology.Output) error {
	p.in.take(t)
	text, err := p.in.text(p.field)
	if err != nil {
		return err
	}
	if err := p.decoder.Parse(text); err != nil {
		return topology.BadRecord(err)
	}
	return topology.BadRecord(p.decoder.AddTo(p.row(out)).TryEmit())
}
