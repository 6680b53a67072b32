package web

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"mime"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/components/internal/retry"
	"github.com/galestream/gale/topology"
	"golang.org/x/sync/semaphore"
)

const (
	// The delay before connecting again doubles with each failure, from firstReconnect up to longestReconnect. A feed may
	// give its own first delay, down to shortestReconnect.
	shortestReconnect, firstReconnect, longestReconnect = 10 * time.Millisecond, 250 * time.Millisecond, 30 * time.Second
	// A connection that lasts steadyAfter was a success, even if it brought nothing.
	steadyAfter = 10 * time.Second
	// maxBuffered and maxBufferedEvents bound what is read ahead of the topology.
	maxBuffered, maxBufferedEvents = 8 << 20, 1024
)

var errFeedOver = errors.New("the feed is over")

// feedClient connects to a feed, and reads it in a goroutine of its own.
type feedClient struct {
	task        topology.Task
	client      *client
	idleTimeout time.Duration
	reader      eventReader

	// events is closed when the server says that there will be no more. Each event in it has acquired its size from
	// room.
	events chan event
	room   *semaphore.Weighted
	// outage is why there is no connection, after an attempt has failed.
	outage atomic.Pointer[error]
}

func (f *feedClient) run() error {
	ctx := f.task.Context()
	defer f.client.transport.CloseIdleConnections()
	defer f.task.Wake()
	for failures := 0; ; failures++ {
		worked, wait, err := f.follow(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, errFeedOver):
			f.outage.Store(nil)
			close(f.events)
			return nil
		case worked:
			failures = 0
		case err != nil:
			f.outage.Store(&err)
		}
		if worked && err != nil {
			f.task.Log().Info("connecting to the feed again", "cause", err)
		}
		if !retry.Sleep(ctx, max(wait, backOff(failures, cmp.Or(f.reader.retry, firstReconnect), longestReconnect))) {
			return nil
		}
		f.task.Counter("reconnects").Add(1)
	}
}

// follow reads one connection to its end. wait is what the server asks for before the next.
func (f *feedClient) follow(parent context.Context) (worked bool, wait time.Duration, err error) {
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	timer := time.AfterFunc(f.idleTimeout, func() { cancel(timeoutError(f.idleTimeout)) })
	defer timer.Stop()
	header := http.Header{"Accept": {"text/event-stream, application/x-ndjson;q=0.9, */*;q=0.8"}, "Cache-Control": {"no-cache"}}
	if f.reader.id != "" {
		header.Set("Last-Event-ID", f.reader.id)
	}
	resp, err := f.client.do(ctx, http.MethodGet, header, nil)
	if err != nil {
		return false, 0, err
	}
	defer resp.Body.Close()
	next := f.reader.nextLine
	switch kind, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type")); {
	case resp.StatusCode == http.StatusNoContent:
		return true, 0, errFeedOver
	case resp.StatusCode != http.StatusOK:
		return false, retryAfter(resp.Header, time.Now()), errors.New(statusMessage(resp.StatusCode))
	case kind == "text/html":
		return false, 0, errors.New("the server sent a web page, and not server-sent events or JSON Lines")
	case kind == "text/event-stream":
		next = f.reader.nextEvent
	}
	f.outage.Store(nil)
	f.reader = eventReader{in: bufio.NewReaderSize(timedReader{resp.Body, timer, f.idleTimeout}, 64<<10), id: f.reader.id, retry: f.reader.retry}
	for began := time.Now(); ; worked = true {
		e, err := next()
		if err == nil {
			err = f.deliver(parent, e)
		}
		if err != nil {
			worked = worked || time.Since(began) > steadyAfter
			if errors.Is(err, io.EOF) && ctx.Err() == nil {
				return worked, 0, nil
			}
			return worked, 0, describe(cmp.Or(context.Cause(ctx), err))
		}
	}
}

// deliver waits for room, and passes an event to the spout.
func (f *feedClient) deliver(ctx context.Context, e event) error {
	if err := f.room.Acquire(ctx, int64(len(e.data))); err != nil {
		return err
	}
	select {
	case f.events <- e:
		f.task.Wake()
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// timedReader runs a timer only during a Read, so that a topology which is slow to read is not taken for a silent
// server.
type timedReader struct {
	io.Reader
	timer *time.Timer
	after time.Duration
}

func (w timedReader) Read(p []byte) (int, error) {
	w.timer.Reset(w.after)
	defer w.timer.Stop()
	return w.Reader.Read(p)
}
