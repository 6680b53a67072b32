package redis

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/galestream/gale/components/internal/presence"
	"github.com/galestream/gale/components/internal/schema"
	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// maxEntry bounds what is read from an entry, well below the size of a tuple, since numbers in JSON grow.
const maxEntry = 3 << 20

// entryDecoder picks a spout's fields from the entries of a stream, whose values are all strings.
type entryDecoder struct {
	// fields are those of the entry that are read: with the format json, just the one that has the object.
	fields []string
	// json is nil for the format text, which has the rest.
	json       *jsonrow.Decoder
	converters []value.Converter
	values     []value.Scalar
	presence   *presence.Tracker
	// texts holds the fields that were read, end to end.
	texts []byte
}

// newEntryDecoder takes a nil task to check the settings.
func newEntryDecoder(task topology.Task, s Spout) (*entryDecoder, error) {
	if s.Format == "json" {
		decoder, err := schema.JSONDecoder(task, s.Fields, s.Types)
		return &entryDecoder{fields: []string{cmp.Or(s.JSONField, "data")}, json: decoder}, err
	}
	converters, err := schema.Converters(task, s.Fields, s.Types)
	return &entryDecoder{
		fields: s.Fields, converters: converters, values: make([]value.Scalar, len(s.Fields)),
		presence: presence.NewTracker(task, s.Fields),
	}, err
}

// parse checks an entry, and keeps its fields for addTo.
func (d *entryDecoder) parse(entry map[string]any) error {
	d.notePresence(entry)
	d.texts = d.texts[:0]
	clear(d.values)
	for i, field := range d.fields {
		text, has := entry[field].(string)
		start := len(d.texts)
		switch {
		case start+len(text) > maxEntry:
			return fmt.Errorf("it is larger than %d bytes", maxEntry)
		case !has && d.json != nil:
			return fmt.Errorf("it has no field %q; json_field names the one with the JSON", field)
		case !has:
			continue
		}
		d.texts = append(d.texts, text...)
		if d.json != nil {
			return d.json.Parse(d.texts)
		}
		converted, err := schema.Convert(d.converters[i], d.texts[start:])
		if err != nil {
			return fmt.Errorf("field %q: %w", field, err)
		}
		d.values[i] = converted
	}
	return nil
}

func (d *entryDecoder) notePresence(entry map[string]any) {
	for i, field := range d.fields {
		if _, has := entry[field]; has {
			d.presence.Found(i)
		}
	}
	if d.presence.Due() {
		d.presence.Search(maps.Keys(entry), 0)
	}
}

func (d *entryDecoder) addTo(row *topology.Row) *topology.Row {
	if d.json != nil {
		return d.json.AddTo(row)
	}
	for _, v := range d.values {
		row.Scalar(v)
	}
	return row
}

// sampleSize is as much of a field as a dead letter keeps.
const sampleSize = 64 << 10

// raw is what the dead letter of an entry holds: its JSON if it has that, and otherwise all its fields.
func (d *entryDecoder) raw(entry map[string]any) []byte {
	samples := make(map[string]string, len(entry))
	for field, v := range entry {
		text, _ := v.(string)
		samples[field] = text[:min(len(text), sampleSize)]
	}
	if text, has := samples[d.fields[0]]; has && d.json != nil {
		return []byte(text)
	}
	all, _ := json.Marshal(samples) // strings always encode
	return all
}
