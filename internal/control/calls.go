package control

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"

	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/network"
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
	if !wire.Holds(r.Value, 1) {
		return
	}
	value := finite(wire.ToAny(r.Value))
	if !wire.Holds(r.Sub, 1) {
		v[table] = value
		return
	}
	entries, ok := v[table].(map[string]any)
	if !ok {
		entries = map[string]any{}
		v[table] = entries
	}
	entries[fmt.Sprint(wire.ToAny(r.Sub))] = value
}
