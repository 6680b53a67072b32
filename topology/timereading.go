package topology

import (
	"cmp"
	"slices"

	"github.com/galestream/gale/topology/value"
)

// timeReading says which component turned a field into a time, and with what settings.
type timeReading struct {
	by                 string
	unit, format, zone string
}

// timeReadings has them by component and field. A field is followed downstream by its name.
type timeReadings map[string]map[string]timeReading

// add notes the times that a component emits, once those upstream are added. It refuses an event time whose unit,
// format or zone would be ignored, because the field is a time before it gets there.
func (all timeReadings) add(path string, c *Component, sources []Source) error {
	var own timeReading
	timeField := ""
	if e := c.EventTime; e.Converts() {
		timeField, own = e.Field, timeReading{c.ID, e.Unit, e.Format, e.Zone}
	}
	emitted := map[string]timeReading{}
	for _, in := range sources {
		for field, r := range all[in.From] {
			replaced := cmp.Or(c.Declared.Types[field], value.TypeTime) != value.TypeTime
			if replaced || !slices.Contains(in.Available, field) {
				continue
			}
			if field == timeField && (r.unit != own.unit || r.format != own.format || r.zone != own.zone) {
				return faultf(path+".event_time", "%s has already read %.80q as a time, so a unit, format or zone here would be ignored; "+
					"put them in the event_time of %[1]s, or let it pass the field on with no type", r.by, field)
			}
			emitted[field] = r
		}
	}
	for field, declared := range c.Declared.Types {
		if _, passedOn := emitted[field]; declared == value.TypeTime && !passedOn {
			emitted[field] = timeReading{by: c.ID}
		}
	}
	if timeField != "" {
		emitted[timeField] = own
	}
	all[c.ID] = emitted
	return nil
}
