package ingest

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"time"
)

const (
	// MaxCalls bounds the calls that one server is reading or passing on.
	MaxCalls = 512
	// MaxBytes bounds the records in them.
	MaxBytes = 128 << 20
	// drainTimeout is how long an unwanted body may keep a connection open without sending another minRate bytes.
	drainTimeout = time.Second
)

// Error is why a call is refused, with its HTTP status.
type Error struct {
	Status int
	Text   string
}

func (e *Error) Error() string { return e.Text }

func errorf(status int, format string, args ...any) *Error {
	return &Error{status, fmt.Sprintf(format, args...)}
}

var (
	errTooMany = errorf(http.StatusTooManyRequests, "%d calls are waiting on this node, which is the limit; try another, or again later", MaxCalls)
	errFull    = errorf(http.StatusTooManyRequests, "this node is passing on %d bytes of records, which is the limit; try another, or again later", MaxBytes)
	errEvicted = errorf(http.StatusTooManyRequests, "the body came too slowly for a node that is full; send it again")
	errTimeout = errorf(http.StatusRequestTimeout, "the body did not arrive in time; send it again")
)

// Gate bounds the calls that a server holds for spouts, so that uploads which stall cannot keep others out. It is
// safe for concurrent use.
type Gate struct {
	mu    sync.Mutex
	quota quota
}

// NewGate returns a gate with no calls.
func NewGate() *Gate {
	return &Gate{quota: quota{maxCalls: MaxCalls, maxBytes: MaxBytes, uploading: map[*call]bool{}}}
}

// Body says how much of a call's body to read.
type Body struct {
	// Limit is in bytes. One more is returned from a body that is too long.
	Limit int64
	// Records counts the bytes towards MaxBytes.
	Records bool
}

// Admit counts a call against the limits, and reads its body. Unless it fails, the caller must call release once it has answered.
func (g *Gate) Admit(w http.ResponseWriter, r *http.Request, want Body) (body []byte, release func(), refusal *Error) {
	// A deadline in the past ends the read. It fails only where there is no connection.
	c := &call{onEvict: func() { _ = http.NewResponseController(w).SetReadDeadline(time.Unix(1, 0)) }}
	g.mu.Lock()
	admitted := g.quota.admit(c, time.Now())
	g.mu.Unlock()
	if !admitted {
		w.Header().Set("Connection", "close")
		return nil, nil, errTooMany
	}
	body, err := io.ReadAll(&upload{g, c, io.LimitReader(r.Body, want.Limit+1), want.Records})

	g.mu.Lock()
	defer g.mu.Unlock()
	g.quota.uploaded(c)
	switch {
	case c.evicted:
		refusal = errEvicted
	case err == nil:
		return body, func() { g.release(c) }, nil
	case errors.Is(err, errFull):
		refusal = errFull
	case errors.Is(err, os.ErrDeadlineExceeded):
		refusal = errTimeout
	default:
		refusal = errorf(http.StatusBadRequest, "cannot read the body: %v", err)
	}
	g.quota.release(c)
	w.Header().Set("Connection", "close")
	return nil, nil, refusal
}

func (g *Gate) release(c *call) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.quota.release(c)
}

// upload reserves bytes as they arrive, so that a slow sender holds no more of the quota than it has sent.
type upload struct {
	gate    *Gate
	call    *call
	source  io.Reader
	records bool
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.source.Read(p)
	u.gate.mu.Lock()
	defer u.gate.mu.Unlock()
	now := time.Now()
	u.call.advance(n, now)
	if u.records && !u.gate.quota.reserve(u.call, n, now) {
		return 0, errFull
	}
	return n, err
}

// Discard reads what is left of a refused call's body, up to a limit and for as long as it comes steadily. A
// client that is still sending might not see the answer otherwise.
func Discard(w http.ResponseWriter, r *http.Request, limit int64) {
	for ; limit > 0; limit -= minRate {
		setDrainDeadline(w)
		if _, err := io.CopyN(io.Discard, r.Body, minRate); err != nil {
			return
		}
	}
}

// LimitLeftovers keeps a call that has been answered from holding its connection with a body that never comes.
// The server would wait for that before it replied, and before it closed the connection.
func LimitLeftovers(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r)
		if r.ContentLength != 0 {
			setDrainDeadline(w)
		}
	})
}

func setDrainDeadline(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(drainTimeout)) // it fails only where there is no connection
}
