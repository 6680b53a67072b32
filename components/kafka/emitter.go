package kafka

import (
	"cmp"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/topology"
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
	// metadata lists the fields that follow the value or the JSON's fields. keyFirst lists those of a tombstone.
	metadata, keyFirst []string
	tombstones         *topology.Counter
}

var metadataFields = []string{"key", "topic", "partition", "offset", "timestamp", "headers"}

func newEmitter(s Spout) (e *emitter, err error) {
	e = &emitter{metadata: s.Metadata, keyFirst: []string{"key"}, limit: maxRecord}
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
		if len(s.Fields) > 0 {
			return nil, setting.Errorf("fields", "only JSON has fields; add format: json")
		}
		e.binary, e.metadata = format == "bytes", e.keyFirst
		e.declaration = topology.Fields(append([]string{"value"}, e.metadata...)...)
	case "json":
		e.decoder, err = jsonrow.NewDecoder(s.Fields)
		if err != nil {
			return nil, setting.Wrap("fields", err)
		}
		e.limit, e.declaration = maxJSONRecord, topology.Fields(slices.Concat(s.Fields, e.metadata)...)
		e.declaration.Streams = append(e.declaration.Streams, topology.Stream{Name: TombstoneStream, Fields: e.keyFirst})
	default:
		return nil, setting.Errorf("format", "unknown format %.80q; use text, bytes or json", format)
	}
	return e, nil
}

// emit makes one tuple, or one dead letter.
func (e *emitter) emit(r *kgo.Record, out topology.Output) {
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value) + headerOverhead
	}
	if r.Value == nil {
		e.tombstones.Add(1)
	}
	switch {
	case size > e.limit:
		reject(r, fmt.Errorf("the record has %d bytes; the limit is %d", size, e.limit), out)
	case e.decoder == nil:
		e.finish(e.add(out.Row(), r.Value), e.metadata, r)
	case r.Value == nil:
		e.finish(out.Stream(TombstoneStream).Row(), e.keyFirst, r)
	default:
		if err := e.decoder.Parse(r.Value); err != nil {
			reject(r, err, out)
			return
		}
		e.finish(e.decoder.AddTo(out.Row()), e.metadata, r)
	}
}

func reject(r *kgo.Record, cause error, out topology.Output) {
	out.Reject(r.Value, fmt.Errorf("%s, offset %d: %w", splitName(r.Topic, r.Partition), r.Offset, cause))
}

func (e *emitter) add(row *topology.Row, data []byte) *topology.Row {
	switch {
	case data == nil:
		return row.Any(nil)
	case e.binary || !utf8.Valid(data):
		return row.Bytes(data)
	}
	return row.Text(data)
}

func (e *emitter) finish(row *topology.Row, metadata []string, r *kgo.Record) {
	for _, name := range metadata {
		switch name {
		case "key":
			e.add(row, r.Key)
		case "topic":
			row.String(r.Topic)
		case "partition":
			row.Int(int64(r.Partition))
		case "offset":
			row.Int(r.Offset)
		case "timestamp":
			row.Any(r.Timestamp.UTC())
		case "headers":
			row.Any(e.headers(r))
		}
	}
	row.Emit()
}

// headers keeps the last value of a name that is repeated.
func (e *emitter) headers(r *kgo.Record) map[string]any {
	headers := make(map[string]any, len(r.Headers))
	for _, h := range r.Headers {
		switch {
		case h.Value == nil:
			headers[h.Key] = nil
		case e.binary || !utf8.Valid(h.Value):
			headers[h.Key] = h.Value
		default:
			headers[h.Key] = string(h.Value)
		}
	}
	return headers
}
