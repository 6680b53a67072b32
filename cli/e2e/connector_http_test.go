package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/galestream/gale/api/types"
)

const webSecret = "a-secret-of-the-web"

// webServer feeds the numbers below released as server-sent events, and counts the numbers that are posted to it.
type webServer struct {
	t        *testing.T
	addr     string
	server   *http.Server
	released atomic.Int64

	mu   sync.Mutex
	seen map[int]int
}

func startWebServer(sh shell) *webServer {
	s := &webServer{t: sh.t, addr: "127.0.0.1:" + strconv.Itoa(sh.freePort()), seen: map[int]int{}}
	s.start()
	sh.t.Cleanup(s.stop)
	return s
}

func (s *webServer) start() {
	listener, err := net.Listen("tcp", s.addr)
	check(s.t, err)
	server := &http.Server{Handler: s}
	s.server = server
	go func() { _ = server.Serve(listener) }() // it fails only by being closed
}

func (s *webServer) stop() { s.server.Close() }

func (s *webServer) settings() string {
	return fmt.Sprintf(`url: "http://%s/%s", headers: {X-Key: %[2]s}`, s.addr, webSecret)
}

func (s *webServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var record struct{ N int }
	switch {
	case r.Header.Get("X-Key") != webSecret || r.URL.Path != "/"+webSecret:
		w.WriteHeader(http.StatusForbidden)
	case r.Method == http.MethodGet:
		w.Header().Set("Content-Type", "text/event-stream")
		next, _ := strconv.ParseInt(r.Header.Get("Last-Event-ID"), 10, 64)
		for ; r.Context().Err() == nil; time.Sleep(time.Millisecond) {
			if next < s.released.Load() {
				_, _ = fmt.Fprintf(w, "id: %d\ndata: {\"n\": %d}\n\n", next+1, next)
				w.(http.Flusher).Flush()
				next++
			}
		}
	case json.NewDecoder(r.Body).Decode(&record) != nil:
		w.WriteHeader(http.StatusBadRequest)
	default:
		s.mu.Lock()
		defer s.mu.Unlock()
		s.seen[record.N]++
	}
}

func (s *webServer) distinct() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.seen)
}

// ingest posts the numbers from from up to to. Any goroutine may call it.
func (a caller) ingest(name string, from, to int) answer {
	var body strings.Builder
	for n := from; n < to; n++ {
		fmt.Fprintf(&body, "{\"n\": %d}\n", n)
	}
	req, _ := http.NewRequest("POST", a.url+types.IngestPath+name, strings.NewReader(body.String())) // the URL is sound
	req.Header = a.header
	resp, err := httpClient.Do(req)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer resp.Body.Close()
	data, _ := io.ReadAll(resp.Body) // a short body will not match
	return answer{resp.StatusCode, resp.Header, string(data)}
}

// ingestAll tries again as a sender should.
func (a caller) ingestAll(name string, from, to int) {
	a.t.Helper()
	eventually(a.t, "the records to be taken", func() bool {
		got := a.ingest(name, from, to)
		if got.status != 200 && got.header.Get("Retry-After") == "" {
			a.t.Fatalf("got %+v", got)
		}
		return got.status == 200
	})
}

func (j job) awaitWebError(text string) {
	j.t.Helper()
	j.await("the error "+text, func(status types.Topology) bool {
		shown, _ := json.Marshal(status)
		if strings.Contains(string(shown), webSecret) {
			j.t.Fatalf("a secret is in %s", shown)
		}
		return strings.Contains(string(shown), text)
	})
}

func TestIngestedRecordsReachAWebhookThroughAKillAndAnOutage(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	server, j := startWebServer(c.shell), c.newJob()
	spec := c.write("ingest.yaml", fmt.Sprintf(`
spouts: [{id: in, type: http, parallelism: 2, with: {name: %s, fields: [n]}}]
bolts: [{id: hook, type: webhook, with: {%s}, inputs: [{from: in}]}]
`, j.name, server.settings()))
	c.ok("submit", spec, "--name", j.name)
	for i, n := range c.Nodes {
		c.api(n).ingestAll(j.name, 10*i, 10*i+10)
		if got := server.distinct(); got != 10*i+10 {
			t.Fatalf("at the answer of %s the webhook had %d records", n.Name, got)
		}
	}

	api, post := c.api(c.Nodes[0]), "POST "+types.IngestPath+j.name
	api.sending("Authorization", "").refused(401, post, "{}")
	api.as("--role", "viewer").refused(403, post, "{}")
	api.as("--role", "operator", "--user", "another").refused(403, post, "{}")
	api.refused(404, post+"-not", "{}")
	api.refused(405, "GET "+types.IngestPath+j.name, "")
	api.refused(413, post, strings.Repeat(" ", types.MaxIngest+1))
	wantText(t, api.refused(400, post, "{\"n\": -1}\n{n}"), "line 2")

	server.stop()
	lost := make(chan answer, 1)
	go func() { lost <- api.ingest(j.name, 30, 60) }()
	j.awaitWebError("connection refused")
	c.signalWorker(j.workerWith(j.awaitStatus(types.Active), "in").PID, syscall.SIGKILL)
	if got := <-lost; got.status != 503 || !strings.Contains(got.body, "was lost") {
		t.Fatalf("got %+v", got)
	}
	server.start()
	api.ingestAll(j.name, 30, 60)
	if server.distinct() != 60 {
		t.Errorf("the webhook has %d records", server.distinct())
	}

	c.ok("deactivate", j.name)
	eventually(t, "a refusal", func() bool {
		got := api.ingest(j.name, 0, 1)
		return got.status == 503 && strings.Contains(got.body, "inactive")
	})
}

