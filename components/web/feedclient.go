package web

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"mime"
	"net/http"
	"sync"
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
	// The wait before a document is fetched again doubles while it has nothing new, from firstPoll up to longestPoll.
	firstPoll, longestPoll = time.Second, 5 * time.Second
	// A connection that lasts steadyAfter was a success, even if it brought nothing.
	steadyAfter = 10 * time.Second
	// maxBuffered and maxBufferedEvents bound what is read ahead of the topology.
	maxBuffered, maxBufferedEvents = 8 << 20, 1024
)

var errFeedOver = errors.New("the feed is over")

// feedClient connects to a feed, and reads it in a goroutine of its own.
type feedClient struct {
	task                      topology.Task
	client                    *client
	mode                      Mode
	idleTimeout, pollInterval time.Duration
	reader                    eventReader
	document                  document
	warnOfDoubt               sync.Once

	// events is closed when the server says that there will be no more. Each event in it has acquired its size from
	// room.
	events chan event
	room   *semaphore.Weighted
	// outage is why there is no connection, after an attempt has failed.
	outage atomic.Pointer[error]
}

// fetch is what came of one request.
type fetch struct {
	// worked says that it brought news, or was a stream that lasted.
	worked bool
	// document says that the reply was one, and held is how long the server took to begin it.
	document bool
	held     time.Duration
	// retryAfter is what the server asks for before the next.
	retryAfter time.Duration
}

func (f *feedClient) run() error {
	ctx := f.task.Context()
	defer f.client.transport.CloseIdleConnections()
	defer f.task.Wake()
	var last fetch
	for failures := 0; ; failures++ {
		wasDocument := last.document
		var err error
		last, err = f.follow(ctx)
		if last.document != wasDocument {
			failures = 0 // An outage and a document with nothing new each have their own count.
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, errFeedOver):
			f.outage.Store(nil)
			close(f.events)
			return nil
		case last.worked:
			failures = 0
		case err != nil:
			f.outage.Store(&err)
		}
		if last.worked && err != nil {
			f.task.Log().Info("connecting to the feed again", "cause", err)
		}
		if !retry.Sleep(ctx, f.pause(last, failures)) {
			return nil
		}
		f.task.Counter("reconnects").Add(1)
	}
}

// pause is the wait after a fetch. failures counts those in a row that have not worked.
func (f *feedClient) pause(last fetch, failures int) time.Duration {
	switch {
	case !last.document:
		return max(last.retryAfter, backOff(failures, cmp.Or(f.reader.retry, firstReconnect), longestReconnect))
	case f.pollInterval > 0:
		return f.pollInterval
	}
	// A server that holds a request until it has news has done the waiting.
	return max(backOff(failures, cmp.Or(f.reader.retry, firstPoll), longestPoll)-last.held, cmp.Or(f.reader.retry, firstReconnect))
}

// follow makes one request, and reads the reply to its end.
func (f *feedClient) follow(parent context.Context) (fetch, error) {
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	timer := time.AfterFunc(f.idleTimeout, func() { cancel(timeoutError(f.idleTimeout)) })
	defer timer.Stop()
	header := http.Header{"Accept": {"text/event-stream, application/x-ndjson;q=0.9, */*;q=0.8"}, "Cache-Control": {"no-cache"}}
	maps.Copy(header, f.document.conditions)
	if f.reader.id != "" {
		header.Set("Last-Event-ID", f.reader.id)
	}
	began := time.Now()
	resp, err := f.client.do(ctx, http.MethodGet, header, nil)
	if err != nil {
		return fetch{}, err
	}
	defer resp.Body.Close()
	held := time.Since(began)
	kind, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	switch {
	case resp.StatusCode == http.StatusNoContent:
		return fetch{}, errFeedOver
	case resp.StatusCode == http.StatusNotModified:
		f.outage.Store(nil)
		return fetch{document: true, held: held}, nil
	case resp.StatusCode != http.StatusOK:
		return fetch{retryAfter: retryAfter(resp.Header, time.Now())}, errors.New(statusMessage(resp.StatusCode))
	case kind == "text/html":
		return fetch{}, errors.New("the server sent a web page, and not server-sent events or JSON Lines")
	}
	f.outage.Store(nil)
	result, err := f.read(parent, resp, timedReader{resp.Body, timer, f.idleTimeout}, kind == "text/event-stream", began)
	if err != nil {
		return fetch{worked: result.worked}, describe(cmp.Or(context.Cause(ctx), err))
	}
	result.held = held
	return result, nil
}

