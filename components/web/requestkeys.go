package web

import (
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
	// space is the bolt's, and own is this task's, at random.
	space, own uuid.UUID
	// numbered counts the records that no field identifies.
	numbered uint64
}

// recordID is a record's stream and field, since two streams may use the same ids, or else its number in the task.
type recordID struct {
	name   []byte
	number uint64
}

func newRequestKeys(task topology.Task, field string) *requestKeys {
	return &requestKeys{field: field, space: uuid.NewSHA1(uuid.Nil, []byte(task.Spec().Name+"/"+task.Component())), own: uuid.New()}
}

// idOf is for the task's own goroutine.
func (k *requestKeys) idOf(in topology.Tuple) recordID {
	if k.field != "" && !in.Field(k.field).IsNil() {
		stream := sink.AppendItem(sink.AppendItem(nil, in.Source()), in.Stream())
		return recordID{name: in.Field(k.field).AppendKey(stream)}
	}
	k.numbered++
	return recordID{number: k.numbered}
}

// of returns the key of a request with these neighbouring records. One that has a name is sent alone.
func (k *requestKeys) of(records []outgoing) string {
	first := records[0].id
	if first.name != nil {
		return uuid.NewSHA1(k.space, first.name).String()
	}
	return uuid.NewSHA1(k.own, binary.AppendUvarint(binary.AppendUvarint(nil, first.number), uint64(len(records)))).String()
}
