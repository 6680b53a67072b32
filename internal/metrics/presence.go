package metrics

import (
	"cmp"
	"maps"
	"slices"

	"github.com/galestream/gale/topology"
)

// Presence is a topology.Presence, as it is sent and stored.
type Presence struct {
	Found      bool   `json:"found,omitempty"`
	Nearest    string `json:"nearest,omitempty"`
	Distance   int    `json:"distance,omitempty"`
	Misspelled bool   `json:"misspelled,omitempty"`
}

// Plus returns what is known of a field from the records of both. The order of a sum does not matter.
func (p Presence) Plus(o Presence) Presence {
	switch {
	case p.Found || o.Found:
		return Presence{Found: true}
	case p.Nearest == "":
		return o
	case o.Nearest == "" || cmp.Or(cmp.Compare(p.Distance, o.Distance), cmp.Compare(p.Nearest, o.Nearest)) < 0:
		return p
	}
	return o
}

func addPresence(a, b map[string]Presence) map[string]Presence {
	if len(b) == 0 {
		return a
	}
	sum := maps.Clone(b)
	for field, p := range a {
		sum[field] = p.Plus(sum[field])
	}
	return sum
}

// onlyFound leaves out the missing fields.
func onlyFound(fields map[string]Presence) map[string]Presence {
	found := maps.Clone(fields)
	maps.DeleteFunc(found, func(_ string, p Presence) bool { return !p.Found })
	if len(found) == 0 {
		return nil
	}
	return found
}

// MissingField is a field that a component takes from its records, and that none has had.
type MissingField struct {
	Component, Field string
	// Nearest is empty if the records have no key to offer.
	Nearest string
	// Mistake says that the field is more likely to be wrongly listed than rare: it looks misspelled, or the component
	// lists several and the records have none.
	Mistake bool
}

// MissingFields lists those of the component whose counts these are, the mistakes first.
func (c Counts) MissingFields(of *topology.Component) []MissingField {
	var noted []string
	for _, stream := range of.Declared.Streams {
		for _, field := range stream.Fields {
			if _, ok := c.Fields[field]; ok && !slices.Contains(noted, field) {
				noted = append(noted, field)
			}
		}
	}
	allMissing := len(noted) > 1 && !slices.ContainsFunc(noted, func(field string) bool { return c.Fields[field].Found })
	var mistakes, others []MissingField
	for _, field := range noted {
		switch p := c.Fields[field]; {
		case p.Found:
		case p.Misspelled || allMissing:
			mistakes = append(mistakes, MissingField{of.ID, field, p.Nearest, true})
		default:
			others = append(others, MissingField{of.ID, field, p.Nearest, false})
		}
	}
	return append(mistakes, others...)
}