// read decides whether a reply is a document or a stream, and passes its records on. began is the time of the request.
func (f *feedClient) read(ctx context.Context, resp *http.Response, body io.Reader, events bool, began time.Time) (fetch, error) {
	versioned, sized := hasVersion(resp.Header), resp.ContentLength >= 0
	switch {
	case f.mode == Stream:
		return f.readStream(ctx, body, events)
	case f.mode == Document, versioned && (sized || !events && resp.Header.Get("ETag") != ""):
		return f.readDocument(ctx, resp.Header, body, events)
	}
	proven, within := f.document.memory.unmarked, wholeWithin
	if proven || sized {
		within = provenWithin
	}
	ahead := newReadAhead(body, within)
	body = ahead.Reader
	switch {
	case proven && !ahead.slow, versioned && ahead.whole, sized && !ahead.whole:
		return f.readDocument(ctx, resp.Header, body, events)
	case !ahead.whole:
		f.document.memory.unmarked = false
		return f.readStream(ctx, body, events)
	}
	repeat := f.repeats(ahead.start, events, time.Since(began) < promptWithin)
	result, err := f.readDocument(ctx, resp.Header, body, events)
	if !f.document.memory.unmarked {
		f.document.conditions = nil // A queue's framework would answer 304 in place of a batch that is like the last.
	}
	return fetch{worked: result.worked, document: repeat}, err
}

// repeats reports whether a whole reply with no version starts with the last one again. If not, it forgets the last.
func (f *feedClient) repeats(body []byte, events, prompt bool) bool {
	same, telling := f.document.recall(body, events)
	repeat := same && (telling || prompt && !events)
	if same && !telling {
		f.warnOfDoubt.Do(func() {
			f.task.Log().Warn("the feed sent the same record again; set mode to stream if each copy counts, or else to document", "emitted", !repeat)
		})
	}
	if !repeat {
		f.document.memory = documentMemory{}
	}
	f.document.memory.unmarked = same && telling && !events
	return repeat
}

func (f *feedClient) begin(body io.Reader) {
	f.reader = eventReader{in: bufio.NewReaderSize(body, 64<<10), id: f.reader.id, retry: f.reader.retry}
}

func (f *feedClient) readStream(ctx context.Context, body io.Reader, events bool) (result fetch, err error) {
	f.begin(body)
	f.document.conditions = nil
	for began := time.Now(); ; result.worked = true {
		e, err := f.reader.next(events)
		if err == nil {
			err = f.deliver(ctx, e)
		}
		if err == nil {
			continue
		}
		result.worked = result.worked || time.Since(began) > steadyAfter
		if errors.Is(err, io.EOF) {
			return result, nil
		}
		return result, err
	}
}

func (f *feedClient) readDocument(ctx context.Context, header http.Header, body io.Reader, events bool) (fetch, error) {
	f.begin(body)
	lastID := f.reader.id
	news, err := f.document.readNew(header, func() (event, error) { return f.reader.next(events) }, func(e event) error { return f.deliver(ctx, e) })
	if errors.Is(err, errRewritten) {
		f.task.Report(err)
		f.reader.id = lastID
		news, err = true, nil
	}
	// An event with no data moves only the position.
	end := event{id: f.reader.id, memory: new(f.document.memory)}
	return fetch{worked: news || f.reader.id != lastID, document: true}, cmp.Or(err, f.deliver(ctx, end))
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
