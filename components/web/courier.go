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
	firstRetry, longestRetry = 100 * time.Millisecond, 10 * time.Second
	// A batch is handed back after triesAt500, so that records which break the server cannot take up every sender.
	triesAt500 = 3
	// A server that has taken a request within workingFor may be at fault only for some records. That is less than
	// the time after which Gale blames records that fail while no others succeed.
	workingFor = time.Minute
	// maxReply is how much of a reply is read, so that its connection can be used again.
	maxReply = 64 << 10
)

// verdict is what to do about the outcome of a request.
type verdict int

const (
	delivered verdict = iota
	// refused is surely the fault of a record, and suspect may be.
	refused
	suspect
	// postponed records go back to Gale, blameless, and retried ones stay with their sender.
	postponed
	retried
)

// judge takes a status, or 0 if none came, how often the request has now got 500, and whether the server has
// lately taken another.
func judge(status, faults int, working bool) verdict {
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

// courier is the sink.Sink of one task of a Webhook. A record is a tuple's JSON.
type courier struct {
	task    topology.Task
	remote  *remote
	method  string
	timeout time.Duration
	// arrays makes each body an array of records. replayed says that a tuple which fails will come again.
	arrays, replayed bool

	mu sync.Mutex
	// notBefore is when the server has asked to be called again, and lastTaken when it last answered 2xx.
	notBefore, lastTaken time.Time
}

func (*courier) Encode(records [][]byte, in topology.Tuple) ([][]byte, int, error) {
	object, err := jsonrow.AppendObject(nil, in)
	if err != nil {
		return nil, 0, topology.BadRecord(fmt.Errorf("the tuple cannot be written as JSON: %w", err))
	}
	return append(records, object), len(object), nil
}

// Write retries by itself, since what it does next depends on the server's earlier answers. It fails only once ctx has ended.
func (c *courier) Write(ctx context.Context, batch *sink.Batch[[]byte]) error {
	return c.deliver(ctx, batch, len(batch.Records))
}

func (c *courier) Close() error {
	c.remote.transport.CloseIdleConnections()
	return nil
}

// deliver sends the next n records of a batch, until each is delivered or has failed.
func (c *courier) deliver(ctx context.Context, batch *sink.Batch[[]byte], n int) error {
	body := c.bodyOf(batch.Records[batch.Done:][:n])
	for failures, faults := 0, 0; c.awaitTurn(ctx); failures++ {
		status, err := c.send(ctx, body)
		if ctx.Err() != nil && err != nil {
			break
		}
		if status == http.StatusInternalServerError {
			faults++
		}
		v := judge(status, faults, c.working())
		if v != retried && (v != postponed || c.replayed) {
			return c.conclude(ctx, batch, n, v, err)
		}
		batch.Progress(err)
		c.task.Counter("retries").Add(1)
		c.task.Report(topology.Transient(err))
		retry.Sleep(ctx, backOff(failures, firstRetry, longestRetry))
	}
	return ctx.Err()
}

// conclude acts on the last answer to a request with n records.
func (c *courier) conclude(ctx context.Context, batch *sink.Batch[[]byte], n int, v verdict, cause error) error {
	var outage error
	switch {
	case v == postponed:
		outage = cause
		cause = topology.Transient(cause)
	case v != delivered && n > 1: // Halving finds the records that are at fault.
		batch.Progress(nil)
		if err := c.deliver(ctx, batch, n/2); err != nil {
			return err
		}
		return c.deliver(ctx, batch, n-n/2)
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

func (c *courier) bodyOf(records [][]byte) []byte {
	if !c.arrays {
		return records[0]
	}
	return slices.Concat([]byte("["), bytes.Join(records, []byte(",")), []byte("]"))
}

// awaitTurn waits out any Retry-After, and reports false if ctx ended first.
func (c *courier) awaitTurn(ctx context.Context) bool {
	for {
		c.mu.Lock()
		wait := time.Until(c.notBefore)
		c.mu.Unlock()
		if wait <= 0 || !retry.Sleep(ctx, wait) {
			return ctx.Err() == nil
		}
	}
}

func (c *courier) working() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Since(c.lastTaken) < workingFor
}

// send makes one request. Any status but 2xx comes with an error.
func (c *courier) send(ctx context.Context, body []byte) (status int, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout, silence(c.timeout))
	defer cancel()
	c.task.Counter("requests").Add(1)
	resp, err := c.remote.do(ctx, c.method, http.Header{"Content-Type": {"application/json"}}, body)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, maxReply) // the status has said it all
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if resp.StatusCode/100 == 2 {
		c.lastTaken = now
		return resp.StatusCode, nil
	}
	if until := now.Add(retryAfter(resp.Header, now)); until.After(c.notBefore) {
		c.notBefore = until
	}
	return resp.StatusCode, errors.New(answered(resp.StatusCode))
}
