package topology

import (
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/galestream/gale/topology/value"
)

// DefaultStream is the stream that is meant when none is named.
const DefaultStream = "default"

// Spec describes a topology without its code. It is what a cluster stores and schedules.
type Spec struct {
	Name    string      `json:"name"`
	Workers int         `json:"workers"`
	Config  Config      `json:"config"`
	Spouts  []Component `json:"spouts"`
	Bolts   []Component `json:"bolts,omitempty"`
	// Resources names the folder in which shell components run: by its path, or on a cluster by the SHA-256
	// of its uploaded tar file.
	Resources string `json:"resources,omitempty"`
}

// Config holds the settings of a whole topology. A zero field takes its default.
type Config struct {
	// Guarantee is ExactlyOnce by default if any bolt is stateful, and else AtLeastOnce.
	Guarantee Guarantee `json:"guarantee,omitempty"`
	// CheckpointInterval is 1s by default. A checkpoint that takes longer than CheckpointTimeout, 30s by default, is aborted.
	CheckpointInterval Duration `json:"checkpoint_interval,omitempty"`
	CheckpointTimeout  Duration `json:"checkpoint_timeout,omitempty"`
	// StateMemory is how much of its state each worker keeps in memory. The rest is on its disk. By default it is a third
	// of what the worker's executors request, or else of its slot's share of the node's memory.
	StateMemory Size `json:"state_memory,omitempty" since:"2"`
	// MessageTimeout is how long a spout's tuple may take to be fully processed before it is replayed. It is 30s by default.
	MessageTimeout Duration `json:"message_timeout,omitempty"`
	// MaxPending fixes how many unacked tuples each spout task may have. By default the limit adapts to
	// what the bolts can finish well within the timeout.
	MaxPending int `json:"max_pending,omitempty"`
	// Ackers is the number of acker executors: one for each worker by default. With none, nothing is
	// tracked and the guarantee is at most once.
	Ackers *int `json:"ackers,omitempty"`
	// MaxAttempts is how many times a record may fail through its own fault before OnFailure applies. It is
	// 5 by default.
	MaxAttempts int `json:"max_attempts,omitempty"`
	// OnFailure says what becomes of a record that has used up its attempts.
	OnFailure FailurePolicy `json:"on_failure,omitempty"`
	// Priority orders topologies for the resource-aware scheduler, which evicts lower ones to fit higher ones.
	Priority int `json:"priority,omitempty"`
	// NodeLabels restricts the workers to the nodes that have all these labels.
	NodeLabels map[string]string `json:"node_labels,omitempty"`
	// Debug logs every emit.
	Debug bool `json:"debug,omitempty"`
	// Params are the user's own settings.
	Params map[string]string `json:"params,omitempty"`
}

// FailurePolicy says what becomes of a record that always fails.
type FailurePolicy string

// The failure policies.
const (
	// DeadLetter stores the record and goes on. It is the default.
	DeadLetter FailurePolicy = "dead-letter"
	// Halt fails the topology.
	Halt FailurePolicy = "halt"
)

// Component describes one spout or bolt.
type Component struct {
	ID string `json:"id"`
	// Type names a ready-made component, and With holds its settings. Both are empty for a
	// program's own components.
	Type string          `json:"type,omitempty"`
	With json.RawMessage `json:"with,omitempty"`
	// Sealed takes the place of With in a cluster's stored copy, if With has a Secret's text. A spec file cannot set it.
	Sealed Sealed `json:"sealed,omitempty"`
	// Parallelism is the number of executors, which are goroutines.
	Parallelism int `json:"parallelism"`
	// Tasks is the number of instances, which the executors share. Zero means one for each.
	Tasks  int     `json:"tasks,omitempty"`
	Inputs []Input `json:"inputs,omitempty"`
	// Requests is what each executor needs.
	Requests Resources `json:"requests,omitzero"`
	// EventTime makes it a source of watermarks.
	EventTime *EventTime `json:"event_time,omitempty"`
	// Declared is what the component's code says about itself. A spec file cannot set it.
	Declared Declaration `json:"declared,omitzero"`
}

// TaskCount is the number of tasks that the component has.
func (c *Component) TaskCount() int { return max(c.Tasks, c.Parallelism) }

// Declaration is what a component's code says about itself.
type Declaration struct {
	Streams []Stream `json:"streams,omitempty"`
	// Types has the fields of the default stream whose values are sure to be of one type, or nil. It lets the bolts
	// that read them refuse a mismatch in their Declare. A Spec does not keep it.
	Types map[string]value.Type `json:"-"`
	// Tick is the interval of a Ticker's calls.
	Tick Duration `json:"tick,omitempty"`
	// Stateful marks a bolt that uses managed state, and NeedsEventTime one that needs watermarks on its keyed inputs.
	Stateful       bool `json:"stateful,omitempty"`
	NeedsEventTime bool `json:"needs_event_time,omitempty"`
	// StateShape describes, in words, the settings that give the state its meaning, as in "windows of 1m".
	// An update that changes it cannot keep the state.
	StateShape string `json:"state_shape,omitempty"`
	// Endpoints are what it serves to callers outside the cluster. Its instances are then http.Handlers, which
	// are called from other goroutines.
	Endpoints []Endpoint `json:"endpoints,omitempty"`
}

