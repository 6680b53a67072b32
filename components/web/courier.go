package web

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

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

// courier sends a backlog to the server, from any number of goroutines.
type courier struct {
	task    topology.Task
	remote  *remote
	backlog *backlog
	method  string
	// batch is 0 if a body is one object.
	batch   int
	timeout time.Duration

	mu sync.Mutex
	// notBefore is when the server has asked to be called again, and lastTaken when it last answered 2xx.
	notBefore, lastTaken time.Time
}

func (c *courier) run() error {
	for {
		batch := c.backlog.take(max(c.batch, 1))
		if batch == nil {
			return nil
		}
		c.deliver(batch)
	}
}

// keepAlive stops held tuples from timing out, which would have them sent twice.
func (c *courier) keepAlive() error {
	for sleep(c.task.Context(), time.Duration(c.task.Spec().Config.MessageTimeout)/4) {
		for _, d := range c.backlog.all() {
			d.held.Extend()
		}
	}
	return nil
}

// deliver returns once a batch is settled, or the task is stopping.
func (c *courier) deliver(batch []*delivery) {
	ctx, body := c.task.Context(), c.bodyOf(batch)
	for failures, faults := 1, 0; c.awaitTurn(ctx); failures++ {
		status, err := c.send(ctx, body)
		if ctx.Err() != nil && err != nil {
			return
		}
		if status == http.StatusInternalServerError {
			faults++
		}
		v := judge(status, faults, c.working())
		if v == postponed && c.task.Spec().Guarantee() == topology.AtMostOnce {
			v = retried // Nothing would bring them back.
		}
		if v == postponed || v == retried {
			c.backlog.setOutage(err)
		} else {
			c.backlog.setOutage(nil)
		}
		if v != retried {
			c.conclude(batch, v, err)
			return
		}
		c.task.Counter("retries").Add(1)
		c.task.Report(topology.Transient(err))
		sleep(ctx, backOff(failures-1, firstRetry, longestRetry))
	}
}

func (c *courier) conclude(batch []*delivery, v verdict, cause error) {
	switch {
	case v == postponed:
		c.backlog.settle(batch, topology.Transient(cause))
	case v != delivered && len(batch) > 1: // Halving finds the records that are at fault.
		c.deliver(batch[:len(batch)/2])
		c.deliver(batch[len(batch)/2:])
	case v == refused:
		c.backlog.settle(batch, topology.BadRecord(cause))
	default:
		c.backlog.settle(batch, cause)
	}
}

func (c *courier) bodyOf(batch []*delivery) []byte {
	if c.batch == 0 {
		return batch[0].body
	}
	body := []byte{'['}
	for _, d := range batch {
		body = append(append(body, d.body...), ',')
	}
	body[len(body)-1] = ']'
	return body
}

// awaitTurn waits out any Retry-After, and reports false if ctx ended first.
func (c *courier) awaitTurn(ctx context.Context) bool {
	for {
		c.mu.Lock()
		wait := time.Until(c.notBefore)
		c.mu.Unlock()
		if wait <= 0 || !sleep(ctx, wait) {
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
