package web

import (
	"crypto/rand"
	"encoding/binary"

	"github.com/google/uuid"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/topology"
)

// requestKeys makes a webhook's Idempotency-Key headers. Equal records may each be meant, so a key never comes from
// the body.
type requestKeys struct {
	// field, if it is set, identifies a record.
	field string
	space uuid.UUID
}

func newRequestKeys(task topology.Task, field string) requestKeys {
	return requestKeys{field, uuid.NewSHA1(uuid.Nil, []byte(task.Spec().Name+"/"+task.Component()))}
}

// idOf returns what identifies a tuple: its stream and field, since two streams may use the same ids, or else random text.
func (k requestKeys) idOf(in topology.Tuple) []byte {
	if k.field != "" && !in.Field(k.field).IsNil() {
		return in.Field(k.field).AppendKey(sink.AppendItem(sink.AppendItem(nil, in.Source()), in.Stream()))
	}
	return []byte(rand.Text())
}

// of returns the key of a request with these neighbouring records.
func (k requestKeys) of(records []outgoing) string {
	return uuid.NewSHA1(k.space, append(binary.AppendUvarint(nil, uint64(len(records))), records[0].id...)).String()
}
