package local

import (
	"context"
	"log/slog"
	"time"

	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/topology"
)

// missingGrace is how long a field must have been missing before a run that goes on logs it. Meanwhile the
// other tasks get to read, and their records may have it.
const missingGrace = time.Second

// missingFields logs the listed fields that no record has.
type missingFields struct {
	spec *topology.Spec
	log  *slog.Logger
	// since has when each was first seen to be missing, and logged has those that are in the log.
	since  map[componentField]time.Time
	logged map[componentField]bool
}

type componentField struct{ component, field string }

func newMissingFields(spec *topology.Spec, log *slog.Logger) *missingFields {
	return &missingFields{spec, log, map[componentField]time.Time{}, map[componentField]bool{}}
}

// update logs each field that stays missing once, and takes that back if a record then has it. One that may just be
// rare is no cause for a warning yet.
func (m *missingFields) update(counts metrics.Totals, now time.Time) {
	for _, missing := range m.list(counts) {
		key := componentField{missing.Component, missing.Field}
		switch since, known := m.since[key]; {
		case !known:
			m.since[key] = now
		case !m.logged[key] && now.Sub(since) >= missingGrace:
			m.logged[key] = true
			level := slog.LevelInfo
			if missing.Mistake {
				level = slog.LevelWarn
			}
			m.report(level, "no record so far has had this field", missing)
		}
	}
	m.retract(counts)
}

func (m *missingFields) retract(counts metrics.Totals) {
	for key := range m.logged {
		if counts[key.component].Fields[key.field].Found {
			delete(m.logged, key)
			delete(m.since, key)
			m.log.Info("a record has now had this field", "component", key.component, "field", key.field)
		}
	}
}

// finish gives the last word on the run, which an earlier warning may be far above.
func (m *missingFields) finish(counts metrics.Totals) {
	m.retract(counts)
	for _, missing := range m.list(counts) {
		m.report(slog.LevelWarn, "no record had this field", missing)
	}
}

func (m *missingFields) report(level slog.Level, message string, missing metrics.MissingField) {
	details := []any{"component", missing.Component, "field", missing.Field}
	if missing.Nearest != "" {
		details = append(details, "nearest_key", missing.Nearest)
	}
	m.log.Log(context.Background(), level, message, details...)
}

func (m *missingFields) list(counts metrics.Totals) (all []metrics.MissingField) {
	for c := range m.spec.Components() {
		all = append(all, counts[c.ID].MissingFields(c)...)
	}
	return all
}
