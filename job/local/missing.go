package local

import (
	"log/slog"
	"time"

	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/topology"
)

// missingGrace is how long a field must have been missing before a run that goes on warns of it. Meanwhile the
// other tasks get to read, and their records may have it.
const missingGrace = time.Second

// missingFields logs the listed fields that no record has.
type missingFields struct {
	spec *topology.Spec
	log  *slog.Logger
	// since has when each was first seen to be missing, and warned has those that are in the log.
	since  map[componentField]time.Time
	warned map[componentField]bool
}

type componentField struct{ component, field string }

func newMissingFields(spec *topology.Spec, log *slog.Logger) *missingFields {
	return &missingFields{spec, log, map[componentField]time.Time{}, map[componentField]bool{}}
}

// update warns once of each field that stays missing, and takes that back if a record then has it.
func (m *missingFields) update(counts metrics.Totals, now time.Time) {
	for _, missing := range m.list(counts) {
		key := componentField{missing.Component, missing.Field}
		switch since, known := m.since[key]; {
		case !known:
			m.since[key] = now
		case !m.warned[key] && now.Sub(since) >= missingGrace:
			m.warned[key] = true
			m.warn("no record so far has had this field", missing)
		}
	}
	m.retract(counts)
}

func (m *missingFields) retract(counts metrics.Totals) {
	for key := range m.warned {
		if counts[key.component].Fields[key.field].Found {
			delete(m.warned, key)
			delete(m.since, key)
			m.log.Info("a record has now had this field", "component", key.component, "field", key.field)
		}
	}
}

// finish gives the last word on the run, which an earlier warning may be far above.
func (m *missingFields) finish(counts metrics.Totals) {
	m.retract(counts)
	for _, missing := range m.list(counts) {
		m.warn("no record had this field", missing)
	}
}

func (m *missingFields) warn(message string, missing metrics.MissingField) {
	details := []any{"component", missing.Component, "field", missing.Field}
	if missing.Nearest != "" {
		details = append(details, "nearest_key", missing.Nearest)
	}
	m.log.Warn(message, details...)
}

func (m *missingFields) list(counts metrics.Totals) (all []metrics.MissingField) {
	for c := range m.spec.Components() {
		all = append(all, counts[c.ID].MissingFields(c)...)
	}
	return all
}
