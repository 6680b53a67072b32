// Package drpc lets a topology serve functions to callers outside, as Storm's distributed RPC does.
//
// A Spout emits each call as a tuple, and a Return bolt hands the result back; any bolts can stand between
// them. Linear wires a function whose work fans out and is gathered again.
package drpc

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/topology"
)

// The fields of a request.
const (
	// Args holds the caller's argument.
	Args = "args"
	// ReturnInfo holds the request's id, which is text, and must be passed on unchanged.
	ReturnInfo = "return_info"
)

// Limits, in bytes.
const (
	MaxArgument = 1 << 20
	MaxResult   = 4 << 20
	maxCause    = 2 << 10
)

// requestID names the spout's task, one instance of that task, and one of its requests.
func requestID(task int, instance string, serial uint64) string {
	return strconv.Itoa(task) + "-" + instance + "-" + strconv.FormatUint(serial, 10)
}

// spoutOf returns the task that waits for a request.
func spoutOf(id string) (task int, ok bool) {
	number, rest, _ := strings.Cut(id, "-")
	task, err := strconv.Atoi(number)
	return task, err == nil && task > 0 && strings.Count(rest, "-") == 1 && !strings.Contains(rest, " ")
}

// reply is what a bolt sends to the spout: a result or, if it failed, the cause.
type reply struct {
	id     string
	failed bool
	text   []byte
}

const resultMark, failureMark = '+', '!'

func (r reply) encode() []byte {
	mark := resultMark
	if r.failed {
		mark = failureMark
	}
	return fmt.Appendf(nil, "%c%s %s", mark, r.id, r.text)
}

// decodeReply returns a reply whose text is a view of message.
func decodeReply(message []byte) (reply, bool) {
	head, text, ok := bytes.Cut(message, []byte{' '})
	if !ok || len(head) == 0 || head[0] != resultMark && head[0] != failureMark {
		return reply{}, false
	}
	return reply{id: string(head[1:]), failed: head[0] == failureMark, text: text}, true
}

func (r reply) send(from topology.Task) {
	if task, ok := spoutOf(r.id); ok {
		from.Send(task, r.encode())
	}
}

// fail tells a request's caller why it failed. It bypasses the ackers, for which a failure means a replay, a dead
// letter or a reason to slow down.
func fail(from topology.Task, id, component string, cause error) {
	text := component + ": " + cause.Error()
	reply{id: id, failed: true, text: []byte(strings.ToValidUTF8(text[:min(len(text), maxCause)], "\uFFFD"))}.send(from)
}

// resultText returns a copy of text or bytes, and anything else as JSON.
func resultText(result any) (text []byte, err error) {
	switch v := result.(type) {
	case topology.Value:
		return resultText(v.Exact())
	case string:
		text = []byte(v)
	case []byte:
		text = bytes.Clone(v)
	default:
		text, err = jsonrow.AppendAny(nil, v)
		if err != nil {
			return nil, fmt.Errorf("the result is neither text nor fit for JSON: %w", err)
		}
	}
	if len(text) > MaxResult {
		return nil, fmt.Errorf("the result has %d bytes; the limit is %d", len(text), MaxResult)
	}
	return text, nil
}
