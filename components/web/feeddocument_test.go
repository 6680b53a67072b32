package web_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/components/web"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

const briskly = topology.Duration(10 * time.Millisecond)

// wantRecords reads a feed until it has as many records as it should, and then through two more whole fetches.
func wantRecords(t *testing.T, d *jobtest.SpoutDriver, want ...string) {
	t.Helper()
	var got []string
	poll := func() {
		emits, err := d.Poll()
		if !topology.IsTransient(err) {
			check(t, err)
		}
		for _, e := range emits {
			got = append(got, e.Values[0].(string))
		}
	}
	eventually(t, fmt.Sprint(want), func() bool { poll(); return len(got) >= len(want) })
	reconnects := d.Task().Counter("reconnects")
	enough := reconnects.Value() + 3
	eventually(t, "more fetches", func() bool { return reconnects.Value() >= enough })
	poll()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// followChanges checks a feed of a file, through changes and a restart.
func followChanges(t *testing.T, url, path string) {
	write := func(text string) {
		check(t, os.WriteFile(path+".new", []byte(text), 0o600))
		check(t, os.Rename(path+".new", path))
	}
	feed, run := web.Feed{URL: topology.Secret{Text: url}, PollInterval: briskly}, jobtest.In(jobtest.NewRun())
	write("a\nb")
	d := openFeed(t, feed, run)
	wantRecords(t, d, "a", "b")
	write("a\nb\nb\nc\n")
	wantRecords(t, d, "b", "c")
	write("d\nb\nb\nc\n")
	wantRecords(t, d, "d")
	_, err := d.SavePositions()
	check(t, err)
	check(t, d.AckAll())
	check(t, d.Close())
	write("e\nd\nc\n")
	wantRecords(t, openFeed(t, feed, run), "e")
}

func TestADocumentGivesOnlyWhatIsNew(t *testing.T) {
	t.Parallel()
	chunked := func(header string) func(http.ResponseWriter, []byte) {
		return func(w http.ResponseWriter, text []byte) {
			w.Header().Set(header, fmt.Sprintf(`"%x"`, text))
			_, _ = w.Write(text)
			w.(http.Flusher).Flush()
		}
	}
	var calls atomic.Int32
	for name, send := range map[string]func(http.ResponseWriter, []byte){
		"a length":  func(w http.ResponseWriter, text []byte) { _, _ = w.Write(text) },
		"an ETag":   chunked("ETag"),
		"no header": chunked("Other"),
		"breaks": func(w http.ResponseWriter, text []byte) {
			w.Header().Set("Content-Length", fmt.Sprint(len(text)))
			_, _ = w.Write(text[:len(text)-int(calls.Add(1)%2)])
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(t.TempDir(), "lines")
			followChanges(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
				text, _ := os.ReadFile(path) // it is there before the first request
				send(w, text)
			}).URL, path)
		})
	}
}

func TestAFileOfPythonsServerGivesOnlyWhatIsNew(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("needs python3")
	}
	dir := t.TempDir()
	server := exec.CommandContext(t.Context(), "python3", "-u", "-m", "http.server", "--bind", "127.0.0.1", "--directory", dir, "0")
	output, err := server.StdoutPipe()
	check(t, err)
	check(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // it was killed
	var port int
	_, err = fmt.Fscanf(bufio.NewReader(output), "Serving HTTP on 127.0.0.1 port %d", &port)
	check(t, err)
	followChanges(t, fmt.Sprintf("http://127.0.0.1:%d/lines.txt", port), filepath.Join(dir, "lines.txt"))
}

func TestADocumentThatHasNotChangedIsNotSentAgain(t *testing.T) {
	t.Parallel()
	for _, validator := range []string{"ETag", "Last-Modified"} {
		var sent atomic.Int32
		server := serve(t, func(w http.ResponseWriter, r *http.Request) {
			modified := time.Unix(1e9, 0)
			if validator == "ETag" {
				modified = time.Time{}
				w.Header().Set("ETag", `"1"`)
			}
			http.ServeContent(w, r, "lines.txt", modified, strings.NewReader("a\nb\n"))
			if w.Header().Get("Content-Length") != "" {
				sent.Add(1)
			}
		})
		wantRecords(t, openFeed(t, web.Feed{URL: secretURL(server), PollInterval: briskly}), "a", "b")
		if sent.Load() != 1 {
			t.Errorf("with %s it was sent %d times", validator, sent.Load())
		}
	}
}

