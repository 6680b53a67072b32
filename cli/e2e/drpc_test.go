package e2e

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/components/drpc"
)

var buildFunctions = sync.OnceValue(func() error { return build("./testdata/functions", filepath.Join(scratch, "functions")) })

// submitFunctions starts testdata/functions, whose function has the topology's name. It does not wait.
func (c cluster) submitFunctions(args ...string) job {
	c.t.Helper()
	check(c.t, buildFunctions())
	check(c.t, os.Link(filepath.Join(scratch, "functions"), c.path("functions")))
	j := c.newJob()
	if c.home != c.sandbox {
		c.t.Cleanup(func() {
			c.ok("kill", j.name, "-w", "0")
			programJob{j}.awaitNoWorker()
		})
	}
	c.ok(append([]string{"submit", c.path("functions"), "--", j.name}, args...)...)
	return j
}

// answer is what came of a call to a function. Its status is 0 if nothing did.
type answer struct {
	status int
	header http.Header
	body   string
}

// invoke sends a request such as "GET f/argument". Any goroutine may call it.
func (a caller) invoke(ctx context.Context, request, body string) answer {
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(ctx, method, a.url+"/drpc/"+path, strings.NewReader(body))
	if err != nil {
		return answer{body: err.Error()}
	}
	req.Header = a.header
	resp, err := httpClient.Do(req)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer resp.Body.Close()
	data, _ := io.ReadAll(resp.Body) // a short body will not match
	return answer{resp.StatusCode, resp.Header, string(data)}
}

func (a caller) returns(request, body, want string) answer {
	a.t.Helper()
	got := a.invoke(a.t.Context(), request, body)
	if got.status != 200 || got.body != want {
		a.t.Fatalf("%s: want %.80q, got %d and %.200q", request, want, got.status, got.body)
	}
	return got
}

func (a caller) callFails(status int, kind, request, body string) string {
	a.t.Helper()
	return a.invoke(a.t.Context(), request, body).wantError(a.t, status, kind)
}

// wantError checks for Storm's shape, and returns the message.
func (a answer) wantError(t *testing.T, status int, kind string) string {
	t.Helper()
	var reply map[string]string
	if json.Unmarshal([]byte(a.body), &reply) != nil || a.status != status || len(reply) != 2 || reply["error"] != kind || reply["errorMessage"] == "" {
		t.Fatalf("want %d and %s, got %d and %.200q", status, kind, a.status, a.body)
	}
	return reply["errorMessage"]
}

// inBackground makes n calls at once.
func (a caller) inBackground(ctx context.Context, n int, request string) <-chan answer {
	answers := make(chan answer, n)
	for range n {
		go func() { answers <- a.invoke(ctx, request, "") }()
	}
	return answers
}

func (j job) awaitCalls(spout string, calls int) types.Topology {
	j.t.Helper()
	return j.await("waiting calls", func(t types.Topology) bool { return t.Component(spout).Gauges["calls_waiting"] == float64(calls) })
}

