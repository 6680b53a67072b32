package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/components/internal/retry"
	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/topology"
)

const (
	// maxReply is how much of a reply is read, so that its connection can be used again.
	maxReply = 64 << 10
	// inProgressFor is how long a server may still be at work on a request that it has not answered.
	inProgressFor = time.Minute
)

// classify returns the mark for a status that is no delivery, as sink.Try asks, or nil if the server behind it gave no
// answer. inProgress says that it may be at work on the same request, which is also answered with 409.
func classify(status int, inProgress bool) func(error) error {
	switch status {
	case http.StatusConflict:
		if inProgress {
			return topology.Transient
		}
		return topology.BadRecord
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return topology.BadRecord
	case http.StatusUnauthorized, http.StatusProxyAuthRequired, http.StatusRequestTimeout, http.StatusTooEarly,
		http.StatusTooManyRequests, http.StatusServiceUnavailable:
		return topology.Transient
	case 0, http.StatusBadGateway, http.StatusGatewayTimeout:
		return nil
	}
	return sink.Suspect
}

// sender is the sink.Sink of one task of a Webhook.
type sender struct {
	task    topology.Task
	client  *client
	policy  *sink.Policy
	method  string
	timeout time.Duration
	// arrays makes each body an array of records. inOrder says that there is one request at a time.
	arrays, inOrder bool
	keys            *requestKeys

	mu sync.Mutex
	// notBefore is the time that Retry-After has asked for.
	notBefore time.Time
}

// outgoing is a tuple to send.
type outgoing struct {
	object []byte
	id     recordID
	// unanswered is when a request that began with it last got no answer.
	unanswered time.Time
}

func (s *sender) Encode(records []outgoing, in topology.Tuple) ([]outgoing, int, error) {
	object, err := jsonrow.AppendObject(nil, in)
	if err != nil {
		return nil, 0, topology.BadRecord(fmt.Errorf("the tuple cannot be written as JSON: %w", err))
	}
	return append(records, outgoing{object: object, id: s.keys.idOf(in)}), len(object), nil
}

func (s *sender) Write(ctx context.Context, batch *sink.Batch[outgoing]) error {
	tried := batch.Tried()
	return batch.Write(ctx, s.policy, func(ctx context.Context, tuples []int) error {
		if !s.awaitTurn(ctx) {
			return ctx.Err()
		}
		if tried {
			s.task.Counter("retries").Add(1)
		}
		tried = true
		// No tuple is refused or written on its own, so those of a try are neighbours.
		return s.deliver(ctx, batch.Records[tuples[0]:][:len(tuples)])
	})
}

func (s *sender) Close() error {
	s.client.transport.CloseIdleConnections()
	return nil
}

// deliver sends records in one request.
func (s *sender) deliver(ctx context.Context, records []outgoing) error {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	status, err := s.send(ctx, s.keys.of(records), s.bodyOf(records))
	if err == nil || !connected.Load() {
		return err
	}
	if mark := classify(status, s.task.Now().Sub(records[0].unanswered) < inProgressFor); mark != nil {
		return mark(err)
	}
	records[0].unanswered = s.task.Now()
	// A frozen server may yet act on the request, so a later one must not be sent first.
	if s.inOrder {
		return err
	}
	return sink.Unanswered(err)
}

func (s *sender) bodyOf(records []outgoing) []byte {
	if !s.arrays {
		return records[0].object
	}
	body := []byte{'['}
	for _, r := range records {
		body = append(append(body, r.object...), ',')
	}
	body[len(body)-1] = ']'
	return body
}

// awaitTurn waits out any Retry-After, and reports false if ctx ended first.
func (s *sender) awaitTurn(ctx context.Context) bool {
	for {
		s.mu.Lock()
		wait := time.Until(s.notBefore)
		s.mu.Unlock()
		if wait <= 0 || !retry.Sleep(ctx, wait) {
			return ctx.Err() == nil
		}
	}
}

// send makes one request. A status that is no delivery comes with an error, and so does 0, if there was no answer.
func (s *sender) send(ctx context.Context, key string, body []byte) (status int, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, s.timeout, timeoutError(s.timeout))
	defer cancel()
	s.task.Counter("requests").Add(1)
	resp, err := s.client.do(ctx, s.method, http.Header{"Content-Type": {"application/json"}, "Idempotency-Key": {key}}, body)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, maxReply) // the status has said it all
	if resp.StatusCode/100 == 2 || resp.StatusCode == http.StatusSeeOther {
		return resp.StatusCode, nil
	}
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if until := now.Add(retryAfter(resp.Header, now)); until.After(s.notBefore) {
		s.notBefore = until
	}
	return resp.StatusCode, errors.New(statusMessage(resp.StatusCode))
}
