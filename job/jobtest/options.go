// Package jobtest tests a job without a cluster. Complete runs a whole topology to its end.
//
// A driver runs one spout or bolt, through the same code as a worker, with a clock that moves only when told to. Open
// one with Bolt, BoltFunc, UseBolt, Spout or UseSpout, which mirror the methods of topology.Builder,
// and Close it at the end.
//
// Call a driver from one goroutine at a time, as Gale calls a task. Reading what was emitted, what was
// reported and what became of an input is safe from any goroutine.
package jobtest

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

// Option describes the task under test and the topology around it.
type Option func(*setup)

type setup struct {
	id           string
	index, count int
	workers      int
	config       topology.Config
	inputs       []topology.Source
	streams      []topology.Stream
	tick         time.Duration
	receivers    []receiver
	run          *Run
	log          *slog.Logger
	stateful     bool
	saved        *Checkpoint
	resources    string
	restarted    bool
	volatile     bool
	decode       func(encoded []byte) any
}

type receiver struct {
	id, stream string
	tasks      int
}

func newSetup(id string, options []Option) *setup {
	s := &setup{id: id, count: 1, workers: 1, run: NewRun(), log: slog.Default(), decode: wire.ToAny}
	for _, option := range options {
		option(s)
	}
	return s
}

// Named sets the component's id, which is "spout" or "bolt" by default.
func Named(id string) Option { return func(s *setup) { s.id = id } }

// AsTask makes the task the one at index, from 0, among count. It is the only one by default.
func AsTask(index, count int) Option { return func(s *setup) { s.index, s.count = index, count } }

// In puts the task in a Run that it shares with others. By default it has one to itself.
func In(run *Run) Option { return func(s *setup) { s.run = run } }

// Restarted makes Task.Restarted true, as it is after a crash.
func Restarted() Option { return func(s *setup) { s.restarted = true } }

// Volatile makes Task.Durable false, as it is in a local run whose state is not kept.
func Volatile() Option { return func(s *setup) { s.volatile = true } }

// Exact makes Emit.Values as topology.Value.Exact gives them: a decimal is a value.Decimal, and a duration a time.Duration.
func Exact() Option { return func(s *setup) { s.decode = wire.ToExact } }

// Resources sets the folder that Task.Resources gives.
func Resources(dir string) Option { return func(s *setup) { s.resources = dir } }

// Workers sets the number of workers that the spec names.
func Workers(n int) Option { return func(s *setup) { s.workers = n } }

// Config sets the topology's settings.
func Config(config topology.Config) Option { return func(s *setup) { s.config = config } }

// Logger sets the task's log, which is slog.Default by default.
func Logger(log *slog.Logger) Option { return func(s *setup) { s.log = log } }

// Fields declares the fields of the component's default stream.
func Fields(names ...string) Option { return Stream(topology.DefaultStream, names...) }

// Stream declares a named stream of the component, and its fields.
func Stream(name string, fields ...string) Option {
	return func(s *setup) { s.streams = append(s.streams, topology.Stream{Name: name, Fields: fields}) }
}

// Tick sets how often a bolt, which must be a Ticker, is called as its clock advances.
func Tick(every time.Duration) Option { return func(s *setup) { s.tick = every } }

// Stateful lets a bolt use managed state. It needs an input with the fields or the global grouping.
func Stateful() Option { return func(s *setup) { s.stateful = true } }

// Restored opens a bolt with its share of the state, and with the time, that a checkpoint has.
func Restored(c *Checkpoint) Option { return func(s *setup) { s.saved = c } }

// From gives a bolt an input: the shuffled default stream of a component that emits these fields.
func From(component string, fields ...string) Option {
	return Read(topology.Input{From: component}, fields...)
}

// Read gives a bolt an input on any stream, with any grouping but Custom. The stream has these fields.
func Read(in topology.Input, fields ...string) Option {
	return func(s *setup) { s.inputs = append(s.inputs, topology.Source{Input: in, Available: fields}) }
}

// DirectTo adds a bolt with that many tasks, which reads one of the component's streams with the direct
// grouping. Task.Tasks gives their ids.
func DirectTo(component, stream string, tasks int) Option {
	return func(s *setup) { s.receivers = append(s.receivers, receiver{component, stream, tasks}) }
}

// build completes the topology around the component under test, which add puts in, so that it is
// validated as a real one would be.
func (s *setup) build(add func(*topology.Builder)) (*topology.Spec, error) {
	b := topology.New("test")
	b.Workers, b.Config = s.workers, s.config
	add(b)
	sources := map[string]*topology.SpoutNode{}
	for _, in := range s.inputs {
		if sources[in.From] == nil {
			sources[in.From] = b.Spout(in.From, nil)
		}
		sources[in.From].Stream(cmp.Or(in.Stream, topology.DefaultStream), in.Available...)
		if len(in.Available) > 0 {
			// The test moves the watermark, so any field will do.
			sources[in.From].EventTime(topology.EventTime{Field: in.Available[0]})
		}
	}
	for _, r := range s.receivers {
		b.Bolt(r.id, nil).Parallelism(r.tasks).Read(topology.Input{From: s.id, Stream: r.stream, Grouping: topology.Direct})
	}
	top, err := b.Build()
	if err != nil {
		return nil, err
	}
	return top.Spec, nil
}
