// Package shell has a spout and a bolt that are programs in any language. Each task runs one as a child
// process, speaks Storm's multilang protocol with it, and starts it again if it fails. See docs/shell.md.
package shell

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/topology"
)

const (
	defaultTimeout = 30 * time.Second
	minTimeout     = 100 * time.Millisecond
	maxTimeout     = 24 * time.Hour
)

// Spout emits what a program emits.
type Spout struct {
	Command []string            `json:"command" doc:"Required. The program and its arguments, with no shell. It runs in the resource folder; write ./name for a program there"`
	Fields  []string            `json:"fields,omitempty" doc:"The fields of the default stream, if there is one"`
	Streams map[string][]string `json:"streams,omitempty" doc:"Other streams, as in {alarms: [meter]}"`
	Env     map[string]string   `json:"env,omitempty" doc:"Variables to add to those of the node. A PATH is appended to the node's. These are not secrets: set a password on the nodes instead"`
	Conf    map[string]any      `json:"conf,omitempty" doc:"Values to add to the configuration that the child gets in its handshake"`
	Timeout topology.Duration   `json:"timeout,omitempty" doc:"How long the child may be silent before it counts as hung. 30s by default"`
}

// About describes it for `gale components`.
func (Spout) About() string {
	return "Runs a program in any language that speaks Storm's multilang protocol, and emits what it emits."
}

// Bolt hands its tuples to a program. The settings that it shares with Spout mean the same.
type Bolt struct {
	Command []string            `json:"command" doc:"Required. The program and its arguments, with no shell. It runs in the resource folder; write ./name for a program there"`
	Fields  []string            `json:"fields,omitempty" doc:"The fields of the default stream, if there is one"`
	Streams map[string][]string `json:"streams,omitempty" doc:"Other streams, as in {alarms: [meter]}"`
	Env     map[string]string   `json:"env,omitempty" doc:"Variables to add to those of the node. A PATH is appended to the node's. These are not secrets: set a password on the nodes instead"`
	Conf    map[string]any      `json:"conf,omitempty" doc:"Values to add to the configuration that the child gets in its handshake"`
	Timeout topology.Duration   `json:"timeout,omitempty" doc:"How long the child may be silent before it counts as hung. 30s by default"`
	Tick    topology.Duration   `json:"tick,omitempty" doc:"The interval of tick tuples. There are none by default"`
}

// About describes it for `gale components`.
func (Bolt) About() string {
	return "Passes its tuples to a program in any language that speaks Storm's multilang protocol, and emits what it emits."
}

// program is the settings that a spout and a bolt share.
type program Spout

func (b Bolt) program() program {
	return program{Command: b.Command, Fields: b.Fields, Streams: b.Streams, Env: b.Env, Conf: b.Conf, Timeout: b.Timeout}
}

// Declare implements topology.SpoutType.
func (s Spout) Declare([]topology.Source) (topology.Declaration, error) { return program(s).declare() }

// Declare implements topology.BoltType.
func (b Bolt) Declare([]topology.Source) (topology.Declaration, error) {
	d, err := b.program().declare()
	d.Tick = b.Tick
	return d, err
}

func (p program) timeout() time.Duration { return cmp.Or(time.Duration(p.Timeout), defaultTimeout) }

func (p program) declare() (d topology.Declaration, _ error) {
	if err := p.check(); err != nil {
		return d, err
	}
	if p.Fields != nil {
		d = topology.Fields(p.Fields...)
	}
	for _, name := range slices.Sorted(maps.Keys(p.Streams)) {
		d.Streams = append(d.Streams, topology.Stream{Name: name, Fields: p.Streams[name]})
	}
	return d, nil
}

func (p program) check() error {
	switch {
	case len(p.Command) == 0 || p.Command[0] == "":
		return setting.Errorf("command", "a shell component needs a program and its arguments, as in [python3, split.py]")
	case strings.Contains(strings.Join(p.Command, ""), "\x00"):
		return setting.Errorf("command", "an argument cannot hold a NUL")
	case p.timeout() < minTimeout || p.timeout() > maxTimeout:
		return setting.Errorf("timeout", "%v is out of range; it must be from %v to %v", p.timeout(), minTimeout, maxTimeout)
	}
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		switch {
		case name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(p.Env[name], "\x00"):
			return setting.Errorf("env", "%.80q cannot be set: a name must be text with no = or NUL, and a value text with no NUL", name)
		case slices.Contains(hiddenVariables, name):
			return setting.Errorf("env", "%s is never given to a child", name)
		}
	}
	if _, err := json.Marshal(p.Conf); err != nil {
		return setting.Errorf("conf", "it has no form in JSON: %v", err)
	}
	return nil
}
