package jsonrow

import (
	"iter"

	"github.com/galestream/gale/components/internal/presence"
	"github.com/galestream/gale/topology"
)

// ReportTo makes Parse tell a task which fields the objects have, so that Gale can report any that none has.
// See topology.Task.NoteField.
func (d *Decoder) ReportTo(task topology.Task) {
	names := make([]string, len(d.fields))
	for i, f := range d.fields {
		names[i] = f.name
	}
	d.presence = presence.NewTracker(task, names)
}

// keys lists the names by which a field could reach the members of a valid object.
func (s *scanner) keys(object []byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		s.start(object)
		s.yieldKeys("", yield)
	}
}

// yieldKeys reads the next value, which is an object. It reports whether to go on.
func (s *scanner) yieldKeys(prefix string, yield func(string) bool) bool {
	if _, err := s.ReadToken(); err != nil {
		return false
	}
	for {
		token, err := s.ReadToken()
		if err != nil || token.Kind() == '}' {
			return err == nil
		}
		path := prefix + token.String()
		goOn := yield(path)
		if s.PeekKind() == '{' && len(path) < presence.MaxKey {
			goOn = goOn && s.yieldKeys(path+".", yield)
		} else {
			goOn = goOn && s.SkipValue() == nil
		}
		if !goOn {
			return false
		}
	}
}
