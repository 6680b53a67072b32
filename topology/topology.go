package topology

import (
	"errors"
	"fmt"
)

// Declarer is the part that SpoutType and BoltType share.
type Declarer interface {
	// Declare checks the type's settings against its inputs, of which a spout has none, and says what
	// it emits. It runs when the topology is built and must not touch the outside world. A *SpecError
	// says where in the component the mistake is, as in "with.path".
	Declare(inputs []Source) (Declaration, error)
}

// SpoutType is a ready-made spout: its settings, and the code that opens a task from them.
type SpoutType interface {
	Declarer
	// OpenSpout makes the instance for one task. After an error it is called again, with back-off.
	OpenSpout(task Task) (Spout, error)
}

// Renewer is a SpoutType whose tasks agree on where its input ends. A local run with a state folder calls Renew
// before it opens any task, so that the spout can include the input that has arrived since the last run.
type Renewer interface {
	// Renew changes the maps in place. Its changes are stored all at once, or after an error not at all.
	Renew(stored Stored) error
}

// Stored is what earlier runs have stored for one spout.
type Stored struct {
	// Agreed is by the keys of Task.Agree, and Positions by split. Neither is nil.
	Agreed, Positions map[string]string
}

// BoltType is a ready-made bolt: its settings, and the code that opens a task from them.
type BoltType interface {
	Declarer
	// OpenBolt makes the instance for one task. After an error it is called again, with back-off.
	OpenBolt(task Task) (Bolt, error)
}

// Chainable is a BoltType whose Execute takes microseconds, and to which it makes no difference which task gets a tuple.
// If the bolt is stateless, and reads with a shuffle from a component of the same parallelism, the two form a chain: each
// sending executor has one partner, if possible in its own worker, and uses the others only while that is behind.
type Chainable interface {
	Chainable() bool
}

// Chooser is a custom grouping. It appends to chosen the tasks that are to get a tuple, as indexes
// from 0 to tasks-1, and returns the result. Calls for one executor never overlap, but those for
// different executors do.
type Chooser func(t Tuple, tasks int, chosen []int) []int

// Code is the part of a topology that a Spec cannot carry, by component id.
type Code struct {
	Spouts map[string]SpoutType
	Bolts  map[string]BoltType
	// Choosers holds the custom groupings of a bolt, by the index of the input.
	Choosers map[string]map[int]Chooser
}

// Topology is a valid spec together with its code.
type Topology struct {
	Spec *Spec
	Code Code
}

// Assemble has every component of a spec declare itself, and validates the result. A mistake is
// returned as a *SpecError. The spec is not modified.
func Assemble(spec *Spec, code Code) (*Topology, error) {
	spec = spec.Clone()
	err := spec.resolve(func(c *Component, inputs []Source) (Declaration, error) {
		for i, in := range inputs {
			if in.Grouping == Custom && code.Choosers[c.ID][i] == nil {
				return Declaration{}, faultf(fmt.Sprintf("inputs[%d].grouping", i), "a custom grouping needs a Chooser, which only a Go program can give")
			}
		}
		if spout := code.Spouts[c.ID]; spout != nil && len(inputs) == 0 {
			return spout.Declare(nil)
		}
		if bolt := code.Bolts[c.ID]; bolt != nil && len(inputs) > 0 {
			return bolt.Declare(inputs)
		}
		return Declaration{}, errors.New("it has no code")
	})
	if err != nil {
		return nil, err
	}
	return &Topology{Spec: spec, Code: code}, nil
}
