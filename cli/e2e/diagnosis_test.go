package e2e

import (
	"context"
	"encoding/json"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/galestream/gale/api/types"
)

// awaitFindings waits for a diagnosis with a finding like each pattern, which is matched against "KIND: TEXT".
func (j job) awaitFindings(patterns ...string) []types.Finding {
	j.t.Helper()
	return j.await("the findings "+strings.Join(patterns, ", "), func(s types.Topology) bool {
		return !slices.ContainsFunc(patterns, func(pattern string) bool {
			like := regexp.MustCompile("^" + pattern)
			return !slices.ContainsFunc(s.Diagnosis, func(f types.Finding) bool { return like.MatchString(f.Kind + ": " + f.Text) })
		})
	}).Diagnosis
}

// awaitMetrics polls the metrics, with their history, until they are as wanted.
func (j job) awaitMetrics(what string, wanted func(types.Metrics) bool) (m types.Metrics) {
	j.t.Helper()
	var err error
	if !poll(func() bool {
		m, err = j.Client.Metrics(context.Background(), j.name, true)
		return err == nil && wanted(m)
	}) {
		text, _ := json.Marshal(m)
		j.t.Fatalf("gave up waiting for %s; the metrics are %s (error %v)", what, text, err)
	}
	return m
}

func TestDiagnosisNamesEachFault(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	program := c.path("unhealthy")
	check(t, build("./testdata/unhealthy", program))
	submit := func(faults ...string) job {
		j := c.newProgramJob().job
		c.ok(append([]string{"submit", program, "--name", j.name, "--"}, faults...)...)
		return j
	}
	slow, limited, exact := submit("slow", "hot"), submit("limited"), submit("late", "blocking")

	findings := slow.awaitFindings(
		`bottleneck: sluggard is the bottleneck: it is busy \d+% of the time, at [\d.]+ms a tuple`, `paused: eager is paused .* because of sluggard`,
		`bottleneck: pages is the bottleneck: task \d is busy`, `hot-key: pages has a hot key: "home\\u001b\[2J\\u009b" is \d+% of its tuples`, `paused: visits .* because of pages`)
	if slices.ContainsFunc(findings, func(f types.Finding) bool { return f.Component == "relay" || f.Kind == types.FindingHealthy }) {
		t.Errorf("a finding is wrong in %+v", findings)
	}
	wantLines(t, c.ok("status", slow.name), "WORKER ON .*", "Diagnosis:", ".* is the bottleneck: .*")
	limited.awaitFindings(`paused: rationed is paused .* max_pending of 2`, `bottleneck: batcher is the bottleneck: it holds`)
	exact.awaitFindings(
		`event-time: tardy \(task 2\) holds back event time in meet: it is at .*, (59m|1h0m)\d+s behind punctual`,
		`checkpoint: a checkpoint has waited .* for task 5 of sleeper`)

	// A slow sink is sampled in the middle of its batch, and nothing that it is given can steer a terminal.
	tap := c.start("tap", slow.name, "pages")
	tap.prints(`^[\d:.]+  task \d  n=\d+  value="home\\u001b\[2J\\u009b"$`)
	if out := tap.signal(syscall.SIGINT).exits(0).stdout(); strings.ContainsAny(out, "\x1b\u009b") {
		t.Errorf("a control character is in %q", out)
	}
}

func TestMetricsAndTapOfAHealthyTopologyOutlastTheLeader(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.write("text", strings.Repeat("one two\n", 100_000))
	j := c.submit(`
workers: 3
spouts: [{id: lines, type: file, with: {path: text, rate: 100}}]
bolts:
  - {id: split, type: split, parallelism: 3, inputs: [{from: lines}]}
  - {id: out, type: file, with: {dir: words}, inputs: [{from: split}]}
`)
	before := j.awaitMetrics("rates that agree, and a history", func(m types.Metrics) bool {
		near := func(got, want float64) bool { return want > 0 && math.Abs(got/want-1) < 0.2 }
		lines := m.Components[0]
		return near(lines.EmitRate, 100) && near(m.Edges[0].Rate, 100) && near(m.Edges[1].Rate, 200) && lines.Latency != nil &&
			len(m.History) >= 3 && near(m.History[len(m.History)-1].ExecuteRate, 300)
	})
	for _, task := range before.Components[1].Tasks {
		if task.Node == "" || task.PID == 0 || task.Executed == 0 || math.Abs(task.Busy+task.Idle+task.Blocked-1) > 1e-9 {
			t.Errorf("a task of split is %+v", task)
		}
	}
	j.awaitFindings(`healthy: healthy: \d+ records a second come in`)

	spout, bolt := c.start("tap", j.name, "lines", "-n", "2"), c.start("tap", j.name, "split", "-n", "1", "--json")
	wantLines(t, spout.exits(0).stdout(), `\S+ task 1 line="one two"`, `\S+ task 1 line="one two"`)
	wantLines(t, bolt.exits(0).stdout(), `\{"time":.*"stream":"default","fields":\["word"\],"values":\["\\"(one|two)\\""\]\}`)
	wantText(t, c.fails(1, "tap", j.name, "splat"), `no component "splat"; there are `, ", split")
	wantText(t, c.fails(2, "tap", j.name, "split", "--rate", "101"), "from 1 to 100")
	viewer, path := c.api(c.Nodes[0]).as("--role", "viewer"), "GET /api/v1/topologies/"+j.name
	if got := viewer.call(http.StatusOK, path+"/tap/split?count=2&wait=500ms", "")["tuples"].([]any); len(got) > 2 {
		t.Errorf("asked for 2 tuples, and got %v", got)
	}
	for query, want := range map[string]string{"/tap/out?count=0": "count", "/tap/out?wait=1h": "wait", "/metrics?history=some": "history"} {
		wantText(t, viewer.refused(http.StatusBadRequest, path+query, ""), want)
	}

	leader := c.ready().Leader
	for _, n := range c.Nodes {
		if n.Name == leader {
			n.Kill()
		}
	}
	first, last := before.History[1], before.History[len(before.History)-1]
	j.awaitMetrics("the history to go on", func(m types.Metrics) bool {
		kept := slices.ContainsFunc(m.History, func(s types.Sample) bool { return s.Time.Equal(first.Time) && s.ExecuteRate > 0 })
		return !m.Stale && kept && m.History[len(m.History)-1].Time.After(last.Time) && m.Components[0].EmitRate > 0
	})
	c.ok("deactivate", j.name)
	j.awaitFindings("paused: the spouts are paused because the topology is deactivated")
	c.ok("kill", j.name, "-w", "0")
	j.awaitStatus(types.Killed)
	j.awaitMetrics("a history with no rates now", func(m types.Metrics) bool { return len(m.History) > 0 && m.Components[0].EmitRate == 0 })
	wantText(t, c.fails(1, "tap", j.name, "split"), "has ended")
}