func TestCheckpointsKeepWhatAFeedAndAnIngestBring(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	server, j := startWebServer(c.shell), c.newJob()
	c.ok("submit", "--name", j.name, c.write("feed.yaml", fmt.Sprintf(`
workers: 2
config: {guarantee: exactly-once, checkpoint_interval: 100ms}
spouts:
  - {id: feed, type: feed, parallelism: 2, with: {%s, fields: [n]}}
  - {id: in, type: http, with: {name: %s, fields: [n], token: %s}}
bolts:
  - {id: out, type: file, with: {dir: numbers}, inputs: [{from: feed}]}
  - {id: hook, type: webhook, with: {%[1]s}, inputs: [{from: feed}, {from: in}]}
`, server.settings(), j.name, webSecret)))
	const fed, posted = 400, 50
	written := func() int { return len(records[struct{ N int }](t, c.path("numbers"))) }
	server.released.Store(fed)
	eventually(t, "the first records", func() bool { return written() > 0 })
	server.stop()
	j.awaitWebError("cannot read the feed")

	// These are answered while the webhook's server is down, so only a checkpoint has them.
	api := c.api(c.Nodes[1])
	api.refused(401, "POST "+types.IngestPath+j.name, "{}")
	api.sending("Authorization", "Bearer "+webSecret).ingestAll(j.name, fed, fed+posted)
	killed := j.workerWith(j.awaitStatus(types.Active), "hook").PID
	c.signalWorker(killed, syscall.SIGKILL)
	server.start()
	before := written()
	eventually(t, "more records", func() bool { return written() > before || before == fed })
	restarted := j.await("both workers", func(s types.Topology) bool {
		return len(s.Workers) == 2 && !slices.Contains(pids(s), killed) && !slices.Contains(pids(s), 0)
	})
	c.signalWorker(j.workerWith(restarted, "feed").PID, syscall.SIGKILL)

	eventually(t, "every record", func() bool { return written() >= fed && server.distinct() == fed+posted })
	wantNumbers(t, c.path("numbers"), fed)
	if written() != fed {
		t.Errorf("%d records were written, not %d", written(), fed)
	}
	if logs := c.home.logs(func(string) bool { return false }); strings.Contains(logs, webSecret) {
		t.Errorf("a secret is in %s", logs)
	}
}

const ingestToFile = `
name: intake
spouts: [{id: in, type: http, with: {name: numbers, fields: [n]}}]
bolts: [{id: out, type: file, with: {dir: numbers}, inputs: [{from: in}]}]
`

func TestIngestNeedsNoLeader(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	j := c.submit(ingestToFile)
	left := c.Named(j.awaitStatus(types.Active).Workers[0].Node)
	c.api(left).ingestAll("numbers", 0, 5)
	c.other(left).Kill()
	c.other(left).Kill()
	c.awaitView(left, "no leader", func(view types.Cluster) bool { return view.Leader == "" })
	c.api(left).ingestAll("numbers", 5, 10)
	eventually(t, "the records", func() bool { return len(records[object](t, c.path("numbers"))) >= 10 })
	wantNumbers(t, c.path("numbers"), 10)
}

func TestALocalRunTakesPostedRecords(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	run := sh.with("GALE_TOKEN=").start("run", sh.write("ingest.yaml", ingestToFile))
	eventually(t, "the address", func() bool { return strings.Contains(run.stderr(), "token=") })
	_, rest, _ := strings.Cut(run.stderr(), "url=")
	url, rest, _ := strings.Cut(rest, types.IngestPath+"numbers token=")
	api := caller{sh, url, http.Header{}}
	api.refused(401, "POST "+types.IngestPath+"numbers", "{}")
	api.sending("Authorization", "Bearer "+strings.Fields(rest)[0]).ingestAll("numbers", 0, 10)
	run.signal(syscall.SIGINT).exits(0)
	wantNumbers(t, sh.path("numbers"), 10)
}
