package main

import (
	"context"
	"fmt"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/job"
	"github.com/galestream/gale/topology"
)

// style is one way for a Go program to pass a record.
type style struct {
	fields []string
	emit   func(topology.Output, *record)
	read   func(topology.Tuple, *record) error
}

var styles = map[string]style{
	"row": {columns, func(out topology.Output, r *record) {
		out.Row().Int(r.ID).Int(r.TS).String(r.Meter).String(r.Site).Int(r.Watts).String(r.Price).String(r.Note).Emit()
	}, readFields},
	"emit": {columns, func(out topology.Output, r *record) { out.Emit(r.ID, r.TS, r.Meter, r.Site, r.Watts, r.Price, r.Note) }, readFields},
	"struct": {
		[]string{"reading"},
		func(out topology.Output, r *record) { out.Emit(*r) },
		func(in topology.Tuple, r *record) error { return in.Decode("reading", r) },
	},
}

func readFields(in topology.Tuple, r *record) error {
	*r = record{in.Int("id"), in.Int("ts"), in.String("meter"), in.String("site"), in.Int("watts"), in.String("price"), in.String("note")}
	return nil
}

// goJob is a spout that makes the records, and a bolt that reads all their fields and passes on the sample.
func goJob(style string) pipeline {
	return pipeline{steps: []step{sample}, sink: fileSink, source: func(_ context.Context, t *trial) (source, error) {
		return source{program: []string{"job", style, fmt.Sprint(t.n), t.output()}, read: generated(t.n)}, nil
	}}
}

// runJob is the program of goJob.
func runJob(args []string) {
	s, n, dir := styles[args[0]], int(atoi(args[1])), args[2]
	b := topology.New("job")
	b.Workers = 3
	b.Spout("readings", func(topology.Task) (topology.Spout, error) {
		i, r := 0, new(record)
		return topology.SpoutFunc(func(out topology.Output) error {
			if i == n {
				return topology.ErrEnd
			}
			*r = recordAt(i)
			i++
			s.emit(out, r)
			return nil
		}), nil
	}).Fields(s.fields...)
	r := new(record)
	b.BoltFunc("sample", func(in topology.Tuple, out topology.Output) error {
		err := s.read(in, r)
		if err == nil && isSampled(r) {
			s.emit(out, r)
		}
		return err
	}).Fields(s.fields...).Shuffle("readings")
	b.UseBolt("out", file.Bolt{Dir: topology.Path(dir)}).Shuffle("sample")
	job.Main(b)
}
