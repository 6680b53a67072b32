package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/galestream/gale/api/types"
)

// callers is how many calls are made at once, to a spout or its ceiling.
const callers = 32

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}

// call fails unless the status is 200. It is a GET if there is no body.
func (e endpoint) call(ctx context.Context, path string, body []byte, header ...string) ([]byte, error) {
	method := http.MethodPost
	if body == nil {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(ctx, method, e.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+e.token)
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s gave %s: %.300s", path, response.Status, reply)
	}
	return reply, err
}

func (e endpoint) listens() bool {
	conn, err := net.Dial("tcp", strings.TrimPrefix(e.url, "http://"))
	return err == nil && conn.Close() == nil
}

// called is a spout that is sent its records. Its ceiling is a bare HTTP server.
type called struct {
	spout, path string
	perCall     int
	// keyed gives each call an idempotency key, and echoed says that its reply is its body.
	keyed, echoed bool
}

func ingest(perCall int) called {
	return called{spout: "type: http, with: {name: in, fields: " + fields + "}", path: types.IngestPath + "in", perCall: perCall, keyed: perCall > 1}
}

var drpc = called{spout: "type: drpc, with: {function: echo}", path: "/drpc/echo", perCall: 1, echoed: true}

func (c called) source(ctx context.Context, t *trial) (source, error) {
	var bodies [][]byte
	for lines := range slices.Chunk(slices.Collect(jsonLayout.lines(0, t.n)), c.perCall) {
		bodies = append(bodies, []byte(strings.Join(lines, "\n")))
	}
	drive := func(ctx context.Context, api endpoint) error {
		if err := poll(ctx, api.listens); err != nil {
			return err
		}
		calls, ctx := errgroup.WithContext(ctx)
		var next atomic.Int64
		for range callers {
			calls.Go(func() error {
				for i := next.Add(1) - 1; i < int64(len(bodies)); i = next.Add(1) - 1 {
					var header []string
					if c.keyed {
						header = []string{"Idempotency-Key", fmt.Sprint(i)}
					}
					reply, err := api.call(ctx, c.path, bodies[i], header...)
					if err != nil {
						return err
					}
					t.received.addText(string(reply))
				}
				return nil
			})
		}
		return calls.Wait()
	}
	read := func(yield func(*record)) error {
		var mu sync.Mutex
		return drive(ctx, endpoint{url: t.serve(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // a short one fails the check
			if c.echoed {
				_, _ = w.Write(body)
			}
			mu.Lock()
			defer mu.Unlock()
			_ = jsonLayout.scan(bytes.NewReader(body), yield)
		})})
	}
	return source{spout: c.spout, read: read, drive: drive}, nil
}

// replies is the sink of a function. The callers count what it gives.
func replies(_ context.Context, t *trial) (sink, error) {
	return sink{bolt: "type: return", writers: 1, batch: 1000, write: func([]record) error { return nil }, take: t.takeReceived}, nil
}

func (t *trial) takeReceived() (tally, error) { return t.received.take(), nil }

// feedSource serves events with ids, and ends the feed when it is asked to resume.
func feedSource(ctx context.Context, t *trial) (source, error) {
	var events []byte
	for i := range t.n {
		events = fmt.Appendf(events, "id: %d\ndata: ", i)
		events = append(jsonLayout.append(events, new(recordAt(i))), "\n\n"...)
	}
	url := t.serve(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Last-Event-ID") != "" {
			w.WriteHeader(http.StatusNoContent)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = w.Write(events) // a short one fails the check
	})
	read := func(yield func(*record)) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		response, err := httpClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		return jsonLayout.scan(bufio.NewReaderSize(response.Body, 64<<10), yield)
	}
	return source{spout: fmt.Sprintf("type: feed, with: {url: %q, fields: %s}", url, fields), read: read}, nil
}

func webhook(batch int) func(context.Context, *trial) (sink, error) {
	return func(ctx context.Context, t *trial) (sink, error) {
		server := endpoint{url: t.serve(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // a short one fails the check
			t.received.addText(string(body))
		})}
		with := fmt.Sprintf("url: %q", server.url)
		if batch > 1 {
			with += fmt.Sprint(", batch: ", batch)
		}
		write := func(records []record) error {
			_, err := server.call(ctx, "/", jsonLines(records))
			return err
		}
		return sink{bolt: "type: webhook, with: {" + with + "}", writers: 8, batch: batch, write: write, take: t.takeReceived}, nil
	}
}
