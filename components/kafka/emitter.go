package kafka

import (
	"cmp"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/galestream/gale/components/internal/schema"
	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
	"github.com/twmb/franz-go/pkg/kgo"
)

// TombstoneStream is where a Spout with the format json emits the records that have no value: their key, and then their metadata.
const TombstoneStream = "tombstones"

const (
	// maxRecord leaves room in a tuple for the metadata. JSON gets less, as its numbers can more than double in size.
	maxRecord     = 8<<20 - 4<<10
	maxJSONRecord = 3 << 20
	// headerOverhead is the most that a header's two lengths take.
	headerOverhead = 10
)

// emitter turns records into tuples.
type emitter struct {
	declaration topology.Declaration
	// decoder is nil unless the format is json.
	decoder *jsonrow.Decoder
	binary  bool
	limit   int
	// keyType and valueType have the declared types of the fields key and value.
	keyType, valueType value.Converter
	// metadata lists the fields that follow the value or the JSON's fields. keyFirst lists those of a tombstone.
	metadata, keyFirst []string
	tombstones         *topology.Counter
}

var metadataFields = []string{"key", "topic", "partition", "offset", "timestamp", "headers"}

// newEmitter takes a nil task to check the settings.
func newEmitter(task topology.Task, s Spout) (*emitter, error) {
	e := &emitter{metadata: s.Metadata, keyFirst: []string{"key"}, limit: maxRecord}
	for i, name := range s.Metadata {
		path := fmt.Sprintf("metadata[%d]", i)
		switch {
		case !slices.Contains(metadataFields, name):
			return nil, setting.Errorf(path, "a record has no %.80q; choose from %q", name, metadataFields)
		case slices.Contains(s.Metadata[:i], name) || slices.Contains(s.Fields, name):
			return nil, setting.Errorf(path, "there is already a field called %s", name)
		case name != "key":
			e.keyFirst = append(e.keyFirst, name)
		}
	}
	switch format := cmp.Or(s.Format, "text"); format {
	case "text", "bytes":
		return e, e.readWhole(task, s)
	case "json":
		return e, e.readJSON(task, s)
	default:
		return nil, setting.Errorf("format", "unknown format %.80q; use text, bytes or json", format)
	}
}

// readWhole sets the emitter up for the formats text and bytes.
func (e *emitter) readWhole(task topology.Task, s Spout) error {
	if len(s.Fields) > 0 {
		return setting.Errorf("fields", "only JSON has fields; add format: json")
	}
	converters, err := schema.Converters(task, []string{"value", "key"}, s.Types)
	if err != nil {
		return err
	}
	e.valueType, e.keyType = converters[0], converters[1]
	e.binary, e.metadata = s.Format == "bytes", e.keyFirst
	e.declaration = schema.Declare(append([]string{"value"}, e.metadata...), s.Types, "")
	return nil
}

func (e *emitter) readJSON(task topology.Task, s Spout) (err error) {
	e.decoder, err = schema.JSONDecoder(task, s.Fields, nil)
	if err != nil {
		return err
	}
	typed := slices.Clone(s.Fields)
	hasKey := slices.Contains(s.Metadata, "key")
	if hasKey {
		typed = append(typed, "key")
	}
	converters, err := schema.Converters(task, typed, s.Types)
	if err != nil {
		return err
	}
	e.decoder.SetTypes(converters[:len(s.Fields)])
	if hasKey {
		e.keyType = converters[len(s.Fields)]
	}
	e.limit, e.declaration = maxJSONRecord, schema.Declare(slices.Concat(s.Fields, e.metadata), s.Types, "")
	e.declaration.Streams = append(e.declaration.Streams, topology.Stream{Name: TombstoneStream, Fields: e.keyFirst})
	return nil
}

// emit makes one tuple, or one dead letter.
func (e *emitter) emit(r *kgo.Record, out topology.Output) {
	if r.Value == nil {
		e.tombstones.Add(1)
	}
	if err := e.tryEmit(r, out); err != nil {
		out.Reject(r.Value, fmt.Errorf("%s, offset %d: %w", splitName(r.Topic, r.Partition), r.Offset, err))
	}
}

func (e *emitter) tryEmit(r *kgo.Record, out topology.Output) error {
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value) + headerOverhead
	}
	if size > e.limit {
		return fmt.Errorf("the record has %d bytes; the limit is %d", size, e.limit)
	}
	key, err := e.read(r.Key, e.keyType)
	if err != nil {
		return fmt.Errorf(`field "key": %w`, err)
	}
	switch {
	case e.decoder == nil:
		whole, err := e.read(r.Value, e.valueType)
		if err != nil {
			return fmt.Errorf(`field "value": %w`, err)
		}
		return e.finish(out.Row().Scalar(whole), e.metadata, key, r)
	case r.Value == nil:
		return e.finish(out.Stream(TombstoneStream).Row(), e.keyFirst, key, r)
	}
	if err := e.decoder.Parse(r.Value); err != nil {
		return err
	}
	return e.finish(e.decoder.AddTo(out.Row()), e.metadata, key, r)
}

// read returns a record's key or value as a field.
func (e *emitter) read(data []byte, declared value.Converter) (value.Scalar, error) {
	switch {
	case data == nil:
		return value.Scalar{}, nil
	case e.binary && declared.Type == "":
		return value.OfBytes(data), nil
	}
	return schema.Convert(declared, data)
}

// noTimestamp is the timestamp, in milliseconds, of a record that has none.
const noTimestamp = -1

func (e *emitter) finish(row *topology.Row, metadata []string, key value.Scalar, r *kgo.Record) error {
	for _, name := range metadata {
		switch name {
		case "key":
			row.Scalar(key)
		case "topic":
			row.String(r.Topic)
		case "partition":
			row.Int(int64(r.Partition))
		case "offset":
			row.Int(r.Offset)
		case "timestamp":
			if r.Timestamp.IsZero() || r.Timestamp.UnixMilli() == noTimestamp {
				row.Any(nil)
			} else {
				row.Time(r.Timestamp.UTC())
			}
		case "headers":
			row.Any(e.headers(r))
		}
	}
	return row.TryEmit()
}

// headers gives a name that is repeated the list of its values.
func (e *emitter) headers(r *kgo.Record) map[string]any {
	headers := make(map[string]any, len(r.Headers))
	for _, h := range r.Headers {
		earlier, repeated := headers[h.Key]
		switch list, isList := earlier.([]any); {
		case isList:
			headers[h.Key] = append(list, e.headerValue(h.Value))
		case repeated:
			headers[h.Key] = []any{earlier, e.headerValue(h.Value)}
		default:
			headers[h.Key] = e.headerValue(h.Value)
		}
	}
	return headers
}

func (e *emitter) headerValue(data []byte) any {
	switch {
	case data == nil:
		return nil
	case e.binary || !utf8.Valid(data):
		return data
	}
	return string(data)
}
