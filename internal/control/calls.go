package control

import (
	"context"
	"errors"
	"net"
	"strconv"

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
