// Package multilang reads and writes the messages of Storm's multilang protocol: JSON, each followed by
// a line that says "end".
//
// It has a JSON codec of its own because a value must be passed exactly or not at all: encoding/json silently replaces
// bad text, and loses the difference between 1 and 1.0. It and jsontext both refuse the NaN that Python prints, and a
// tab that a script has not escaped.
package multilang

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/galestream/gale/internal/wire"
)

// MaxMessage bounds one message. The largest tuple fits even if every byte of it is escaped.
const MaxMessage = 64 << 20

// maxRaw is as much as a dead letter keeps of input that is no tuple.
const maxRaw = 64 << 10

// Message is what a child sends. Which fields are set depends on the command.
type Message struct {
	// Command is empty in the reply to the handshake, which has PID.
	Command string
	PID     bool
	// NoFlush is "flush": false in that reply, a key that Gale adds. It says that the child has no work left for a
	// tuple once it has acked it.
	NoFlush bool
	// Compact is another such key. It says that the child reads and writes the compact forms too, and writes many
	// messages at once when it is busy.
	Compact bool
	// ID is the JSON of a spout's message id. It is empty for none.
	ID string
	// Number is the id that a bolt acks or fails. Like an anchor, it is 0 if Gale did not make it.
	Number int64

	// Tuple has integers as int64 or uint64, and other numbers as value.Decimal, or as float64 if no decimal holds them.
	Tuple []any
	// ValueErr says why Tuple's values cannot be a tuple in Gale. The message is valid otherwise.
	ValueErr error
	// Raw is the start of Tuple's JSON, for a dead letter. It is set if there is a ValueErr, or the JSON is long.
	Raw         []byte
	Stream      string
	Task        int
	Anchors     []int64
	NeedTaskIDs bool
	// Replay is Gale's own key. It asks Gale to replay a spout's tuple that has an id, without telling the child.
	Replay bool
	// Size is the length of the message's JSON.
	Size int

	Text  string
	Level int

	Name   string
	Params any
}

// TupleSize returns how many bytes the values of an emit with no ValueErr take in a tuple.
func (m *Message) TupleSize() (size int) {
	var encoded []byte
	for _, v := range m.Tuple {
		encoded, _ = wire.AppendAny(encoded[:0], v) // the parser makes only values that encode
		size += len(encoded)
	}
	return size
}

// ProtocolError is output that seems to be meant as a message, and is not one.
type ProtocolError struct {
	// Text is the start of the output.
	Text   string
	Reason string
}

func (e *ProtocolError) Error() string {
	return fmt.Sprintf("wrote %q to stdout, which is not a multilang message (%s)", e.Text, e.Reason)
}

func protocolError(text []byte, reason string) error {
	const shown = 300
	text = bytes.TrimSpace(text)
	return &ProtocolError{Text: string(text[:min(len(text), shown)]), Reason: reason}
}

func parse(text []byte) (Message, error) {
	m := Message{NeedTaskIDs: true, Level: 2, Size: len(text)}
	p := parser{text: text}
	p.members(func(key []byte) { m.set(key, &p) })
	p.skipSpace()
	switch {
	case p.at < len(text):
		p.expected(`the line "end"`)
	case m.Command == "" && !m.PID:
		p.refuse(`it has no "command"`)
	case m.Command == "emit" && m.Tuple == nil:
		p.refuse(`it has no "tuple"`)
	}
	if p.syntaxErr != "" {
		return Message{}, protocolError(text, p.syntaxErr)
	}
	return m, nil
}

// parseCompact reads [ID], which acks a tuple, or [ID,[VALUES]], which is an emit that is anchored to it.
func (m *Message) parseCompact(text []byte) error {
	m.Size = len(text)
	p := parser{text: text}
	p.expect('[')
	id := idNumber(p.numeral())
	if p.literal(",") {
		m.Command, m.Anchors = "emit", []int64{id}
		m.setTuple(&p)
	} else {
		m.Command, m.Number = "ack", id
	}
	p.expect(']')
	p.skipSpace()
	if p.at < len(text) || id <= 0 {
		p.refuse("expected [ID] or [ID,[VALUES]] on a line")
	}
	if p.syntaxErr != "" {
		return protocolError(text, p.syntaxErr)
	}
	return nil
}

// set reads the value of one key. As in Storm, null stands for an absent key, and unknown keys are ignored.
func (m *Message) set(key []byte, p *parser) {
	if p.literal("null") {
		return
	}
	p.valueErr = nil
	switch start := p.at; string(key) {
	case "command":
		m.Command = string(p.quoted())
	case "pid":
		m.PID = p.value(0) != nil
	case "flush":
		m.NoFlush = p.value(0) == false
	case "compact":
		m.Compact = p.value(0) == true
	case "id":
		p.value(0)
		m.ID = string(p.text[start:p.at])
		m.Number = idNumber(bytes.Trim(p.text[start:p.at], `"`))
	case "tuple":
		m.setTuple(p)
	case "stream":
		m.Stream = string(p.quoted())
	case "task":
		m.Task = int(as[int64](p, "a task id"))
	case "anchors":
		if p.next() == '"' {
			m.Anchors = []int64{idNumber(p.quoted())}
		} else {
			p.items('[', ']', func() { m.Anchors = append(m.Anchors, idNumber(p.quoted())) })
		}
	case "need_task_ids":
		m.NeedTaskIDs = as[bool](p, "true or false")
	case "replay":
		m.Replay = p.value(0) == true
	case "msg":
		m.Text = fmt.Sprint(p.value(0))
	case "level":
		if level, ok := p.value(0).(int64); ok {
			m.Level = int(level)
		}
	case "name":
		m.Name = fmt.Sprint(p.value(0))
	case "params":
		m.Params = p.value(0)
	default:
		p.value(0)
	}
}

func (m *Message) setTuple(p *parser) {
	start := p.at
	m.Tuple = p.list(0)
	m.ValueErr = p.valueErr
	if m.ValueErr != nil || p.at-start > maxRaw {
		m.Raw = bytes.Clone(p.text[start:min(p.at, start+maxRaw)])
	}
}

// idNumber returns 0 for an id that is no number.
func idNumber(id []byte) int64 {
	n, _ := strconv.ParseInt(string(id), 10, 64)
	return n
}

func as[T any](p *parser, what string) T {
	start := p.at
	v, ok := p.value(0).(T)
	if !ok {
		p.at = start
		p.expected(what)
	}
	return v
}
