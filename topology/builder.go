package topology

import (
	"cmp"
	"errors"
	"slices"
	"time"
)

// Builder wires spouts and bolts into a topology. Mistakes are reported by Build.
type Builder struct {
	// Workers is the number of worker processes on a cluster: 1 by default.
	Workers int
	// Config holds the topology's settings.
	Config Config
	// Resources is the path of a folder to ship to the workers, in which shell components run.
	Resources string

	name   string
	spouts []*SpoutNode
	bolts  []*BoltNode
}

// New starts a topology.
func New(name string) *Builder { return &Builder{name: name, Workers: 1} }

// Spout adds a spout. open is called once for each task, in the worker that runs it, and again with
// back-off if it returns an error.
func (b *Builder) Spout(id string, open func(Task) (Spout, error)) *SpoutNode {
	return b.UseSpout(id, spoutOpener(open))
}

// UseSpout adds a ready-made spout.
func (b *Builder) UseSpout(id string, spout SpoutType) *SpoutNode {
	n := &SpoutNode{code: spout}
	n.self, n.spec = n, Component{ID: id, Parallelism: 1}
	b.spouts = append(b.spouts, n)
	return n
}

// Bolt adds a bolt. open is called once for each task, in the worker that runs it, and again with
// back-off if it returns an error.
func (b *Builder) Bolt(id string, open func(Task) (Bolt, error)) *BoltNode {
	return b.UseBolt(id, boltOpener(open))
}

// BoltFunc adds a bolt that is a plain function. All its tasks share the function, and may call it concurrently.
func (b *Builder) BoltFunc(id string, execute func(in Tuple, out Output) error) *BoltNode {
	return b.Bolt(id, func(Task) (Bolt, error) { return BoltFunc(execute), nil })
}

// UseBolt adds a ready-made bolt.
func (b *Builder) UseBolt(id string, bolt BoltType) *BoltNode {
	n := &BoltNode{code: bolt, choosers: map[int]Chooser{}}
	n.self, n.spec = n, Component{ID: id, Parallelism: 1}
	b.bolts = append(b.bolts, n)
	return n
}

// Build validates the topology.
func (b *Builder) Build() (*Topology, error) {
	spec := &Spec{Name: b.name, Workers: b.Workers, Config: b.Config, Resources: b.Resources}
	code := Code{Spouts: map[string]SpoutType{}, Bolts: map[string]BoltType{}, Choosers: map[string]map[int]Chooser{}}
	for _, n := range b.spouts {
		spec.Spouts = append(spec.Spouts, n.spec)
		code.Spouts[n.spec.ID] = declaredSpout{n.code, n.spec.Declared}
	}
	for _, n := range b.bolts {
		spec.Bolts = append(spec.Bolts, n.spec)
		code.Bolts[n.spec.ID] = declaredBolt{n.code, n.spec.Declared}
		code.Choosers[n.spec.ID] = n.choosers
	}
	if err := b.checkPlaceholders(); err != nil {
		return nil, err
	}
	t, err := Assemble(spec, code)
	if fault, ok := errors.AsType[*SpecError](err); ok {
		return nil, spec.Describe(fault)
	}
	return t, err
}

// node has the methods that SpoutNode and BoltNode share.
type node[Self any] struct {
	self Self
	spec Component
	// literal has the keys that were given to Literal.
	literal []string
}

// Fields declares the fields of the default stream.
func (n *node[Self]) Fields(names ...string) Self { return n.Stream(DefaultStream, names...) }

// Stream declares a named stream and its fields.
func (n *node[Self]) Stream(name string, fields ...string) Self {
	n.spec.Declared.Streams = append(n.spec.Declared.Streams, Stream{Name: name, Fields: fields})
	return n.self
}

// Parallelism sets the number of executors (goroutines), which is 1 by default.
func (n *node[Self]) Parallelism(executors int) Self {
	n.spec.Parallelism = executors
	return n.self
}

// Tasks sets the number of instances, which is one for each executor by default.
func (n *node[Self]) Tasks(tasks int) Self {
	n.spec.Tasks = tasks
	return n.self
}

// Requests says how much CPU and memory each executor needs.
func (n *node[Self]) Requests(r Resources) Self {
	n.spec.Requests = r
	return n.self
}

