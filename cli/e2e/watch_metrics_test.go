package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/galestream/gale/api/types"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"golang.org/x/term"
)

// scrapeAll returns the metrics of every node, one after another.
func (c cluster) scrapeAll() (all string) {
	c.t.Helper()
	for _, n := range c.Nodes {
		req, err := http.NewRequest(http.MethodGet, "http://"+n.Addr()+"/metrics", nil)
		check(c.t, err)
		req.Header = c.api(n).header
		resp, err := httpClient.Do(req)
		check(c.t, err)
		text, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		check(c.t, err)
		wantDescribed(c.t, req, resp, text)
		if problems, err := promlint.New(bytes.NewReader(text)).Lint(); resp.StatusCode != http.StatusOK || err != nil || len(problems) > 0 {
			c.t.Fatalf("%s, %v (error %v) in:\n%s", resp.Status, problems, err, text)
		}
		all += string(text)
	}
	return all
}

// scrapedSum adds up the series of a name that have all the labels.
func scrapedSum(text, name string, labels ...string) (sum float64) {
	for _, match := range regexp.MustCompile(`(?m)^`+name+`\{(.*)\} (\S+)$`).FindAllStringSubmatch(text, -1) {
		if !slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(match[1], label) }) {
			value, _ := strconv.ParseFloat(match[2], 64) // the text has been linted
			sum += value
		}
	}
	return sum
}

func TestMetricsAddUpOverTheNodesAndTopShowsThem(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	j := c.submitProgram("line -workers 3 -tasks 3 -rate 200 -fault chatter")
	j.awaitProgress()

	// These readers ask for more than the sockets hold, and take none of it.
	for _, path := range []string{"/metrics", "/api/v1/topologies/" + j.name + "/logs?limit=10000"} {
		conn, err := net.Dial("tcp", c.Nodes[0].Addr())
		check(t, err)
		defer conn.Close()
		check(t, conn.(*net.TCPConn).SetReadBuffer(1))
		check(t, conn.SetWriteDeadline(time.Now().Add(waitLimit)))
		go func() {
			_, _ = io.WriteString(conn, strings.Repeat(fmt.Sprintf("GET %s HTTP/1.1\r\nHost: gale\r\nAuthorization: Bearer %s\r\n\r\n", path, c.Token), 300)) // it ends with the test
		}()
	}
	acked := j.awaitProgress().Components[0].Acked
	j.await("progress beside readers that are stuck", func(s types.Topology) bool { return s.Components[0].Acked > acked+400 })

	wantLines(t, c.ok("top"), `3 of 3 nodes up, leader node-\d, \d+ of 150 slots used`, `TOPOLOGY STATUS .*`, j.name+` active [\d.]+k? [\d.]+k? 0 .*`)
	wantText(t, c.fails(1, "top", "nothing"), "no topology")
	for _, quit := range []func(*os.File, *os.Process) error{
		func(keys *os.File, _ *os.Process) error { _, err := keys.WriteString("q"); return err },
		func(_ *os.File, p *os.Process) error { return p.Signal(syscall.SIGTERM) },
	} {
		j.wantTopRestoresTheTerminal(quit)
	}

	c.ok("deactivate", j.name)
	mine := `topology="` + j.name + `"`
	var text string
	if !poll(func() bool {
		done := float64(j.awaitStatus(types.Inactive).Components[0].Acked)
		text = c.scrapeAll()
		return scrapedSum(text, "gale_tuples_acked_total", mine, `component="numbers"`) == done && scrapedSum(text, "gale_user_total", mine, `name="task-`) == done &&
			scrapedSum(text, "gale_latency_seconds_count", mine) > 0 && scrapedSum(text, "gale_user_value", mine, `name="halves"`) == 1.5 &&
			scrapedSum(text, "gale_topology_status", mine, `status="inactive"`) == 1 && scrapedSum(text, "gale_worker_up", mine) == 3 &&
			scrapedSum(text, "gale_cluster_node_up") == 3 && scrapedSum(text, "gale_time_ratio", mine, `state="idle"`) > 0
	}) {
		t.Errorf("the sums are wrong in:\n%s", text)
	}
	c.api(c.Nodes[0]).sending("Authorization", "").refused(401, "GET /metrics", "")
}

func (j programJob) wantTopRestoresTheTerminal(quit func(*os.File, *os.Process) error) {
	t := j.t
	keys, terminal, err := pty.Open()
	check(t, err)
	defer keys.Close()
	defer terminal.Close()
	before, err := term.GetState(int(terminal.Fd()))
	check(t, err)
	screen, err := os.CreateTemp(string(j.sandbox), "screen-")
	check(t, err)
	defer screen.Close()
	go func() { _, _ = io.Copy(screen, keys) }() // it ends with the terminal
	top := exec.CommandContext(t.Context(), j.path("gale"), "top", j.name)
	top.Env, top.Stdin, top.Stdout, top.Stderr = slices.Concat(j.variables(), j.env), terminal, terminal, terminal
	check(t, top.Start())
	eventually(t, "two frames", func() bool { return strings.Count(contents(screen.Name()), "COMPONENT") >= 2 })
	check(t, quit(keys, top.Process))
	eventually(t, "the screen to be given back", func() bool { return strings.HasSuffix(contents(screen.Name()), "\x1b[?7h\x1b[?25h\x1b[?1049l") })
	check(t, top.Wait())
	if after, err := term.GetState(int(terminal.Fd())); !reflect.DeepEqual(before, after) {
		t.Errorf("the terminal was %+v, and is %+v (error %v)", before, after, err)
	}
}