// Endpoint is a name under which nodes forward calls to a component. Two live topologies cannot share one.
type Endpoint struct {
	// Kind is the sort of call, such as "drpc".
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Public lets it be called with no token.
	Public bool `json:"public,omitempty"`
}

// Serving returns the component that has an endpoint, or nil.
func (s *Spec) Serving(kind, name string) (*Component, Endpoint) {
	for c := range s.Components() {
		for _, e := range c.Declared.Endpoints {
			if e.Kind == kind && e.Name == name {
				return c, e
			}
		}
	}
	return nil, Endpoint{}
}

// Fields returns the Declaration of a component that has only a default stream.
func Fields(names ...string) Declaration {
	return Declaration{Streams: []Stream{{Name: DefaultStream, Fields: names}}}
}

// Stream is a component's output.
type Stream struct {
	Name   string   `json:"name"`
	Fields []string `json:"fields"`
}

// Input subscribes a bolt to one stream.
type Input struct {
	From string `json:"from"`
	// Stream is DefaultStream if empty.
	Stream string `json:"stream,omitempty"`
	// Grouping is Shuffle if empty.
	Grouping Grouping `json:"grouping,omitempty"`
	// Fields make up the key of ByFields and PartialKey.
	Fields []string `json:"fields,omitempty"`
}

// Grouping says which of a bolt's tasks get a tuple.
type Grouping string

// The groupings.
const (
	// Shuffle spreads tuples evenly over all tasks.
	Shuffle Grouping = "shuffle"
	// ByFields sends equal keys to the same task.
	ByFields Grouping = "fields"
	// PartialKey shares each key between two tasks, which evens out hot keys.
	PartialKey Grouping = "partial-key"
	// All sends a copy to every task.
	All Grouping = "all"
	// Global sends everything to the first task.
	Global Grouping = "global"
	// None picks a task at random.
	None Grouping = "none"
	// Direct lets the sender name the task, with Output.Direct.
	Direct Grouping = "direct"
	// LocalOrShuffle shuffles among the tasks in the sender's worker, or among all if it has none.
	LocalOrShuffle Grouping = "local-or-shuffle"
	// Custom asks a Chooser.
	Custom Grouping = "custom"
)

var groupings = []Grouping{Shuffle, ByFields, PartialKey, All, Global, None, Direct, LocalOrShuffle, Custom}

// Components yields the spouts and then the bolts.
func (s *Spec) Components() iter.Seq[*Component] {
	return func(yield func(*Component) bool) {
		for _, list := range [][]Component{s.Spouts, s.Bolts} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
	}
}

// Component returns the spout or bolt with an id, or nil.
func (s *Spec) Component(id string) *Component {
	for c := range s.Components() {
		if c.ID == id {
			return c
		}
	}
	return nil
}

// StreamIndex returns the index of a stream among the component's, or -1.
func (c *Component) StreamIndex(name string) int {
	return slices.IndexFunc(c.Declared.Streams, func(s Stream) bool { return s.Name == name })
}

// Clone returns a copy that shares no memory with s.
func (s *Spec) Clone() *Spec {
	clone := *s
	clone.Spouts, clone.Bolts = slices.Clone(s.Spouts), slices.Clone(s.Bolts)
	for c := range clone.Components() {
		c.With, c.Inputs, c.Declared.Streams = slices.Clone(c.With), slices.Clone(c.Inputs), slices.Clone(c.Declared.Streams)
		c.Sealed = slices.Clone(c.Sealed)
		if c.EventTime != nil {
			c.EventTime = new(*c.EventTime)
		}
		c.Declared.Endpoints = slices.Clone(c.Declared.Endpoints)
		for i := range c.Inputs {
			c.Inputs[i].Fields = slices.Clone(c.Inputs[i].Fields)
		}
		for i := range c.Declared.Streams {
			c.Declared.Streams[i].Fields = slices.Clone(c.Declared.Streams[i].Fields)
		}
	}
	clone.Config.Params, clone.Config.NodeLabels = maps.Clone(s.Config.Params), maps.Clone(s.Config.NodeLabels)
	if s.Config.Ackers != nil {
		clone.Config.Ackers = new(*s.Config.Ackers)
	}
	return &clone
}

// Duration is a time.Duration that is written as text, such as "30s" or "7d".
type Duration time.Duration

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	v, err := value.ParseDuration(string(text))
	if err != nil {
		return err
	}
	*d = Duration(v)
	return nil
}

// Path is a setting of a ready-made component that names a file or folder. In a spec file it may be
// relative to the file's folder; by the time a cluster sees it, it must be absolute.
type Path string

// Glob is like Path, but may hold the wildcards of filepath.Match.
type Glob string