func TestAnyNodeServesAFunction(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	f := c.submitFunctions().name
	for _, n := range c.Nodes {
		api := c.api(n)
		api.returns("GET "+f, "", "!")
		api.returns("POST "+f, "two lines\r\n\x00é", "two lines\r\n\x00é!")
		api.returns("GET "+f+"/a%20b%2F%3F+", "", "a b/?+!")
		api.returns("GET "+f+"/https://example.org/../a/", "", "https://example.org/../a/!")
		wantText(t, api.callFails(404, "UNKNOWN_FUNCTION", "GET nothing/x", ""), `"nothing"`)
	}
	api := c.api(c.Nodes[0])
	if page := api.returns("POST "+f, "<html><script>", "<html><script>!").header; page.Get("Content-Type") != "text/plain; charset=utf-8" || page.Get("X-Content-Type-Options") != "nosniff" {
		t.Errorf("a browser might run a result with the headers %v", page)
	}
	api.callFails(400, "FAILED_REQUEST", "GET "+f+"/fail", "")
	api.callFails(504, "SERVER_TIMEOUT", "GET "+f+"-brief/ignore", "")
	api.callFails(405, "METHOD_NOT_ALLOWED", "DELETE "+f, "")
	api.callFails(405, "METHOD_NOT_ALLOWED", "POST "+f+"/x", "y")
	wantText(t, api.callFails(400, "FAILED_REQUEST", "GET "+f+"/%ff", ""), "UTF-8")
	wantText(t, api.callFails(400, "FAILED_REQUEST", "GET "+f+"/flood", ""), "the limit is 4194304")
	longest := strings.Repeat("a", drpc.MaxArgument)
	api.returns("POST "+f, longest, longest+"!")
	api.callFails(413, "TOO_LARGE", "POST "+f, longest+"a")

	api.as("--role", "viewer").returns("POST "+f, "x", "x!")
	foreign := "Bearer " + strings.TrimSpace(c.knowing(otherSecret).ok("token"))
	for _, credentials := range []string{"", foreign} {
		stranger := api.sending("Authorization", credentials)
		stranger.returns("GET "+f+"-public/x", "", "x!")
		stranger.callFails(401, "UNAUTHORIZED", "GET "+f+"/x", "")
		stranger.callFails(401, "UNAUTHORIZED", "GET nothing/x", "")
		stranger.returns("GET "+f+"-public/../"+f, "", "../"+f+"!")
	}
	api.sending("Sec-Fetch-Site", "none").returns("GET "+f+"-public/typed", "", "typed!")
	api.sending("Sec-Fetch-Site", "cross-site").callFails(403, "FORBIDDEN", "GET "+f+"-public/x", "")
	api.sending("Origin", "https://elsewhere.example").callFails(403, "FORBIDDEN", "POST "+f+"-public", "x")

	if got := c.ok("drpc", f, "a b") + c.ok("drpc", f) + c.ok("drpc", f, "--", "-1"); got != "a b!\n!\n-1!\n" {
		t.Errorf("the command printed %q", got)
	}
	wantText(t, c.startProgram("sh", "-c", `printf 'a\nb' | ./gale drpc --stdin `+f).exits(0).stdout(), "a\nb!\n")
	wantText(t, c.fails(1, "drpc", f, "fail"), "FAILED_REQUEST")
	wantText(t, c.fails(1, "drpc", "nothing", "x"), "there is no function")
	wantText(t, c.knowing(otherSecret).fails(1, "drpc", f, "x"), "GALE_SECRET")
	wantText(t, c.fails(2, "drpc"), "FUNC is missing")
	wantText(t, c.fails(2, "drpc", f, "a", "b"), "unexpected argument")
}

func TestAFunctionFollowsItsTopologysLife(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	f := c.newJob().name
	spec := `{spouts: [{id: calls, type: drpc, with: {function: ` + f + `}}], bolts: [{id: echo, type: return, inputs: [{from: calls}]}]}`
	j, api := c.submit(spec), c.api(c.Nodes[2])
	api.returns("GET "+f+"/x", "", "x")
	wantText(t, c.fails(1, "submit", c.write("rival.yaml", spec), "--name", c.newJob().name), f, j.name)

	c.ok("deactivate", j.name)
	eventually(t, "the node to refuse", func() bool { return api.invoke(t.Context(), "GET "+f, "").status != 200 })
	wantText(t, api.callFails(503, "SERVER_SHUTDOWN", "GET "+f, ""), "gale activate "+j.name)
	c.ok("activate", j.name)
	api.returns("GET "+f+"/x", "", "x")

	c.ok("rebalance", j.name, "-n", "2", "-e", "calls=3")
	j.await("the new shape", func(t types.Topology) bool { return t.Status == types.Active && t.Component("calls").Tasks == 3 })
	for range 20 {
		api.returns("GET "+f+"/x", "", "x")
	}

	c.ok("kill", j.name)
	j.awaitStatus(types.Killed)
	wantText(t, api.callFails(404, "UNKNOWN_FUNCTION", "GET "+f, ""), j.name, "killed")
	c.submit(spec)
	api.returns("GET "+f+"/x", "", "x")
}