// EventTime makes the component a source of watermarks, for a time in the tuples that it emits. Set it on a bolt
// if that is what parses the time. The watermark then still follows the splits of the spouts upstream.
func (n *node[Self]) EventTime(e EventTime) Self {
	n.spec.EventTime = &e
	return n.self
}

// Literal says that some settings of a ready-made component mean just what they say. Without it, Build refuses a
// placeholder such as {day}, $HOME or %Y in a setting that names a place and does not expand it. A key is as in a
// spec file, such as "dir" or "tls.ca".
func (n *node[Self]) Literal(keys ...string) Self {
	n.literal = append(n.literal, keys...)
	return n.self
}

// SpoutNode is a spout in a Builder. Its methods return the node itself, so that calls chain.
type SpoutNode struct {
	node[*SpoutNode]
	code SpoutType
}

// BoltNode is a bolt in a Builder. Its methods return the node itself, so that calls chain.
type BoltNode struct {
	node[*BoltNode]
	code     BoltType
	choosers map[int]Chooser
}

// Tick sets how often the bolt, which must be a Ticker, is called.
func (n *BoltNode) Tick(every time.Duration) *BoltNode {
	n.spec.Declared.Tick = Duration(every)
	return n
}

// Stateful lets the bolt use NewState, NewTable and NewTimers, and makes exactly once the topology's default.
func (n *BoltNode) Stateful() *BoltNode {
	n.spec.Declared.Stateful = true
	return n
}

// Shuffle reads a component's default stream, spread evenly over the bolt's tasks.
func (n *BoltNode) Shuffle(from string) *BoltNode {
	return n.Read(Input{From: from, Grouping: Shuffle})
}

// ByFields reads a component's default stream, with equal keys going to the same task.
func (n *BoltNode) ByFields(from string, key ...string) *BoltNode {
	return n.Read(Input{From: from, Grouping: ByFields, Fields: key})
}

// Global reads a component's default stream into the bolt's first task.
func (n *BoltNode) Global(from string) *BoltNode { return n.Read(Input{From: from, Grouping: Global}) }

// All reads a component's default stream into every task of the bolt.
func (n *BoltNode) All(from string) *BoltNode { return n.Read(Input{From: from, Grouping: All}) }

// Read subscribes to any stream with any grouping but Custom.
func (n *BoltNode) Read(in Input) *BoltNode {
	n.spec.Inputs = append(n.spec.Inputs, in)
	return n
}

// Custom reads a stream into the tasks that choose picks.
func (n *BoltNode) Custom(from, stream string, choose Chooser) *BoltNode {
	n.choosers[len(n.spec.Inputs)] = choose
	return n.Read(Input{From: from, Stream: stream, Grouping: Custom})
}

type spoutOpener func(Task) (Spout, error)

func (spoutOpener) Declare([]Source) (Declaration, error) { return Declaration{}, nil }
func (f spoutOpener) OpenSpout(t Task) (Spout, error)     { return f(t) }

type boltOpener func(Task) (Bolt, error)

func (boltOpener) Declare([]Source) (Declaration, error) { return Declaration{}, nil }
func (f boltOpener) OpenBolt(t Task) (Bolt, error)       { return f(t) }

// declaredSpout and declaredBolt add what was declared in the builder to what the type declares.
type declaredSpout struct {
	SpoutType
	extra Declaration
}

func (d declaredSpout) Declare(inputs []Source) (Declaration, error) {
	return declareWith(d.SpoutType, inputs, d.extra)
}

func (d declaredSpout) Renew(stored Stored) error {
	if r, ok := d.SpoutType.(Renewer); ok {
		return r.Renew(stored)
	}
	return nil
}

type declaredBolt struct {
	BoltType
	extra Declaration
}

func (d declaredBolt) Declare(inputs []Source) (Declaration, error) {
	return declareWith(d.BoltType, inputs, d.extra)
}

func (d declaredBolt) Chainable() bool {
	c, ok := d.BoltType.(Chainable)
	return ok && c.Chainable()
}

func declareWith(t Declarer, inputs []Source, extra Declaration) (Declaration, error) {
	d, err := t.Declare(inputs)
	d.Streams = slices.Concat(d.Streams, extra.Streams)
	d.Tick = cmp.Or(extra.Tick, d.Tick)
	d.Stateful = d.Stateful || extra.Stateful
	return d, err
}
