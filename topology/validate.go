package topology

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/galestream/gale/topology/value"
)

// Limits on a spec.
const (
	MaxWorkers     = 256
	MaxComponents  = 256
	MaxParallelism = 1024 // executors or tasks of one component
	MaxTasks       = 4096 // of all components together
	MaxStreams     = 64   // of one component
	MaxFields      = 256  // of one stream
	MaxPending     = 1 << 18
)

const (
	defaultMessageTimeout = Duration(30 * time.Second)
	minMessageTimeout     = 100 * time.Millisecond
	maxMessageTimeout     = 24 * time.Hour
	minTick               = Duration(time.Millisecond)
	defaultMaxAttempts    = 5
)

// SpecError is a mistake in a spec, and says where it is.
type SpecError struct {
	// Path leads to the mistake, as in "bolts[1].inputs[0].from".
	Path    string
	Message string
}

func (e *SpecError) Error() string { return e.Path + ": " + e.Message }

var listedComponent = regexp.MustCompile(`^(spout|bolt)s\[(\d+)\]`)

// Describe rewrites an error's path to name its component by id and not by position, as in `bolt "count".inputs[0]`.
// That suits a topology that was built in Go, and has no spec file.
func (s *Spec) Describe(fault *SpecError) *SpecError {
	m := listedComponent.FindStringSubmatch(fault.Path)
	if m == nil {
		return fault
	}
	list := s.Bolts
	if m[1] == "spout" {
		list = s.Spouts
	}
	i, _ := strconv.Atoi(m[2])
	return &SpecError{Path: fmt.Sprintf("%s %q%s", m[1], list[i].ID, fault.Path[len(m[0]):]), Message: fault.Message}
}

