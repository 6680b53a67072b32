package e2e

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
)

func (c cluster) watchedLeader() *loopback.Node {
	name := c.ready().Leader
	return c.Nodes[slices.IndexFunc(c.Nodes, func(n *loopback.Node) bool { return n.Name == name })]
}

func TestEventsAndLogsOutlastWorkersAndTheLeader(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	events := c.start("events", "-f")
	j := c.submitProgram("line -workers 3 -tasks 3 -rate 50 -fault chatter")
	before := j.awaitProgress()
	logs := c.start("logs", j.name, "-f", "--component", "work", "-n", "10000")
	logs.prints(`INFO  node-\d/\d work\[\d+\]: swallowed �\[2J� n=\d+$`)

	c.ok("log-level", j.name, "debug")
	if strings.Contains(logs.stdout(), "chewing n=0\n") || c.ok("log-level", j.name) != "debug\n" {
		t.Errorf("the level was debug from the start, or is not now: %v", logs)
	}
	logs.prints(`DEBUG .* chewing`)
	if after := j.awaitProgress(); !slices.Equal(pids(before), pids(after)) {
		t.Errorf("the workers were %v, and are %v", pids(before), pids(after))
	}
	c.ok("log-level", "debug")
	for _, n := range c.Nodes {
		eventually(t, "a debug line of "+n.Name, func() bool {
			c.api(n).call(200, "GET /api/v1/topologies/"+j.name+"/logs?limit=5&component=work", "")
			return strings.Contains(contents(n.Log()), "level=DEBUG")
		})
	}
	wantText(t, c.fails(2, "log-level", j.name, "loud"), "not a log level")
	wantText(t, c.api(c.Nodes[0]).refused(400, "PUT /api/v1/topologies/"+j.name+"/log-level", `{"level": "warn"} {"level": "info"}`), "text follows")
	wantText(t, c.fails(1, "logs", j.name, "--component", "absent"), `no component "absent"`)
	wantText(t, c.fails(1, "events", "nothing"), "no topology")
	c.api(c.Nodes[0]).refused(400, "GET /api/v1/topologies/"+j.name+"/logs?after=what", "")
	c.api(c.Nodes[0]).as("--user", "other", "--role", "operator").refused(403, "PUT /api/v1/topologies/"+j.name+"/log-level", `{"level": "warn"}`)
	if text := c.ok("logs", j.name, "--json"); strings.ContainsAny(text, "\x1b\u009b") {
		t.Errorf("control characters are raw in %q", text)
	}

	crashing := c.submitProgram("line -workers 1 -count 1 -fault crash")
	events.prints(`! restart +worker 1 of ` + crashing.name + ` is being restarted on node-\d: the worker with pid \d+ ended with exit status 2: panic: out of biscuits`)
	crashing.fix()
	crashing.awaitStatus(types.Finished)
	wantLines(t, c.ok("logs", crashing.name, "-n", "10000"), `.* INFO .*: worker started .*`, `.* INFO .*: last words�`, `.* ERROR .*: panic: out of biscuits`, `.*: goroutine \d+ .*`, `.* ERROR .*: the worker with pid \d+ ended with exit status 2`)

	leader := c.watchedLeader()
	lost := before.Workers[slices.IndexFunc(before.Workers, func(w types.Worker) bool { return w.Node == leader.Name })]
	leader.Kill()
	c.signalWorker(lost.PID, syscall.SIGKILL)
	events.prints(`! move +` + j.name + ` had 1 worker moved from ` + leader.Name + ` to node-\d: neither ` + leader.Name + ` nor the worker there answers`)
	events.prints(`! node +` + leader.Name + ` is down`)
	j.awaitProgress()
	logs.prints(`warning: ` + leader.Name + ` does not answer`)
	logs.prints(`DEBUG node-\d/4 work`)
	if reply := ask[types.Logs](c.shell, "logs", j.name); !slices.Equal(reply.Missing, []string{leader.Name}) || len(reply.Lines) != 100 {
		t.Errorf("got %d lines, with %v missing", len(reply.Lines), reply.Missing)
	}
	check(t, leader.Start())
	events.prints(leader.Name + ` is back`)
	c.ready()
	c.ok("kill", j.name, "--wait", "0")
	j.awaitNoWorker()
	events.prints(j.name + ` was killed`)
	wantLines(t, events.signal(syscall.SIGINT).exits(0).stdout(),
		`.* election node-\d was elected leader for term \d+: the cluster had none yet`, `.* node node-1 joined the cluster: .*`,
		`.* topology `+j.name+` was submitted: admin asked for it`, `.* move .* was given 3 workers on node-1, node-2, node-3: .*`, `.* is active on 3 workers: .*`,
		`.* settings the nodes' log level was set to debug: .*`, `.* finished: .*`, `.* ! election .*: the last leader, `+leader.Name+`, stopped answering`)
	eventually(t, "every node to give the same events", func() bool {
		first := c.api(c.Nodes[0]).call(200, "GET /api/v1/events", "")
		return !slices.ContainsFunc(c.Nodes, func(n *loopback.Node) bool {
			return !reflect.DeepEqual(first, c.api(n).call(200, "GET /api/v1/events", ""))
		})
	})

	// The follower has had each line once, those of the node that was away too.
	all := ask[types.Logs](c.shell, "logs", j.name, "--component", "work", "-n", "10000").Lines
	eventually(t, fmt.Sprint("the follower to have ", len(all), " lines"), func() bool { return strings.Count(logs.stdout(), "\n") == len(all) })
	logs.signal(syscall.SIGINT).exits(0)
}