// The message timeout is far longer than the test waits, so no outcome here is owed to it.
func TestCallsAreBoundedAndOutliveWorkersAndTheQuorum(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	j := c.submitFunctions()
	f, api := j.name, c.api(c.pick(false))
	j.awaitStatus(types.Active)

	ctx, giveUp := context.WithCancel(t.Context())
	api.inBackground(ctx, 3, "GET "+f+"/ignore")
	j.awaitCalls("calls", 3)
	wantText(t, api.callFails(429, "TOO_MANY_REQUESTS", "GET "+f, ""), "max_waiting")
	// Each call opens a connection, and hundreds of handshakes at once can outlast their deadline on a busy machine.
	for waiting := 0; waiting < 509; {
		more := min(64, 509-waiting)
		api.inBackground(ctx, more, "GET "+f+"-public/ignore")
		waiting += more
		j.awaitCalls("public", waiting)
	}
	wantText(t, api.callFails(429, "TOO_MANY_REQUESTS", "GET "+f+"-public", ""), "512 calls are waiting on this node")
	api.call(200, "GET /api/v1/cluster", "")
	giveUp()
	j.awaitCalls("public", 0)
	j.awaitCalls("calls", 0)

	for _, hasSpout := range []bool{false, true} {
		before := j.awaitStatus(types.Active)
		held := before.Component("work").Counters["held"]
		answers := api.inBackground(t.Context(), 1, "GET "+f+"/hold")
		status := j.await("a held call", func(t types.Topology) bool { return t.Component("work").Counters["held"] > held })
		victim := status.Workers[0]
		if victim.Executors["calls"] > 0 != hasSpout {
			victim = status.Workers[1]
		}
		c.signalWorker(victim.PID, syscall.SIGKILL)
		(<-answers).wantError(t, 400, "FAILED_REQUEST")
		eventually(t, "calls to work again", func() bool { return api.invoke(t.Context(), "GET "+f+"/x", "").body == "x!" })
		j.await("fresh metrics", func(t types.Topology) bool {
			return len(t.Workers) == 2 && t.Workers[0].PID != victim.PID && t.Workers[1].PID != victim.PID
		})
	}

	j.awaitStatus(types.Active)
	survivor := c.pick(false)
	api = c.api(survivor)
	api.call(200, "GET "+topologies+"/"+j.name, "")
	c.pick(true).Kill()
	api.returns("GET "+f+"/x", "", "x!")
	c.other(survivor).Kill()
	c.awaitView(survivor, "the quorum to be lost", func(view types.Cluster) bool { return view.Leader == "" })
	api.returns("GET "+f+"/x", "", "x!")
	api.callFails(404, "UNKNOWN_FUNCTION", "GET nothing", "")
	wantText(t, c.ok("drpc", f, "x"), "x!")
}

func TestAFunctionKeepsItsStateThroughACrashAndAnswersWithNoLeader(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	j := c.submitFunctions("stateful")
	survivor := c.pick(false)
	f, api := j.name, c.api(survivor)
	j.awaitStatus(types.Active)
	api.returns("GET "+f+"/x", "", "1")
	// The first checkpoint to commit from now on may have started before the call.
	status := j.awaitCheckpointAfter(j.awaitCheckpointAfter(time.Now()).Checkpoint.Time)
	c.signalWorker(status.Workers[1].PID, syscall.SIGKILL)
	j.await("a new worker", func(t types.Topology) bool {
		return t.Status == types.Active && len(t.Workers) == 2 && t.Workers[1].PID != 0 && t.Workers[1].PID != status.Workers[1].PID
	})
	j.awaitCheckpointAfter(time.Now())
	api.returns("GET "+f+"/x", "", "2")

	for _, n := range c.Nodes {
		if n != survivor {
			n.Kill()
		}
	}
	c.awaitView(survivor, "the quorum to be lost", func(view types.Cluster) bool { return view.Leader == "" })
	for n := 3; n < 200; n++ {
		api.returns("GET "+f+"/x", "", strconv.Itoa(n))
	}
}

func (j job) awaitCheckpointAfter(since time.Time) types.Topology {
	j.t.Helper()
	return j.await("a checkpoint", func(t types.Topology) bool { return t.Checkpoint != nil && t.Checkpoint.Time.After(since) })
}

func TestTheManualsFunctionInPythonWorks(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	block := func(language string) string {
		_, rest, _ := strings.Cut(contents(filepath.Join(repo, "docs/drpc.md")), "```"+language+"\n")
		code, _, _ := strings.Cut(rest, "```")
		return code
	}
	c.write("scripts/upper.py", block("python"))
	c.submit(block("yaml"))
	wantText(t, c.ok("drpc", "shout", "héllo"), "HÉLLO\n")
	wantText(t, c.fails(1, "drpc", "shout"), "FAILED_REQUEST: upper: give some text")
}