func faultf(path, format string, args ...any) error {
	return &SpecError{Path: path, Message: fmt.Sprintf(format, args...)}
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,63}$`)

// CheckName says why a name cannot be that of a topology, component, stream or node.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%.80q is not a valid name; use 1 to 63 letters, digits, - or _", name)
	}
	return nil
}

func checkID(path, id string) error {
	if err := CheckName(id); err != nil {
		return faultf(path, "%v", err)
	}
	if strings.HasPrefix(id, "__") {
		return faultf(path, "%q starts with __, which is reserved for Gale", id)
	}
	return nil
}

func checkRange[N int | time.Duration](path string, n, low, high N) error {
	if n < low || n > high {
		return faultf(path, "%v is out of range; it must be from %v to %v", n, low, high)
	}
	return nil
}

// Validate fills in the defaults of a spec whose components have been declared, and returns its first
// mistake as a *SpecError.
func (s *Spec) Validate() error {
	return s.resolve(func(c *Component, _ []Source) (Declaration, error) { return c.Declared, nil })
}

// Source is one input of a bolt as its type sees it when declaring itself.
type Source struct {
	Input
	// Available lists every field of the stream.
	Available []string
	// Types has the fields whose type is known. See Declaration.Types.
	Types map[string]value.Type
}

// resolve validates the spec, asking each component for its declaration once those upstream are known.
func (s *Spec) resolve(declare func(*Component, []Source) (Declaration, error)) error {
	if err := s.checkSettings(); err != nil {
		return err
	}
	paths, err := s.checkComponents()
	if err != nil {
		return err
	}
	order, err := s.upstreamFirst(paths)
	if err != nil {
		return err
	}
	types := map[[2]string]map[string]value.Type{}
	times := timeReadings{}
	for _, c := range order {
		sources, err := s.checkInputs(paths[c.ID], c)
		if err != nil {
			return err
		}
		for i, in := range sources {
			sources[i].Types = types[[2]string{in.From, in.Stream}]
		}
		c.Declared, err = declare(c, sources)
		if err != nil {
			if fault, ok := err.(*SpecError); ok { //nolint:errorlint // a wrapped fault's path would be out of place
				return faultf(paths[c.ID]+"."+fault.Path, "%s", fault.Message)
			}
			return faultf(paths[c.ID], "%s: %v", c.ID, err)
		}
		if err := checkDeclaration(paths[c.ID], c); err != nil {
			return err
		}
		if err := times.add(paths[c.ID], c, sources); err != nil {
			return err
		}
		types[[2]string{c.ID, DefaultStream}] = c.takeTypes()
	}
	return cmp.Or(s.checkGuarantee(paths), s.checkEndpoints(paths), s.checkDirectStreams(paths))
}

func (s *Spec) checkEndpoints(paths map[string]string) error {
	for c := range s.Components() {
		for _, e := range c.Declared.Endpoints {
			if first, _ := s.Serving(e.Kind, e.Name); first != c {
				return faultf(paths[c.ID], "%s serves %s %.80q, as %s does", c.ID, e.Kind, e.Name, first.ID)
			}
		}
	}
	return nil
}

func (s *Spec) checkSettings() error {
	if err := CheckName(s.Name); err != nil {
		return faultf("name", "%v", err)
	}
	c := &s.Config
	c.MessageTimeout = cmp.Or(c.MessageTimeout, defaultMessageTimeout)
	c.MaxAttempts = cmp.Or(c.MaxAttempts, defaultMaxAttempts)
	c.OnFailure = cmp.Or(c.OnFailure, DeadLetter)
	if err := checkRange("config.message_timeout", time.Duration(c.MessageTimeout), minMessageTimeout, maxMessageTimeout); err != nil {
		return err
	}
	if c.OnFailure != DeadLetter && c.OnFailure != Halt {
		return faultf("config.on_failure", "unknown policy %.80q; use %s or %s", c.OnFailure, DeadLetter, Halt)
	}
	return cmp.Or(
		checkRange("workers", s.Workers, 1, MaxWorkers),
		checkRange("config.ackers", *cmp.Or(c.Ackers, new(int)), 0, MaxWorkers),
		checkRange("config.max_pending", c.MaxPending, 0, MaxPending),
		checkRange("config.priority", c.Priority, -1000, 1000),
		checkRange("config.max_attempts", c.MaxAttempts, 1, 1000),
		c.StateMemory.check("config.state_memory"),
	)
}

// checkComponents checks what each component can be judged on alone, and returns the path of each.
func (s *Spec) checkComponents() (map[string]string, error) {
	if len(s.Spouts) == 0 {
		return nil, faultf("spouts", "a topology needs at least one spout")
	}
	if n := len(s.Spouts) + len(s.Bolts); n > MaxComponents {
		return nil, faultf("bolts", "%d components are too many; the limit is %d", n, MaxComponents)
	}
	paths := map[string]string{}
	tasks := 0
	for c := range s.Components() {
		spout := len(paths) < len(s.Spouts)
		path := fmt.Sprintf("bolts[%d]", len(paths)-len(s.Spouts))
		if spout {
			path = fmt.Sprintf("spouts[%d]", len(paths))
		}
		if err := cmp.Or(checkID(path+".id", c.ID), checkRange(path+".parallelism", c.Parallelism, 1, MaxParallelism), c.Requests.check(path+".requests")); err != nil {
			return nil, err
		}
		tasks += c.TaskCount()
		switch {
		case paths[c.ID] != "":
			return nil, faultf(path+".id", "duplicate id %q, which %s has too", c.ID, paths[c.ID])
		case c.Tasks != 0 && (c.Tasks < c.Parallelism || c.Tasks > MaxParallelism):
			return nil, faultf(path+".tasks", "%d is out of range; it must be from the parallelism, %d, to %d", c.Tasks, c.Parallelism, MaxParallelism)
		case tasks > MaxTasks:
			return nil, faultf(path+".parallelism", "the topology has more than %d tasks, which is the limit", MaxTasks)
		case spout && len(c.Inputs) > 0:
			return nil, faultf(path+".inputs", "%q is a spout, so it cannot have inputs", c.ID)
		case !spout && len(c.Inputs) == 0:
			return nil, faultf(path+".inputs", "bolt %q has no inputs, so it would never get a tuple", c.ID)
		}
		paths[c.ID] = path
	}
	return paths, nil
}

// upstreamFirst orders the components so that each follows all that it reads from.
func (s *Spec) upstreamFirst(paths map[string]string) ([]*Component, error) {
	var order []*Component
	done := map[string]bool{}
	var visit func(c *Component, trail []string) error
	visit = func(c *Component, trail []string) error {
		if done[c.ID] {
			return nil
		}
		trail = append(trail, c.ID)
		for i, in := range c.Inputs {
			path := fmt.Sprintf("%s.inputs[%d].from", paths[c.ID], i)
			source := s.Component(in.From)
			if source == nil {
				return faultf(path, "unknown component %.80q; there are %s", in.From, strings.Join(s.ComponentIDs(), ", "))
			}
			if start := slices.Index(trail, in.From); start >= 0 {
				cycle := append(slices.Clone(trail[start:]), in.From)
				slices.Reverse(cycle)
				return faultf(path, "this input closes a cycle: %s", strings.Join(cycle, " -> "))
			}
			if err := visit(source, trail); err != nil {
				return err
			}
		}
		done[c.ID] = true
		order = append(order, c)
		return nil
	}
	for c := range s.Components() {
		if err := visit(c, nil); err != nil {
			return nil, err
		}
	}
	return order, nil
}

// ComponentIDs lists the spouts and then the bolts.
func (s *Spec) ComponentIDs() []string {
	var ids []string
	for c := range s.Components() {
		ids = append(ids, c.ID)
	}
	return ids
}

func (s *Spec) checkInputs(componentPath string, c *Component) ([]Source, error) {
	var sources []Source
	for i := range c.Inputs {
		in, path := &c.Inputs[i], fmt.Sprintf("%s.inputs[%d]", componentPath, i)
		in.Stream, in.Grouping = cmp.Or(in.Stream, DefaultStream), cmp.Or(in.Grouping, Shuffle)
		source := s.Component(in.From)
		stream := source.StreamIndex(in.Stream)
		keyed := in.Grouping == ByFields || in.Grouping == PartialKey
		switch {
		case len(source.Declared.Streams) == 0:
			return nil, faultf(path+".from", "%s reads from %s, which declares no output fields", c.ID, in.From)
		case stream < 0:
			return nil, faultf(path+".stream", "%s reads stream %.80q, which %s does not declare", c.ID, in.Stream, in.From)
		case slices.ContainsFunc(sources, func(o Source) bool { return o.From == in.From && o.Stream == in.Stream }):
			return nil, faultf(path, "%s reads stream %q of %s twice", c.ID, in.Stream, in.From)
		case !slices.Contains(groupings, in.Grouping):
			return nil, faultf(path+".grouping", "unknown grouping %.80q; use one of %q", in.Grouping, groupings)
		case keyed && len(in.Fields) == 0:
			return nil, faultf(path+".fields", "the %s grouping of %s needs at least one field", in.Grouping, c.ID)
		case !keyed && len(in.Fields) > 0:
			return nil, faultf(path+".fields", "the %s grouping of %s takes no fields; did you mean grouping: %s?", in.Grouping, c.ID, ByFields)
		}
		available := source.Declared.Streams[stream].Fields
		for j, field := range in.Fields {
			if !slices.Contains(available, field) {
				return nil, faultf(fmt.Sprintf("%s.fields[%d]", path, j), "unknown field %.80q; %s emits %q", field, in.From, available)
			}
			if slices.Index(in.Fields, field) != j {
				return nil, faultf(fmt.Sprintf("%s.fields[%d]", path, j), "field %q is in the key twice", field)
			}
		}
		sources = append(sources, Source{Input: *in, Available: available})
	}
	return sources, nil
}

// takeTypes removes the types from a component's declaration, and returns those of its default stream's tuples.
func (c *Component) takeTypes() map[string]value.Type {
	types := map[string]value.Type{}
	maps.Copy(types, c.Declared.Types)
	c.Declared.Types = nil
	if c.EventTime.Converts() {
		types[c.EventTime.Field] = value.TypeTime
	}
	return types
}

func checkDeclaration(path string, c *Component) error {
	d := c.Declared
	if d.Tick != 0 && d.Tick < minTick {
		return faultf(path, "%s ticks every %v; the shortest interval is %v", c.ID, time.Duration(d.Tick), time.Duration(minTick))
	}
	if len(d.Streams) > MaxStreams {
		return faultf(path, "%s declares %d streams; the limit is %d", c.ID, len(d.Streams), MaxStreams)
	}
	for i, stream := range d.Streams {
		if err := checkID(path, stream.Name); err != nil {
			return err
		}
		if c.StreamIndex(stream.Name) != i {
			return faultf(path, "%s declares stream %q twice", c.ID, stream.Name)
		}
		if len(stream.Fields) > MaxFields {
			return faultf(path, "%s declares %d fields on stream %q; the limit is %d", c.ID, len(stream.Fields), stream.Name, MaxFields)
		}
		for j, field := range stream.Fields {
			if field == "" {
				return faultf(path, "%s declares a field with no name on stream %q", c.ID, stream.Name)
			}
			if slices.Index(stream.Fields, field) != j {
				return faultf(path, "%s declares field %.80q twice on stream %q", c.ID, field, stream.Name)
			}
		}
	}
	return nil
}

// checkDirectStreams refuses a stream that no emit could satisfy.
func (s *Spec) checkDirectStreams(paths map[string]string) error {
	direct := map[[2]string]bool{}
	for _, c := range s.Bolts {
		for i, in := range c.Inputs {
			key := [2]string{in.From, in.Stream}
			if was, seen := direct[key]; seen && was != (in.Grouping == Direct) {
				return faultf(fmt.Sprintf("%s.inputs[%d].grouping", paths[c.ID], i),
					"stream %q of %s has both direct and other subscribers; give the direct ones a stream of their own", in.Stream, in.From)
			}
			direct[key] = in.Grouping == Direct
		}
	}
	return nil
}
