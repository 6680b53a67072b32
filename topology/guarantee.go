package topology

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/galestream/gale/topology/value"
)

// Guarantee says how many times each record can take effect when something fails.
type Guarantee string

// The guarantees.
const (
	// AtMostOnce tracks nothing and stores no state, so a failure can lose records.
	AtMostOnce Guarantee = "at-most-once"
	// AtLeastOnce replays records that are not acked, so a failure can cause duplicates.
	AtLeastOnce Guarantee = "at-least-once"
	// ExactlyOnce takes checkpoints, and rolls state and input back to the last one after a failure.
	ExactlyOnce Guarantee = "exactly-once"
)

const (
	defaultCheckpointInterval = Duration(time.Second)
	defaultCheckpointTimeout  = Duration(30 * time.Second)
	minCheckpointInterval     = 10 * time.Millisecond
)

// Guarantee returns the guarantee that was asked for, or else the default.
func (s *Spec) Guarantee() Guarantee {
	switch c := s.Config; {
	case c.Guarantee != "":
		return c.Guarantee
	case c.Ackers != nil && *c.Ackers == 0:
		return AtMostOnce
	case s.Stateful():
		return ExactlyOnce
	}
	return AtLeastOnce
}

// Checkpoints reports whether the topology takes checkpoints.
func (s *Spec) Checkpoints() bool { return s.Guarantee() == ExactlyOnce }

// CheckpointEvery returns the interval between checkpoints, and how long one may take.
func (s *Spec) CheckpointEvery() (interval, timeout time.Duration) {
	return time.Duration(cmp.Or(s.Config.CheckpointInterval, defaultCheckpointInterval)), time.Duration(cmp.Or(s.Config.CheckpointTimeout, defaultCheckpointTimeout))
}

// Stateful reports whether any bolt uses managed state.
func (s *Spec) Stateful() bool {
	return slices.ContainsFunc(s.Bolts, func(c Component) bool { return c.Declared.Stateful })
}

// Ackers is the number of acker executors.
func (s *Spec) Ackers() int {
	switch {
	case s.Guarantee() != AtLeastOnce:
		return 0
	case s.Config.Ackers != nil:
		return *s.Config.Ackers
	}
	return s.Workers
}

func (s *Spec) checkGuarantee(paths map[string]string) error {
	stateful := slices.IndexFunc(s.Bolts, func(c Component) bool { return c.Declared.Stateful })
	switch g := s.Guarantee(); {
	case g != AtMostOnce && g != AtLeastOnce && g != ExactlyOnce:
		return faultf("config.guarantee", "unknown guarantee %.80q; use %s, %s or %s", g, ExactlyOnce, AtLeastOnce, AtMostOnce)
	case g == AtLeastOnce && s.Ackers() == 0:
		return faultf("config.ackers", "%s needs ackers; leave out one of the two settings", g)
	case g == AtLeastOnce && stateful >= 0:
		return faultf("config.guarantee", "%s keeps state, which %s would lose in a crash and count twice on a replay; leave the setting out", s.Bolts[stateful].ID, g)
	}
	interval, timeout := s.CheckpointEvery()
	if err := cmp.Or(
		checkRange("config.checkpoint_interval", interval, minCheckpointInterval, maxMessageTimeout),
		checkRange("config.checkpoint_timeout", timeout, minMessageTimeout, maxMessageTimeout),
	); err != nil {
		return err
	}
	for component := range s.Components() {
		if err := cmp.Or(checkKeys(paths[component.ID], component), s.checkEventTime(paths[component.ID], component)); err != nil {
			return err
		}
	}
	return nil
}

// checkKeys makes sure that a stateful bolt's keys have one form.
func checkKeys(path string, c *Component) error {
	if !c.Declared.Stateful {
		return nil
	}
	keys := c.KeyStream()
	if keys == nil && slices.ContainsFunc(c.Inputs, func(in Input) bool { return in.Grouping == All }) {
		return nil // It can have a Broadcast.
	}
	if keys == nil {
		return faultf(path+".inputs", "%s keeps state for each key, so it needs an input with the %s grouping, or the %s one for a single key", c.ID, ByFields, Global)
	}
	for i, in := range c.Inputs {
		if in.keyed() && len(in.Fields) != len(keys.Fields) {
			return faultf(fmt.Sprintf("%s.inputs[%d]", path, i), "the key is %q here but %q on another input; %s keeps state, so its keys need the same number of fields", in.Fields, keys.Fields, c.ID)
		}
	}
	return nil
}

func (s *Spec) checkEventTime(path string, c *Component) error {
	for i, in := range c.Inputs {
		if c.Declared.NeedsEventTime && in.keyed() && !s.Timed(in.From) {
			return faultf(fmt.Sprintf("%s.inputs[%d].from", path, i),
				"%s works in event time, which %s does not give; set event_time on the component that first emits the time, as in event_time: {field: ts, lag: 5s}", c.ID, in.From)
		}
	}
	e := c.EventTime
	switch {
	case e == nil:
		return nil
	case !slices.ContainsFunc(c.Declared.Streams, func(s Stream) bool { return slices.Contains(s.Fields, e.Field) }):
		return faultf(path+".event_time.field", "%s emits no field %.80q; its streams are %v", c.ID, e.Field, c.Declared.Streams)
	case e.Lag < 0:
		return faultf(path+".event_time.lag", "%v is negative", time.Duration(e.Lag))
	case e.Idle < 0:
		return faultf(path+".event_time.idle", "%v is negative", time.Duration(e.Idle))
	}
	_, err := e.Parser(nil)
	if wrong, ok := errors.AsType[*value.SettingError](err); ok {
		return faultf(path+".event_time."+wrong.Setting, "%v", wrong)
	}
	return nil
}
