package kafka

import (
	"fmt"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/topology"
)

// Messages share blocks of blockSize bytes. A block with less than blockSlack left is full.
const blockSize, blockSlack = 32 << 10, 1 << 10

// message is a record to write. A nil key or value is Kafka's null, which differs from an empty one.
type message struct{ key, value []byte }

// encoder makes messages, in one goroutine.
type encoder struct {
	// key and value are the bolt's settings.
	key, value string
	objects    jsonrow.Encoder
	block      []byte
}

// encode returns a message that shares no memory with the tuple.
func (e *encoder) encode(in topology.Tuple) (m message, err error) {
	if e.key != "" {
		m.key, err = e.payload(sink.Key(in.Field(e.key)))
		if err != nil {
			return m, fmt.Errorf("field %s: %w", e.key, err)
		}
	}
	if e.value == "" {
		m.value, err = e.take(e.objects.AppendObject(e.room(), in))
	} else {
		m.value, err = e.payload(in.Field(e.value))
	}
	return m, err
}

// payload gives text and bytes as they are, and any other value but nil as JSON.
func (e *encoder) payload(v topology.Value) ([]byte, error) {
	if v.IsNil() {
		return nil, nil
	}
	if text, ok := v.Scalar().Text(); ok {
		return e.take(append(e.room(), text...), nil)
	}
	return e.take(jsonrow.AppendValue(e.room(), v))
}

// room returns the free part of the block, to append to.
func (e *encoder) room() []byte {
	if cap(e.block)-len(e.block) < blockSlack {
		e.block = make([]byte, 0, blockSize)
	}
	return e.block[len(e.block):]
}

// take keeps what has been appended to room. What has outgrown the block is elsewhere.
func (e *encoder) take(data []byte, err error) ([]byte, error) {
	if len(data) <= cap(e.block)-len(e.block) {
		e.block = e.block[:len(e.block)+len(data)]
	}
	return data[:len(data):len(data)], err
}

// reuse lets later messages overwrite the earlier ones.
func (e *encoder) reuse() { e.block = e.block[:0] }
