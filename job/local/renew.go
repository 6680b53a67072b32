package local

import (
	"fmt"
	"maps"

	"github.com/galestream/gale/topology"
)

// renew lets the spouts whose input has an end take in what has come since the last run.
func (s *store) renew(t *topology.Topology) error {
	if s.dir == "" {
		return nil
	}
	for _, spout := range t.Spec.Spouts {
		renewer, ok := t.Code.Spouts[spout.ID].(topology.Renewer)
		if !ok {
			continue
		}
		stored := topology.Stored{Agreed: map[string]string{}, Positions: map[string]string{}}
		maps.Copy(stored.Agreed, s.Agreed[spout.ID])
		maps.Copy(stored.Positions, s.Positions[spout.ID])
		if err := renewer.Renew(stored); err != nil {
			return fmt.Errorf("%s: %w", spout.ID, err)
		}
		delete(s.Agreed, spout.ID)
		delete(s.Positions, spout.ID)
		add(&s.Agreed, spout.ID, stored.Agreed)
		add(&s.Positions, spout.ID, stored.Positions)
	}
	// It is saved with the first change that the run makes.
	return nil
}
