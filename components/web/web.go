// Package web connects topologies to HTTP. Ingest takes records that are posted to any node, Feed follows a
// stream of server-sent events or JSON Lines, and Webhook sends each tuple to a URL.
package web

import (
	"cmp"
	"time"

	"github.com/galestream/gale/components/internal/schema"
	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/topology"
)

// MaxRecord bounds the bytes of one record that a spout reads. As a tuple it can be three times as large.
const MaxRecord = 2 << 20

// Format says how a spout makes a tuple of a record.
type Format string

// The formats. The default is JSON for a spout that has fields, and Text for one that has none.
const (
	// JSON takes the named fields from an object.
	JSON Format = "json"
	// Text emits the record as it came.
	Text Format = "text"
)

const bom = "\ufeff"

// decoder returns nil for Text. It takes a nil task to check the settings.
func (f Format) decoder(task topology.Task, fields []string, types map[string]string) (*jsonrow.Decoder, error) {
	switch {
	case f != "" && f != JSON && f != Text:
		return nil, setting.Errorf("format", "unknown format %.80q; use %s or %s", f, JSON, Text)
	case f == JSON && len(fields) == 0:
		return nil, setting.Errorf("fields", "the format %s needs the names of the fields to emit", JSON)
	case f == Text && len(fields) > 0:
		return nil, setting.Errorf("fields", "only the format %s takes fields", JSON)
	case len(fields) == 0 && len(types) > 0:
		return nil, setting.Errorf("types", "only the fields of JSON have types; list them in fields")
	case len(fields) == 0:
		return nil, nil
	}
	return schema.JSONDecoder(task, fields, types)
}

// emitJSON emits the fields of a record, or returns why it cannot.
func emitJSON(decoder *jsonrow.Decoder, record []byte, out topology.Output) error {
	if err := decoder.Parse(record); err != nil {
		return err
	}
	return decoder.AddTo(out.Row()).TryEmit()
}

func durationOr(d topology.Duration, otherwise time.Duration) time.Duration {
	return cmp.Or(time.Duration(d), otherwise)
}
