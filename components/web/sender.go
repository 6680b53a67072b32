package web

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/components/internal/retry"
	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/topology"
)

const (
	// A request that fails is sent again after firstRetry. The delay doubles with each failure, up to longestRetry.
	firstRetry, longestRetry = 100 * time.Millisecond, 10 * time.Second
	// A batch is failed after triesAt500 answers of 500, so that records which crash the server cannot occupy every
	// sender.
	triesAt500 = 3
	// If the server has accepted a request within workingFor, a 500 may be a record's fault. This is shorter than the
	// time after which Gale blames records that fail while no others succeed.
	workingFor = time.Minute
	// maxReply is how much of a reply is read, so that its connection can be used again.
	maxReply = 64 << 10
)

// action is what to do about the answer to a request.
type action int

const (
	delivered action = iota
	// refused records are surely at fault, and suspect ones may be.
	refused
	suspect
	// postponed records are failed as transient, for Gale to replay. retried ones are sent again by the bolt.
	postponed
	retried
)

// classify picks the action for a status, which is 0 if no answer came. faults counts this request's answers of 500,
// and working says that the server has lately accepted another.
func classify(status, faults int, working bool) action {
	switch {
	case status/100 == 2:
		return delivered
	case status == http.StatusBadRequest, status == http.StatusConflict, status == http.StatusRequestEntityTooLarge, status == http.StatusUnprocessableEntity:
		return refused
	case status != http.StatusInternalServerError || faults < triesAt500:
		return retried
	case working:
		return suspect
	}
	return postponed
}

// sender is the sink.Sink of one task of a Webhook. A record is a tuple's JSON.
type sender struct {
	task    topology.Task
	client  *client
	method  string
	timeout time.Duration
	// arrays makes each body an array of records. replayed says that a tuple which fails will come again.
	arrays, replayed bool

	mu sync.Mutex
	// notBefore is the time that Retry-After has asked for, and lastAccepted is when the server last answered 2xx.
	notBefore, lastAccepted time.Time
}

func (*sender) Encode(records [][]byte, in topology.Tuple) ([][]byte, int, error) {
	object, err := jsonrow.AppendObject(nil, in)
	if err != nil {
		return nil, 0, topology.BadRecord(fmt.Errorf("the tuple cannot be written as JSON: %w", err))
	}
	return append(records, object), len(object), nil
}

// Write retries by itself, since what it does next depends on the server's earlier answers. It fails only once ctx has ended.
func (s *sender) Write(ctx context.Context, batch *sink.Batch[[]byte]) error {
	return s.deliver(ctx, batch, len(batch.Records))
}

func (s *sender) Close() error {
	s.client.transport.CloseIdleConnections()
	return nil
}

// deliver sends the next n records of a batch, until each is delivered or has failed.
func (s *sender) deliver(ctx context.Context, batch *sink.Batch[[]byte], n int) error {
	body := s.bodyOf(batch.Records[batch.Done:][:n])
	for failures, faults := 0, 0; s.awaitTurn(ctx); failures++ {
		status, err := s.send(ctx, body)
		if ctx.Err() != nil && err != nil {
			break
		}
		if status == http.StatusInternalServerError {
			faults++
		}
		v := classify(status, faults, s.working())
		if v != retried && (v != postponed || s.replayed) {
			return s.conclude(ctx, batch, n, v, err)
		}
		batch.Progress(err)
		s.task.Counter("retries").Add(1)
		s.task.Report(topology.Transient(err))
		retry.Sleep(ctx, backOff(failures, firstRetry, longestRetry))
	}
	return ctx.Err()
}

// conclude acts on the last answer to a request with n records.
func (s *sender) conclude(ctx context.Context, batch *sink.Batch[[]byte], n int, v action, cause error) error {
	var outage error
	switch {
	case v == postponed:
		outage = cause
		cause = topology.Transient(cause)
	case v != delivered && n > 1: // Halving finds the records that are at fault.
		batch.Progress(nil)
		if err := s.deliver(ctx, batch, n/2); err != nil {
			return err
		}
		return s.deliver(ctx, batch, n-n/2)
	case v == refused:
		cause = topology.BadRecord(cause)
	}
	for i := 0; cause != nil && i < n; i++ {
		batch.Fail(batch.Done+i, cause)
	}
	batch.Done += n
	batch.Progress(outage)
	return nil
}

func (s *sender) bodyOf(records [][]byte) []byte {
	if !s.arrays {
		return records[0]
	}
	return slices.Concat([]byte("["), bytes.Join(records, []byte(",")), []byte("]"))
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

func (s *sender) working() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.lastAccepted) < workingFor
}

// send makes one request. Any status but 2xx comes with an error.
func (s *sender) send(ctx context.Context, body []byte) (status int, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, s.timeout, timeoutError(s.timeout))
	defer cancel()
	s.task.Counter("requests").Add(1)
	resp, err := s.client.do(ctx, s.method, http.Header{"Content-Type": {"application/json"}}, body)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, maxReply) // the status has said it all
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if resp.StatusCode/100 == 2 {
		s.lastAccepted = now
		return resp.StatusCode, nil
	}
	if until := now.Add(retryAfter(resp.Header, now)); until.After(s.notBefore) {
		s.notBefore = until
	}
	return resp.StatusCode, errors.New(statusMessage(resp.StatusCode))
}
