package web_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/components/web"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func stream(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	_, _ = io.WriteString(w, text)
	w.(http.Flusher).Flush()
}

func openFeed(t *testing.T, feed web.Feed, options ...jobtest.Option) *jobtest.SpoutDriver {
	t.Helper()
	d, err := jobtest.UseSpout(feed, options...)
	check(t, err)
	t.Cleanup(func() { check(t, d.Close()) })
	return d
}

func TestAFeedIsReadOnceThroughBrokenConnections(t *testing.T) {
	underEachGuarantee(t, func(t *testing.T, config topology.Config) {
		var calls atomic.Int32
		server := serve(t, func(w http.ResponseWriter, r *http.Request) {
			last, _ := strconv.Atoi(r.Header.Get("Last-Event-ID"))
			switch {
			case calls.Add(1) == 2:
				w.WriteHeader(http.StatusBadGateway)
			case last == 0:
				stream(w, "retry: 10\n: hello\n\nid: 1\ndata: {\"n\":\ndata: 1}\n\nevent: ping\ndata: pong\n\nid: 2\ndata: {\"n\"")
				panic(http.ErrAbortHandler)
			case last == 1:
				stream(w, "id: 2\ndata: {\"n\":2}\n\nid: 3\ndata: nonsense\n\n")
			case last == 3:
				stream(w, "id: 4\ndata: {\"n\":4}\n\n")
			default:
				w.WriteHeader(http.StatusNoContent)
			}
		})
		var seen []int64
		b := topology.New("feed")
		b.Config = config
		b.UseSpout("in", web.Feed{URL: secretURL(server), Fields: []string{"n"}, Events: []string{"message"}}).Parallelism(3)
		b.BoltFunc("out", func(in topology.Tuple, _ topology.Output) error { seen = append(seen, in.Int("n")); return nil }).Shuffle("in")
		result := complete(t, b)
		if !slices.Equal(seen, []int64{1, 2, 4}) || result.Dead != 1 || !strings.Contains(result.DeadLetters[0].Error, `at id "3"`) {
			t.Errorf("saw %v, with the dead letters %v", seen, result.DeadLetters)
		}
		wantNoSecret(t, fmt.Sprint(result))
	})
}

func TestAFeedResumesFromItsPositionAndLeavesASilentServer(t *testing.T) {
	t.Parallel()
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		last, _ := strconv.Atoi(r.Header.Get("Last-Event-ID"))
		if last == 9 {
			w.WriteHeader(http.StatusNoContent)
			return
		}
		stream(w, fmt.Sprintf("retry: 10\nid: %d\nevent: tick\ndata: a\n\n", last+1))
		<-r.Context().Done()
	})
	run := jobtest.NewRun()
	run.SetPosition("spout", "feed", "7")
	d := openFeed(t, web.Feed{URL: secretURL(server), IdleTimeout: topology.Duration(100 * time.Millisecond)}, jobtest.In(run))
	eventually(t, "the end", func() bool { return d.Next() == topology.ErrEnd }) //nolint:errorlint // It is never wrapped.
	positions, err := d.SavePositions()
	if got := fmt.Sprint(jobtest.Values(d.Take()), positions, err); got != "[[a tick 8] [a tick 9]] map[feed:9] <nil>" {
		t.Error(got)
	}
}

func TestAFeedGoesOnPastWhatIsTooLarge(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", web.MaxRecord+100)
	for kind, text := range map[string]string{"text/event-stream": "data: " + long + "\n\ndata: a\n\n", "application/json": long + "\r\na"} {
		var calls atomic.Int32
		server := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", kind)
			if calls.Add(1) > 1 {
				w.WriteHeader(http.StatusNoContent)
			}
			_, _ = io.WriteString(w, text)
		})
		d := openFeed(t, web.Feed{URL: secretURL(server)})
		emits, err := d.Drain()
		positions, _ := d.SavePositions()
		_, hasID := positions["feed"]
		if err != nil || fmt.Sprint(jobtest.Values(emits)) != "[[a message ]]" || len(d.Rejected()) != 1 || hasID {
			t.Errorf("%s: got %.80v, %d rejections, %v and %v", kind, emits, len(d.Rejected()), positions, err)
		}
	}
}

func TestAFeedsOutageIsShownWithoutSecrets(t *testing.T) {
	t.Parallel()
	var leaked atomic.Value
	other := serve(t, func(w http.ResponseWriter, r *http.Request) {
		leaked.Store(fmt.Sprint(r.URL, r.Header["Key"], r.Header["Referer"]))
		w.WriteHeader(http.StatusGone)
	})
	for want, handler := range map[string]http.HandlerFunc{
		"401 Unauthorized": func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.URL.String(), http.StatusUnauthorized) },
		"a web page":       func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") },
		"410 Gone":         func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, other.URL, http.StatusFound) },
		"more than 5":      func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, r.URL.Path, http.StatusFound) },
		"closed":           func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		d := openFeed(t, web.Feed{URL: secretURL(serve(t, handler)), Headers: map[string]topology.Secret{"Key": {Text: hush}}})
		var err error
		eventually(t, want, func() bool { err = d.Next(); return err != nil })
		wantNoSecret(t, err.Error())
		if !topology.IsTransient(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	wantNoSecret(t, leaked.Load().(string))
}