func TestEventsThatAreSentAgainInSpiteOfTheirIDsComeOnce(t *testing.T) {
	t.Parallel()
	server := serve(t, func(w http.ResponseWriter, _ *http.Request) { stream(w, "retry: 10\ndata: a\n\nid: 1\ndata: a\n\n") })
	wantRecords(t, openFeed(t, web.Feed{URL: secretURL(server)}), "a", "a")
}

func TestAStreamKeepsRecordsThatLookLikeEarlierOnes(t *testing.T) {
	t.Parallel()
	flush := func(w http.ResponseWriter, text string) {
		_, _ = io.WriteString(w, text)
		w.(http.Flusher).Flush()
	}
	for name, c := range map[string]struct {
		mode web.Mode
		send func(w http.ResponseWriter, call int32)
		want string
	}{
		"it breaks":       {"", func(w http.ResponseWriter, _ int32) { flush(w, "a\nb\n"); panic(http.ErrAbortHandler) }, "abab"},
		"it takes a time": {"", func(w http.ResponseWriter, _ int32) { flush(w, "a\n"); time.Sleep(2 * time.Second); flush(w, "b\n") }, "abab"},
		"it only ticks":   {"", func(w http.ResponseWriter, _ int32) { stream(w, "data: a\n\ndata: a\n\n") }, "aaaa"},
		"it overlaps":     {"", func(w http.ResponseWriter, call int32) { flush(w, fmt.Sprint("a\nb\n", call, "\n")) }, "ab1ab2"},
		"it has an ETag": {"", func(w http.ResponseWriter, _ int32) {
			w.Header().Set("ETag", `"1"`)
			stream(w, "data: a\n\ndata: b\n\n")
			panic(http.ErrAbortHandler)
		}, "abab"},
		"it is a queue": {"", func(w http.ResponseWriter, call int32) { _, _ = fmt.Fprint(w, call, "\na\n") }, "1a2a"},
		"a framework tags each reply": {"", func(w http.ResponseWriter, call int32) {
			w.Header().Set("ETag", fmt.Sprintf(`W/"%d"`, call))
			_, _ = fmt.Fprint(w, call, "\na\n")
		}, "1a2a"},
		"it is a long poll": {"", func(w http.ResponseWriter, _ int32) { time.Sleep(300 * time.Millisecond); _, _ = fmt.Fprintln(w, "a") }, "aa"},
		"it is said to":     {web.Stream, func(w http.ResponseWriter, _ int32) { _, _ = io.WriteString(w, "a\nb\n") }, "abab"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var calls atomic.Int32
			server := serve(t, func(w http.ResponseWriter, _ *http.Request) {
				if call := calls.Add(1); call <= 2 {
					c.send(w, call)
					return
				}
				w.WriteHeader(http.StatusNoContent)
			})
			emits, err := openFeed(t, web.Feed{URL: secretURL(server), Mode: c.mode}).Drain()
			var got strings.Builder
			for _, e := range emits {
				got.WriteString(e.Values[0].(string))
			}
			if err != nil || got.String() != c.want {
				t.Errorf("got %s and %v, want %s", &got, err, c.want)
			}
		})
	}
}

func TestARecordThatLeavesADocumentIsNewWhenItReturns(t *testing.T) {
	t.Parallel()
	versions := []string{"a\nb\n", "a\n", "a\nb\n", "", "a\n"}
	var calls atomic.Int32
	server := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		version := min(int(calls.Add(1)), len(versions)) - 1
		w.Header().Set("ETag", fmt.Sprintf(`"%d"`, version))
		_, _ = io.WriteString(w, versions[version])
	})
	wantRecords(t, openFeed(t, web.Feed{URL: secretURL(server), PollInterval: briskly}), "a", "b", "b", "a")
}
