// Package rest has what every handler of the HTTP API needs: the request and its parameters, the reply, errors with
// an HTTP status, and reads and writes of the replicated state.
package rest

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/galestream/gale/cluster"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/strictjson"
	"github.com/galestream/gale/topology/specfile"
)

const (
	// CallTimeout bounds reading a request and writing its reply, unless the handler calls AllowTransfer.
	CallTimeout     = time.Minute
	transferTimeout = 30 * time.Minute
	// MaxDiscarded is how much of a refused body is still read. A client whose connection is closed while it is
	// sending may never see the reply.
	MaxDiscarded = 128 << 20
)

// Call is one request to a node. It is used by one goroutine, but its Context and Node may be shared.
type Call struct {
	*http.Request
	Writer http.ResponseWriter
	Node   *cluster.Node
	// User is set by Authenticate.
	User auth.Identity
	// OnlyOwner is copied into each of the call's commands; see fsm.Command.
	OnlyOwner string

	// state and stale are what State has read.
	state *fsm.State
	stale bool
}

// Handler answers a call. The body of a success is sent as JSON with the status 200, unless it is a Created or a Download.
type Handler func(*Call) (body any, err error)

// Created is a JSON body that is sent with the status 201.
type Created struct{ Body any }

// Download is a body that is not JSON.
type Download struct {
	ContentType string
	Write       func(io.Writer) error
}

// Bytes returns a Download of data that is already in memory.
func Bytes(contentType string, data []byte) Download {
	return Download{contentType, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}}
}

// WriteJSON sends a reply.
func WriteJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(body) // it fails only if the client has gone
}

// Authenticate checks the request's token, and sets User.
func (c *Call) Authenticate() error {
	scheme, token, _ := strings.Cut(c.Header.Get("Authorization"), " ")
	user, err := c.Node.Config.Keys.Verify(strings.TrimSpace(token))
	if err != nil || !strings.EqualFold(scheme, "Bearer") {
		c.Writer.Header().Set("WWW-Authenticate", "Bearer")
		c.Writer.Header().Set("Connection", "close") // Connections are limited, and a stranger should not keep one.
		return Errorf(http.StatusUnauthorized, "the token is missing or not this cluster's; send `Authorization: Bearer TOKEN`, with one from `gale token`")
	}
	c.User = user
	return nil
}

var errLargeBody = Errorf(http.StatusRequestEntityTooLarge, "the body is too large; the limit is %d bytes, and programs go to PUT /api/v1/blobs", specfile.MaxSize)

// ReadBody returns the request's body, which may be as large as a spec.
func (c *Call) ReadBody() ([]byte, error) {
	if c.ContentLength > MaxDiscarded {
		return nil, errLargeBody
	}
	data, err := io.ReadAll(io.LimitReader(c.Body, specfile.MaxSize+1))
	if err != nil {
		return nil, BadRequestf("cannot read the body: %w", err)
	}
	if len(data) > specfile.MaxSize {
		c.DiscardBody()
		return nil, errLargeBody
	}
	return data, nil
}

// ReadJSON decodes the request's body, and returns it too. If that fails, the error shows the user the example.
func (c *Call) ReadJSON(into any, example string) ([]byte, error) {
	body, err := c.ReadBody()
	if err != nil {
		return nil, err
	}
	if err := strictjson.Unmarshal(body, into); err != nil {
		return body, BadRequestf("the body should be like %s: %w", example, err)
	}
	return body, nil
}

// DiscardBody reads what is left of the body, up to MaxDiscarded.
func (c *Call) DiscardBody() {
	_, _ = io.CopyN(io.Discard, c.Body, MaxDiscarded) // the reply is the same however that ends
}

// AllowTransfer gives the call enough time for a large body or reply.
func (c *Call) AllowTransfer() {
	control, deadline := http.NewResponseController(c.Writer), time.Now().Add(transferTimeout)
	// If these fail, the server's own deadlines still apply.
	_ = control.SetReadDeadline(deadline)
	_ = control.SetWriteDeadline(deadline)
}
