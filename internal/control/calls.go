package control

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/network"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
)

// After its handshake, a connection to a worker's port says with one byte what it is for.
const (
	// ForLink is followed by a peer's greeting, and then by frames.
	ForLink byte = 'L'
	// ForCalls is followed by HTTP requests from a node.
	ForCalls byte = 'C'
)

// TaskPath starts the paths that a worker passes on to a task whose instance is an http.Handler. The
// worker answers 503 while it has no such task open.
func TaskPath(task int) string { return "/tasks/" + strconv.Itoa(task) }

// DialWorker returns a connection on which the worker at addr speaks HTTP.
func DialWorker(ctx context.Context, layer *network.Layer, key auth.TopologyKey, addr string) (net.Conn, error) {
	raw, err := layer.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { raw.Close() })
	conn, err := key.SecureLink(raw, true)
	if err == nil {
		_, err = conn.Write([]byte{ForCalls})
	}
	if !keep() || err != nil {
		raw.Close()
		return nil, errors.Join(err, ctx.Err())
	}
	return conn, nil
}

// MaxProfileTime bounds the duration of a timed profile.
const MaxProfileTime = 45 * time.Second

// The kinds of profile that a worker gives. A timed one samples the worker for a while, and an instant one is returned at
// once.
var (
	TimedProfiles   = []string{"cpu", "mutex", "block"}
	InstantProfiles = []string{"heap", "allocs", "goroutine"}
)

// StatePath is where the worker of a task gives the Values of a key in canonical form. It answers 503 if
// the task is not open there, or is too busy to answer.
func StatePath(task int, key []byte) string {
	return "/state/" + strconv.Itoa(task) + "?key=" + hex.EncodeToString(key)
}

// Values is what one key has in each of a bolt's states, safe to encode as JSON. For a table that is a map.
type Values map[string]any

// Add adds one of the key's records.
func (v Values) Add(table string, r state.Record) {
	encoded, _ := r.Split()
	if !wire.Holds(encoded, 1) {
		return
	}
	value, name := shown(encoded), entryName(r.Sub)
	other, taken := v[table]
	if len(r.Sub) == 0 && !taken {
		v[table] = value
		return
	}
	all, ok := other.(entries)
	if !ok {
		all = entries{}
		v[table] = all
	}
	if taken && !ok {
		all[lastChunk] = other
	}
	all[name] = value
}

// entries is the records that a key has in one table.
type entries map[string]any

// lastChunk names the record with no sub-key, if there are others. Only a list has both.
const lastChunk = "last"

// entryName puts a slash between a pane and an entry in it.
func entryName(sub []byte) string {
	var parts []string
	for size, err := wire.Size(sub); err == nil; size, err = wire.Size(sub) {
		parts, sub = append(parts, fmt.Sprint(wire.ToAny(sub[:size]))), sub[size:]
	}
	if parts == nil {
		return lastChunk
	}
	return strings.Join(parts, "/")
}

// The limits of a tap.
const (
	// MaxTapCount bounds the tuples of one call, and MaxTapRate those that it takes in a second.
	MaxTapCount = 100
	MaxTapRate  = 100
	// MinTapWait keeps back-to-back calls within MaxTapRate.
	MinTapWait = 100 * time.Millisecond
	MaxTapWait = 30 * time.Second
	// MaxTaps bounds those that are open in one worker.
	MaxTaps = 8
)

// TapPath is where a worker answers with up to count Tapped tuples of a component, sampled over the time wait. It answers
// 429 if it has MaxTaps open.
func TapPath(component string, count int, wait time.Duration) string {
	return "/tap?" + url.Values{"component": {component}, "count": {strconv.Itoa(count)}, "wait": {wait.String()}}.Encode()
}

// Tapped is a sampled tuple.
type Tapped struct {
	Time   time.Time `json:"time"`
	Task   int       `json:"task"`
	Stream string    `json:"stream"`
	Fields []string  `json:"fields"`
	// Values are as ValueText gives them.
	Values []string `json:"values"`
}

// ValueText returns a checked value as JSON, with escapes for all that a terminal would not simply print. Text of
// more than limit bytes is cut short and ends in an ellipsis, which for a string is within its quotes.
func ValueText(value []byte, limit int) string {
	var encoded bytes.Buffer
	enc := json.NewEncoder(&encoded)
	enc.SetEscapeHTML(false)
	if enc.Encode(shown(value)) != nil {
		return `"?"`
	}
	whole := strings.TrimSuffix(encoded.String(), "\n")
	var text strings.Builder
	// escape counts the characters to come of an escape, which must not be cut.
	escape := 0
	for i, r := range whole {
		switch {
		case escape > 0:
			escape--
		case text.Len() >= limit && i < len(whole)-1 && whole[0] == '"':
			return text.String() + `…"`
		case text.Len() >= limit && i < len(whole)-1:
			return text.String() + "…"
		case r == '\\' && whole[i+1] == 'u':
			escape = 5
		case r == '\\':
			escape = 1
		}
		if unicode.IsGraphic(r) {
			text.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&text, `\u%04x`, unit)
		}
	}
	return text.String()
}
