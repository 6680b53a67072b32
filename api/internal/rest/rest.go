// Package rest has what every handler of the HTTP API needs: the request and its parameters, the reply, errors with
// an HTTP status, and reads and writes of the replicated state.
package rest

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/galestream/gale/cluster"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/cluster/blob"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/ingest"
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
	user, err := c.Node.Config.Keys.Verify(ingest.Token(c.Request))
	if err != nil {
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

const (
	// SyncTimeout is how long a read waits for the leader, which is long enough for an election.
	SyncTimeout = 1500 * time.Millisecond
	// commitTimeout is long enough for a few elections.
	commitTimeout = 4 * time.Second
)

// State returns the replicated state. It has everything that was committed before the call, unless no leader could
// be reached, in which case it is stale. It is read once, so the access rule and the handler see the same state.
func (c *Call) State() (state *fsm.State, stale bool) {
	if c.state == nil {
		c.Sync(SyncTimeout)
	}
	return c.state, c.stale
}

// Sync reads the state again for State, waiting for the leader for at most timeout.
func (c *Call) Sync(timeout time.Duration) {
	ctx, cancel := context.WithTimeout(c.Context(), timeout)
	defer cancel()
	c.stale = c.Node.Group.Sync(ctx) != nil
	c.state = c.Node.Machine.State()
}

// CurrentState is State for a call that must not use a stale one. The error then ends with consequence.
func (c *Call) CurrentState(consequence string) (*fsm.State, error) {
	state, stale := c.State()
	if stale {
		return nil, c.noQuorum(consequence)
	}
	return state, nil
}

// Topology returns the topology that the path names.
func (c *Call) Topology() (*fsm.Topology, error) {
	state, _ := c.State()
	if t := state.Named(c.PathValue("name")); t != nil {
		return t, nil
	}
	return nil, c.UnknownTopology(fsm.Unknown(c.PathValue("name")))
}

// UnknownTopology is the error for a topology that is not in State: a 404 with the message, unless the state is stale.
func (c *Call) UnknownTopology(message string) error {
	_, err := c.CurrentState("this node does not know the topology, but may be out of date")
	return cmp.Or(err, Errorf(http.StatusNotFound, "%s", message))
}

func (c *Call) noQuorum(consequence string) error {
	why := cmp.Or(c.Node.Group.Waiting(), "the leader does not answer")
	return Errorf(http.StatusServiceUnavailable, "no quorum (%s); %s", why, consequence)
}

func digest(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:16])
}

func (c *Call) idempotencyKey() string {
	return digest(c.User.User, cmp.Or(c.Header.Get("Idempotency-Key"), rand.Text()))
}

// IsRetry reports whether a command with the call's Idempotency-Key is already committed.
func (c *Call) IsRetry() bool {
	key := c.idempotencyKey()
	return slices.ContainsFunc(c.Node.Machine.State().Receipts, func(r fsm.Receipt) bool { return r.Key == key })
}

// Commit commits the command that the call asks for with this body. It takes effect once, however often the client
// or the node retries it.
func (c *Call) Commit(cmd fsm.Command, body []byte) (fsm.Result, error) {
	cmd.By, cmd.OnlyOwner = c.User.User, c.OnlyOwner
	cmd.Key, cmd.Digest = c.idempotencyKey(), digest(c.Method, c.URL.RequestURI(), body)
	return c.Apply(cmd)
}

// Apply commits a command just as it is given. If the state machine refuses it, that is an error too.
func (c *Call) Apply(cmd fsm.Command) (fsm.Result, error) {
	ctx, cancel := context.WithTimeout(c.Context(), commitTimeout)
	defer cancel()
	result, err := c.Node.Commit(ctx, cmd)
	if errors.Is(err, consensus.ErrNoQuorum) {
		err = c.noQuorum("the change may still take effect once there is one, so retry with the same Idempotency-Key")
	}
	return result, cmp.Or(err, ResultError(result))
}

var refusalStatus = map[fsm.Refusal]int{
	fsm.NotFound: http.StatusNotFound, fsm.Conflict: http.StatusConflict, fsm.Invalid: http.StatusBadRequest, fsm.Forbidden: http.StatusForbidden,
}

// ResultError returns the error of a command that the state machine has refused, or nil.
func ResultError(result fsm.Result) error {
	if result.Refusal == "" {
		return nil
	}
	return Errorf(refusalStatus[result.Refusal], "%s", result.Error)
}

// Replicate copies blobs from this node to a majority of the voters.
func (c *Call) Replicate(names []string) error {
	for _, name := range names {
		if err := c.Node.Blobs.Spread(c.Context(), name); err != nil {
			return err
		}
	}
	return nil
}

// BlobError gives an error from storing or fetching a blob its HTTP status. It returns nil for nil.
func (c *Call) BlobError(err error) error {
	switch {
	case errors.Is(err, blob.ErrTooLarge):
		return WithStatus(http.StatusRequestEntityTooLarge, err)
	case errors.Is(err, blob.ErrNoRoom):
		return Errorf(http.StatusInsufficientStorage, "%s: %w, or send this to another node", c.Node.Group.Self().Name, err)
	}
	return err
}
